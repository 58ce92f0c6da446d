"""Training coalitions on one seed's split, and scoring each model on its members' held-out rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.progress import tell
from ...agents.random_streams import RandomStreams
from ...federated.algorithms import reads_updates
from ...federated.assignment import Assignment
from ...federated.data.splits import by_name, content_keys, within_owners
from ...federated.device_states import PERSONAL
from ...federated.engines.threads import one_thread_each
from ...federated.errors import some_of
from ...federated.federation import Federation
from ...federated.metrics import AUC, Answers
from ...federated.models import Logistic
from ...federated.splitmix import scrambled
from ...federated.weights import Weights
from ..environments.trainer import Trainer
from ..scenario.datasets import samples_of
from ..scenario.scenario import Scenario
from .coalitions import members_of

_OPERATIONS_IN_A_PART = 2e10
_PART_SIZES = 2, 256


@dataclass(frozen=True)
class Scored:
    """What one coalition's training gave. An entry is NaN where there is no such figure."""

    own: Floats
    """Each member's score on its own held-out rows. A lone owner's model has one for all."""
    skill: Floats
    """Alone, or with all the others: how well each member's model orders its targets. 0 is
    chance, whatever its mix of classes, and 1 is perfect."""


class CoalitionTrainer:
    """Every coalition has the same initial weights, batches and number of communication rounds.

    So two coalitions differ only by their members' data. Each scales columns by its own rows.
    """

    def __init__(self, scenario: Scenario, names: Sequence[str]) -> None:
        """`names` are the owners in the order in which coalitions number them."""
        assert scenario.training
        settings, self._streams = scenario.training, RandomStreams(scenario.seed)
        samples = samples_of(settings.dataset, scenario.seed, settings.task)
        if not (samples.owners and set(samples.owners.names) == set(names)):
            raise ValueError(f"the data set has other owners for the seed {scenario.seed}")
        if settings.validation_size is None and not samples.validation:
            settings = settings.model_copy(update={"validation_size": 0})
        self.trainer = trainer = Trainer(settings, samples, scenario.seed, True, len(names))
        if isinstance(settings.model, Logistic):  # random weights would only add luck
            start = trainer.learner.initial
            trainer.learner.initial = replace(start, values=0 * start.values)
        self._names, self.has_common_test = names, bool((samples.owners.test < 0).all())
        sizes = np.array([len(trainer.owned[name]) for name in names], dtype=np.float64)
        self._steps = trainer.steps(sizes, np.full(len(names), np.nan))
        self.rounds = trainer.rounds_for(sizes, self._steps)

    @cached_property
    def part_size(self) -> int:
        """How many coalitions to train between two saves, so that a stop loses little."""
        trainer = self.trainer
        samples = self.rounds * self._steps.sum() / 2 * trainer.settings.batch_size
        operations = max(samples * trainer.learner.specimen.operations(), 1)
        return int(np.clip(_OPERATIONS_IN_A_PART / operations, *_PART_SIZES))

    @cached_property
    def everyone(self) -> Assignment:
        """All the owners. Their batches follow from their rows alone, so copies train alike."""
        samples, settings = self.trainer.samples, self.trainer.settings
        x = samples.x_train
        if samples.columns:  # whose order in the file must play no part
            x = x[:, np.argsort([name.casefold() for name in samples.columns.names])]
        keys = scrambled(content_keys(x)) + content_keys(samples.predicted[0])
        owned = (self.trainer.owned[name] for name in self._names)
        rows = [own[np.argsort(keys[own], kind="stable")] for own in owned]
        device = np.unique([keys[own].sum() for own in rows], return_inverse=True)[1]
        if settings.personalise or reads_updates(settings.algorithm):  # these need a number each
            device = np.argsort(np.argsort(device, kind="stable"))
        return replace(Assignment.of(rows, self._steps), device=device)

    @cached_property
    def tested(self) -> list[Integers]:
        """Each owner's held-out targets. A test set with no owners serves for all.

        Of a test set that the user gave, a seed draws half. The scores then vary over the seeds
        as they would over other test sets.
        """
        samples, owners = self.trainer.samples, self.trainer.samples.owners
        assert owners
        is_tested = np.ones(len(owners.test), dtype=bool)
        if not samples.is_drawn and len(owners.test) > len(np.unique(owners.test)):
            random = np.random.default_rng(self._streams.key("test set"))
            order = random.permutation(len(owners.test))
            whose = np.append(by_name(np.arange(len(owners.names)), owners.names) + 1, 0)
            strata = whose[owners.test[order]], samples.y_test[order]
            half = min(len(order) // 2, len(order) - len(np.unique(owners.test)))
            is_tested[order] = within_owners(*strata, half, random)
        row_of = self.trainer.learner.recipe.task.scored_rows(samples.predicted[1])
        whose, is_tested = owners.test[row_of], is_tested[row_of]
        if self.has_common_test:
            return [np.flatnonzero(is_tested)] * len(self._names)
        return [np.flatnonzero(is_tested & (whose == owners.names.index(it))) for it in self._names]

    def scored(self, coalitions: Sequence[int]) -> Iterator[Scored]:
        """Train these, side by side where they are small."""
        is_bundled = not self.trainer.settings.personalise
        planned = ((members, self._federation(members)) for members in map(self._order, coalitions))
        for members, federation in self.trainer.batched(
            planned, lambda each: each[1] if is_bundled else None
        ):
            with one_thread_each():
                scored = self._scored(members, federation)
            yield scored

    def _order(self, coalition: int) -> Integers:
        members = np.array(members_of(coalition))
        return members[np.argsort(self.everyone.device[members], kind="stable")]

    def _federation(self, members: Integers) -> Federation:
        everyone, trainer = self.everyone, self.trainer
        samples = [everyone.samples[owner] for owner in members]
        assignment = Assignment.of(samples, everyone.steps[members])
        assignment = replace(assignment, device=everyone.device[members], at_home=len(members) == 1)
        learner, seed = trainer.learner_for(np.concatenate(samples)), self._streams.key("training")
        return Federation(learner, assignment, self.rounds, seed, validation=trainer.validation)

    def _finished(self, federation: Federation) -> list[Weights]:
        """The model that each member ends with, or just one if they all have the same."""
        assignment, method = federation.assignment, self.trainer.settings.personalise
        personalising = None
        if method and not assignment.at_home:
            start = federation.learner, assignment, federation.seed, federation.model
            personalising = method.begin(*start)
        while federation.round < federation.rounds:
            tell(f"communication round {federation.round + 1:,} of {federation.rounds:,}")
            if personalising:
                personalising.before_communication(federation.round, self.rounds, federation.model)
            federation.communicate()
        model = federation.model
        if personalising:
            model = model.with_states({PERSONAL: personalising.finish(model)})
        if not (own := model.own_models(assignment.device)):
            return [model.weights]
        return [Weights(values, model.weights.counters) for values in own.of(assignment.device)]

    def _scored(self, members: Integers, federation: Federation) -> Scored:
        test, owners, models = self.trainer.test, len(self._names), self._finished(federation)
        scored = Scored(*np.full((2, owners), np.nan))
        for weights, users in zip(models, np.split(members, len(models)), strict=True):
            answers = federation.learner.answers(weights)
            if not (answers.are_sound and weights.values.isfinite().all()):
                names = some_of([self._names[it] for it in sorted(members.tolist())])
                raise ValueError(
                    f"training diverged for {names}; set training.learning_rate below "
                    f"{self.trainer.settings.learning_rate:g}"
                )
            marks = test.marks(answers)
            for owner in range(owners) if len(members) == 1 else users:
                if len(rows := self.tested[owner]):
                    scored.own[owner] = test.on_rows(marks, rows)
            for owner in users if len(members) in (1, owners) else ():
                scored.skill[owner] = self._skill(answers, self.tested[owner])
        return scored

    def _skill(self, answers: Answers, rows: Integers) -> float:
        """For classes, twice the AUC less 1. For quantities, the correlation."""
        task = self.trainer.learner.recipe.task
        outputs, targets = answers.outputs[rows], answers.targets[rows]
        if not (task.has_classes and len(rows) and np.ptp(targets)):
            return np.nan
        if task.predicts_classes:
            return 2 * AUC().score(outputs, targets) - 1
        return float(np.corrcoef(outputs, targets)[0, 1]) if np.ptp(outputs) else 0.0
