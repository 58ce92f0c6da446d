"""The belief about the federation: which one holds, the evidence for it, and its fit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...agents.base import Floats, Numbers, Totals
from ...agents.beliefs import Auto, Belief, ByClass, Evidence, Pooled
from ...agents.beliefs.base import Fitted
from ...agents.beliefs.by_class import MOST_CLASSES
from ...agents.beliefs.expectation import FittedBelief, as_expectation, unprefixed
from ...agents.beliefs.votes import WithVotes, fit_with_votes, of_votes, shift_at, vote_summands
from ...agents.devices.curves import PowerLaw
from ...agents.devices.fitting import fit_power_law
from ...agents.devices.holdings import Holdings
from ...agents.devices.profiles import Profiles
from ...agents.game.options import STAY_OUT
from ...agents.random_streams import RandomStreams
from ...federated.metrics import title_of
from ..copying import Copyable
from ..errors import Warn
from ..scenario.families import BELIEFS
from ..scenario.scenario import Scenario
from .base import ClientData
from .calibration import Calibration, varied_sizes, with_token_sizes
from .dealing import is_skewed
from .labelling import Labelling
from .source import NO_ACCURACY
from .trainer import Trainer

_POOR_FIT = 0.25
"""The miss in log(1 − accuracy) above which a fit is reported: errors that are off by a quarter."""
_NOISIER, _LARGER = 0.1, 2
"""Devices whose labels are so much noisier than any before, or who hold so many times as much,
are calibrated anew."""


class FederatedCurve(Copyable):
    """Calibrates before round 1, and learns from every round."""

    def __init__(
        self,
        trainer: Trainer,
        calibration: Calibration,
        warn: Warn,
        scenario: Scenario,
    ) -> None:
        self._trainer, self._calibration, self._warn = trainer, calibration, warn
        self._streams, self._stated = RandomStreams(scenario.seed), trainer.settings.beliefs
        self._classes = len(trainer.samples.labels)
        self.uses_calibration = scenario.resource.is_data and not scenario.curve
        """False where devices believe the `[curve]`, or sell updates and learn from rounds."""
        is_by_class = isinstance(self._stated, ByClass) and not self._is_auto
        if self.uses_calibration and is_by_class and self._classes > MOST_CLASSES:
            raise ValueError(f"training.beliefs: by_class takes up to {MOST_CLASSES} classes")
        self.is_pooled = type(self._stated) in (Pooled, Auto) or not self.uses_calibration
        self._has_votes = self.uses_calibration and trainer.settings.has_own_step
        self.evidence: Evidence | None = None
        self._covered: dict[str, Any] = {}
        """What calibration has covered: the `noisiest` labels, the `largest` total, and the
        `typical` marks of the better trainings."""
        self._fitted: tuple[Evidence | None, Fitted, Floats | None] = None, {}, None
        """The evidence that was last fitted, the belief's parameters, and those of the votes."""

    @property
    def name(self) -> str:
        """What the log calls the belief that holds now."""
        if self._is_auto:
            return "pooled" if self.is_pooled else "by_class"
        return BELIEFS.name(self._stated)

    def calibrated(
        self, clients: ClientData, labelling: Labelling, truth: Profiles, has_fakers: bool
    ) -> Profiles:
        """The devices with their holdings, once there is evidence on devices like them."""
        kept = self._trainer.true_part(labelling)
        if self._is_auto and self.is_pooled and self._differ(clients, kept, has_fakers):
            self.is_pooled, self.evidence = False, None
        if self.is_pooled:
            self._calibrate_pooled(clients, truth)
            return truth
        truth = replace(truth, holdings=self._holdings(clients, kept))
        if self._needs_calibrating(clients, kept):
            self._calibrate(clients, truth)
            truth = replace(truth, holdings=self._holdings(clients, kept))
        return truth

    def expectation(self, everyone: Profiles) -> Callable[[Numbers], Floats]:
        """The belief as it stands."""
        if self.evidence is None:
            return NO_ACCURACY
        if self._fitted[0] is not self.evidence:
            self._fitted = self.evidence, *self._fit_all(self.evidence)
        (_, fitted, theta), ceiling = self._fitted, self._trainer.ceiling
        if self.is_pooled:
            by_samples = PowerLaw(**{name: float(each) for name, each in fitted.items()})
        else:
            by_samples = FittedBelief(self._stated, fitted, ceiling, everyone)
        if theta is None:
            return by_samples
        usual = float(shift_at(theta, self._votes_of(everyone, everyone.capacity)))
        return WithVotes(as_expectation(by_samples), theta, ceiling, usual, len(everyone) - 1)

    def learn(self, totals: Totals, accuracy: float, recall: Any, round_number: int) -> None:
        """Add a round to the evidence."""
        seen = {"contribution": totals["contribution"]} if self.is_pooled else unprefixed(totals)
        if seen:  # else nobody has any data, and the claims were all forged
            self._add({**seen, **of_votes(totals)}, [accuracy], [recall], round_number)

    def saved(self) -> dict[str, Any]:
        """What a checkpoint needs."""
        evidence = {} if self.evidence is None else dict(vars(self.evidence))
        return {"is_pooled": self.is_pooled, "evidence": evidence, "covered": self._covered}

    def restore(self, saved: dict[str, Any]) -> None:
        """Go back to a checkpoint."""
        self.is_pooled, self._covered = saved["is_pooled"], saved["covered"]
        self.evidence = Evidence(**saved["evidence"]) if saved["evidence"] else None

    @property
    def _is_auto(self) -> bool:
        return type(self._stated) is Auto

    def _differ(self, clients: ClientData, kept: Floats, has_fakers: bool) -> bool:
        """Whether `auto` should go by class, whose level also follows what fakers do."""
        differ = has_fakers or is_skewed(self._trainer, clients) or bool(np.ptp(kept))
        if differ and self._classes > MOST_CLASSES:
            self._warn(
                f"beliefs by class take up to {MOST_CLASSES} classes, so devices believe that all "
                "samples are alike"
            )
        return differ and self._classes <= MOST_CLASSES

    def _holdings(self, clients: ClientData, kept: Floats) -> Holdings:
        trainer, on_own = self._trainer, clients.tests_on
        counts = trainer.test.label_counts(
            [trainer.shares[each] for each in clients.device.tolist()]
        )
        own = trainer.own_tests(clients.device, clients.owner)
        ease = own.ease(self._covered["typical"]) if self._covered and on_own.any() else 1.0
        return Holdings(
            label_mix=counts / np.maximum(counts.sum(axis=1, keepdims=True), 1),
            kept_labels=kept,
            test_mix=np.where(on_own[:, None], own.mix, trainer.test.mix),
            test_ease=np.where(on_own, ease, 1.0),
            test_ceiling=np.where(on_own, own.ceiling, trainer.ceiling),
        )

    def _needs_calibrating(self, clients: ClientData, kept: Floats) -> bool:
        if not clients.capacity.any():
            return False
        return (
            not self._covered
            or kept[clients.capacity > 0].min() < self._covered["noisiest"] - _NOISIER
            or clients.capacity.sum() > _LARGER * self._covered["largest"]
        )

    def _calibrate_pooled(self, clients: ClientData, truth: Profiles) -> None:
        settings = self._trainer.settings
        usual = type(settings).model_fields["calibration_federations"].default
        is_used = self._has_votes or settings.has_own_models
        if settings.calibration_federations != usual and not is_used:
            self._warn("training.calibration_federations has no effect while beliefs are pooled")
        if self.evidence is not None or not clients.capacity.any():
            return
        sizes = self._calibration.even_sizes(clients.capacity)
        tried = np.vstack([sizes, self._varied(clients)]) if self._has_votes else sizes
        evidence = self._train(clients, truth, tried, {"contribution": tried.sum(axis=1)})[0]
        even = sizes.sum(axis=1), evidence.accuracy[: len(sizes)]
        if fit_power_law(*even, evidence.ceiling).miss > _POOR_FIT:
            self._warn(
                "a power law fits the calibration of federated training poorly, so devices plan "
                "with a rough belief; try training.beliefs = 'by_class'"
            )

    def _calibrate(self, clients: ClientData, truth: Profiles) -> None:
        """Train the even federations, and the varied ones."""
        assert truth.holdings
        capacity = clients.capacity
        sizes = np.vstack([self._calibration.even_sizes(capacity), self._varied(clients)])
        unfitted = FittedBelief(self._stated, {}, self._trainer.ceiling, truth)
        totals = unfitted.totals_of(truth, np.where(sizes > 0, sizes, STAY_OUT))
        evidence, marks = self._train(clients, truth, sizes, unprefixed(totals))
        accuracy = evidence.accuracy[-len(sizes) :]
        before, better = self._covered, np.flatnonzero(accuracy >= np.quantile(accuracy, 2 / 3))
        self._covered = {
            "noisiest": min(
                float(truth.holdings.kept_labels[capacity > 0].min()), before.get("noisiest", 1.0)
            ),
            "largest": max(float(capacity.sum()), before.get("largest", 0.0)),
            "typical": self._trainer.test.typical([marks[each] for each in better]),
        }

    def _varied(self, clients: ClientData) -> Floats:
        count = self._trainer.settings.calibration_federations
        sizes = with_token_sizes if self._has_votes else varied_sizes
        return sizes(clients.device, clients.capacity, count, self._streams)

    def _votes_of(self, devices: Profiles, sizes: Floats) -> Totals:
        summands = vote_summands(devices, sizes) if self._has_votes else {}
        return {name: np.sum(each, axis=-1) for name, each in summands.items()}

    def _train(
        self, clients: ClientData, truth: Profiles, sizes: Floats, totals: Totals
    ) -> tuple[Evidence, list[np.ndarray]]:
        """Add federations of these sizes to the evidence. Also returns their marks."""
        test, guessing = self._trainer.test, self._trainer.guessing
        recipe = self._trainer.learner.recipe
        marks = self._calibration.together(clients.device, sizes, clients.local_steps)
        accuracy = [test.accuracy(each) for each in marks]
        best = np.mean(sorted(accuracy)[-2:])  # a single one can be lucky
        if best < recipe.task.least_learnt(guessing):
            self._warn(
                f"calibration's best {title_of(recipe.metric)} is only {best:.3g}, near chance: "
                f"{recipe.task.blind_guess} gives {guessing:.3g}; check the learning_rate and the "
                "labels"
            )
        totals = {**totals, **self._votes_of(truth, sizes)}
        return self._add(totals, accuracy, [test.recall(each) for each in marks], 0), marks

    def _add(self, totals: Totals, accuracy: Any, recall: Any, round_number: int) -> Evidence:
        new = Evidence(
            totals={
                name: np.array(each, dtype=np.float64, ndmin=1) for name, each in totals.items()
            },
            accuracy=np.array(accuracy),
            recall=np.array(recall),
            round=np.full(len(accuracy), round_number),
            test_mix=self._trainer.test.mix,
            ceiling=self._trainer.ceiling,
            goes_by_recall=self._trainer.test.tells_classes_apart(self._trainer.guess),
            are_ordered=self._trainer.learner.recipe.task.has_ordered_classes,
        )
        self.evidence = new if self.evidence is None else self.evidence.joined(new)
        return self.evidence

    @property
    def _belief(self) -> Belief:
        return Pooled() if self.is_pooled else self._stated

    def _fit_all(self, evidence: Evidence) -> tuple[Fitted, Floats | None]:
        if not of_votes(evidence.totals):
            return self._fit(evidence), None
        return fit_with_votes(evidence, self._fit, self._belief.accuracy)

    def _fit(self, evidence: Evidence) -> Fitted:
        belief = self._belief
        if type(belief) in (Pooled, ByClass, Auto):  # which have no settings
            question = type(belief) is Pooled, vars(evidence)
            fitted = self._calibration.shared.answer(question, lambda: belief.fit(evidence))
        else:
            fitted = belief.fit(evidence)
        with suppress(AttributeError, TypeError, ValueError):
            arrays = {name: np.array(each, dtype=np.float64) for name, each in fitted.items()}
            if all(isinstance(name, str) for name in arrays):
                return arrays
        raise ValueError(
            f"the belief {type(belief).__name__} must return a dictionary from fit, of numbers or "
            "arrays of them by name"
        )
