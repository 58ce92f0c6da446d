"""What a user should know of the data before reading any result."""

from collections.abc import Iterator

import numpy as np

from ...federated.algorithms import Krum, TrimmedMean
from ...federated.detectors import Novelty, Shapley
from ...federated.errors import some_of
from ...federated.metrics import title_of
from ...federated.optimizers import SGD
from ...federated.personalising import Ditto
from ...federated.scoring.validation import Validation
from ..scenario.scenario import Scenario
from ..scenario.sections import Training
from .base import ClientData
from .testing import ENOUGH_OWN_ROWS
from .trainer import Trainer

_LOPSIDED = 0.9
_LARGE_INPUTS = 5
_FEW_WEIGHTS = 50


def notes_on(trainer: Trainer) -> list[str]:
    """What was done to the data."""
    blind, metric = trainer.learner.recipe.task.blind_guess, title_of(trainer.settings.metric)
    digits = 5 if 0 < trainer.guessing < 0.05 else 3
    guessing = f"{blind} gives {trainer.guessing:.{digits}f} as the {metric}"
    samples = trainer.samples
    return [*samples.notes, trainer.match.note, *filter(None, [samples.repeats]), guessing]


def cautions_on(trainer: Trainer, scenario: Scenario) -> list[str]:
    """Warnings of what may not be meant."""
    on_data = [*trainer.samples.warnings, *_on_the_model(trainer), *_on_owners(trainer, scenario)]
    return [
        *on_data,
        *_on_values(trainer, scenario),
        *_on_detectors(trainer, scenario),
        *_on_modes(trainer, scenario),
        *_on_own_models(scenario),
        *_on_algorithms(trainer.settings, max(each.most_uploads for each in scenario.every_server)),
    ]


def _on_algorithms(training: Training, uploads: int) -> Iterator[str]:
    algorithm, personalise = training.algorithm, training.personalise
    few = f"with at most {uploads} uploads in a communication round"
    if type(algorithm) is TrimmedMean and algorithm.trim * uploads < 1 - 1e-9:
        yield f"training.algorithm.trim cuts nothing {few}, so the step is a plain mean"
    if type(algorithm) is Krum and algorithm.keep >= uploads:
        yield f"training.algorithm.keep leaves nothing out {few}, so the step is a plain mean"
    elif type(algorithm) is Krum and algorithm.faulty > (most := max((uploads - 3) // 2, 0)):
        yield f"training.algorithm.faulty is lowered to {most} {few}"
    pull = personalise.pull if type(personalise) is Ditto else 0
    if type(training.optimizer) is SGD and pull * training.learning_rate > 1:
        yield (
            "training.personalise.pull times the learning_rate is above 1, so personal models "
            "overshoot the shared one; lower either"
        )


def _on_own_models(scenario: Scenario) -> Iterator[str]:
    if scenario.has_own_models and scenario.curve and scenario.resource.is_data:
        yield (
            "devices believe the [curve], so they do not foresee how their own models differ from "
            "the shared one; leave the curve out if they should"
        )


def _on_modes(trainer: Trainer, scenario: Scenario) -> Iterator[str]:
    if scenario.has_privacy and "weight" in getattr(trainer.settings.loss, "keywords", ()):
        yield (
            "private devices take the loss of one sample at a time, and a weighted mean of one "
            "sample cancels its weight; pass reduction = 'sum' if the weights should count"
        )


def on_own_tests(trainer: Trainer, clients: ClientData, has_curve: bool) -> Iterator[str]:
    """Warnings where a device's own accuracy is not all that it seems."""
    if has_curve and clients.tests_on.any():
        yield (
            "with tests_on = 'own' beside a [curve], only the shared model is tested on a device's "
            "own data; its own model and utility_alone follow the curve"
        )
    on_own = clients.tests_on & (clients.owner != "")
    if on_own.any() and not all(map(trainer.test.has_rows_of, clients.owner[on_own].tolist())):
        yield (
            f"some owners have fewer than {ENOUGH_OWN_ROWS} test rows, so their own accuracy is "
            "that on everyone's test rows, weighted by their mix of labels"
        )
    if (own := clients.tests_on).any() and trainer.test.has_score(trainer.guess):
        tests = trainer.own_tests(clients.device[own], clients.owner[own])
        if np.isnan(tests.where_defined(trainer.guess)).any():
            why = trainer.test.metric.undefined or "that fails there"
            yield (
                f"some device's own test has no {title_of(trainer.settings.metric)}, since "
                f"{why}, so it goes by the common test"
            )


def _on_detectors(trainer: Trainer, scenario: Scenario) -> Iterator[str]:
    has_novelty = any(type(each.detector) is Novelty for each in scenario.every_server)
    if has_novelty and (weights := trainer.learner.layout.trainable) < _FEW_WEIGHTS:
        yield (
            f"novelty is a correlation over the model's weights, and with only {weights} it flags "
            "honest devices by chance; use a larger model, or another detector"
        )


def _on_values(trainer: Trainer, scenario: Scenario) -> Iterator[str]:
    learner, stages = trainer.learner, scenario.every_server
    task = learner.recipe.task
    if not any(it.valuation_under(it.mechanism) or type(it.detector) is Shapley for it in stages):
        return
    if why := task.poor_start(
        lambda: Validation(learner, trainer.validation).probability(learner.initial)
    ):
        yield why
    if scenario.has_owners and not (trainer.samples.validation or task.has_classes):
        yield (
            "uploads are valued on passages that were set aside from the owners' own, so an owner "
            "of nonsense is paid for teaching it; give the server its own text, as a dictionary "
            "with train, validation and test"
        )


def _on_the_model(trainer: Trainer) -> Iterator[str]:
    match, readout, task = trainer.match, trainer.learner.readout, trainer.learner.recipe.task
    if trainer.settings.scale == "auto" and (size := match.raw_size) > _LARGE_INPUTS:
        yield (
            f"the model gets your inputs as they are, and their typical size is {size:.3g}, where "
            "a new network trains best near 1; set training.scale = true to standardise them, or "
            "false if the model expects them so"
        )
    if trainer.why_not_gpu:
        yield f"training stays on the CPU. On the GPU, {trainer.why_not_gpu}"
    if unreached := trainer.learner.unreached:
        yield (
            f"the model's parameters {some_of(unreached)} got no gradient in a trial step, so they "
            "may never train. Freeze them if that is meant. Within a checkpoint, pass "
            "use_reentrant=False"
        )
    if readout.feed.is_masked and not (readout.feed.takes_mask or readout.mixes_samples):
        yield "the model's forward has no attention_mask, so it gets only the items' input_ids"
    if task.predicts_classes and (width := readout.width) > len(match.data.labels):
        yield (
            f"the model has {width} outputs for {len(match.data.labels)} classes; if it returns a "
            "tuple, the logits must come first"
        )
    if trainer.learner.recipe.goes_by_recall and trainer.guessing >= _LOPSIDED:
        yield (
            f"always guessing the largest class gives an accuracy of {trainer.guessing:.2f}, so a "
            "high one says little; consider training.metric = 'balanced_accuracy' or 'auc'"
        )


def _on_owners(trainer: Trainer, scenario: Scenario) -> Iterator[str]:
    samples = trainer.samples
    if not samples.owners:
        return
    if not scenario.has_owners:
        yield (
            "the data set has owners, but no group names them, so its rows are dealt out without "
            'regard to them; give a group owners = "all"'
        )
        return
    groups = (group for stage in scenario.stages for group in stage.changed_groups.values())
    playing = {name for group in groups for name in (group.owner_names or ())[: group.size]}
    if absent := [name for name in samples.owners.names if name not in playing]:
        yield (
            f"no device is the owner {some_of(absent)}, so those rows are tested on, but never "
            "trained on"
        )
