"""The source of accuracy that really trains: it joins dealing, training, beliefs and delivery."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.base import Booleans, Floats, Numbers, Totals
from ...agents.beliefs.expectation import Expectation, as_expectation
from ...agents.beliefs.warm_start import WarmStart
from ...agents.beliefs.with_modes import WithModes
from ...agents.devices.curves import Curve
from ...agents.devices.modes import ModeTable
from ...agents.devices.profiles import Profiles
from ...agents.game.game import Game
from ...agents.game.options import STAY_OUT
from ...agents.random_streams import RandomStreams
from ...federated.engines.privacy import require_no_batch_norm
from ...federated.global_model import GlobalModel
from ...federated.hardware import name_of
from ...federated.metrics import largest_step
from ...federated.weights import Weights
from ..engine.components.privacy import PrivacyLedger
from ..engine.components.warm_start import LastingModel
from ..errors import Warn, blame
from ..scenario.datasets import samples_of
from ..scenario.scenario import Scenario
from .absences import Absences
from .calibration import Calibration
from .dealing import Dealer
from .delivery import Delivery
from .federated_curve import FederatedCurve
from .local_curves import LocalCurves
from .mode_effects import ModeEffects, Setting
from .remarks import cautions_on, notes_on, on_own_tests
from .round_training import RoundTraining
from .source import NO_ACCURACY, AccuracySource, ClientData, Measurement, Work, in_modes, in_time
from .trainer import Trainer, rows_of_one

_ANCHORINGS = 3
"""Unless its payoff is linear, shifting a device's curve moves its optimum, and so on."""


class TrainingSource(AccuracySource):
    """A is the test accuracy of federated training on exactly what was contributed."""

    def __init__(self, scenario: Scenario, warn: Warn, cache: Path | None) -> None:
        super().__init__(scenario)
        assert scenario.training
        samples = samples_of(scenario.training.dataset, scenario.seed)
        self.trainer = Trainer(
            scenario.training, samples, scenario.seed, scenario.has_owners, scenario.size
        )
        if scenario.needs_validation and not len(self.trainer.validation):
            raise ValueError(
                "training.validation_size: detectors, values and delivery need at least 1"
            )
        if scenario.has_privacy:
            with blame("training.model"):
                require_no_batch_norm(self.trainer.learner)
        self.test_rows = self.trainer.test.rows
        self.privacy = PrivacyLedger(len(samples.y_train), lambda: self.trainer.shares)
        self.test_row_step = largest_step(scenario.training.metric, samples.y_test)
        self.notes, self.cautions = notes_on(self.trainer), cautions_on(self.trainer, scenario)
        for caution in self.cautions:
            warn(caution)
        self.hardware = name_of(self.trainer.learner.hardware)
        self.dealer = Dealer(self.trainer, scenario, warn)
        self._calibration = calibration = Calibration(self.trainer, scenario.seed, cache)
        self.curves = LocalCurves(self.trainer, calibration)
        self.belief = FederatedCurve(self.trainer, calibration, warn, scenario)
        self.effects = ModeEffects(self.trainer, calibration)
        self.absences = Absences(self.trainer, calibration)
        self.lasting = LastingModel(self.trainer, calibration, warn) if scenario.continues else None
        self._delivery, self._warn = Delivery(self.trainer), warn
        self._guessing = 0.0 if self.curve else min(self.trainer.guessing, self.trainer.ceiling)
        self._buys_samples = scenario.mechanism.buys == "samples"

    @property
    def fingerprints(self) -> dict[str, str]:
        return self.trainer.fingerprints

    @property
    def can_deliver(self) -> bool:
        return len(self.trainer.validation) > 0

    def deal(self, clients: ClientData) -> ClientData:
        self._clients = dealt = super().deal(self.dealer.deal(clients))
        for caution in on_own_tests(self.trainer, dealt, bool(self.curve)):
            self._warn(caution)
        return dealt

    def standing_alone(self, clients: ClientData, solved: Callable[[Curve], Profiles]) -> Profiles:
        truth = solved(self._alone(clients))
        if not self.belief.uses_calibration:
            return truth
        for _ in range(_ANCHORINGS):
            if not len(rows := self.curves.unanchored(truth.local_optimum)):
                return truth
            self.curves.anchor(clients, rows, truth.local_optimum)
            truth = solved(self._alone(clients))
        self.curves.note_optima(self.curves.unanchored(truth.local_optimum), truth.local_optimum)
        return truth

    def _alone(self, clients: ClientData) -> Curve:
        if self.belief.uses_calibration:
            curve = self.curves.of(clients, self.dealer.labelling(clients))
        else:
            curve = self.curve or NO_ACCURACY
        if not self.lasting:
            return curve
        if self.belief.uses_calibration:
            self.lasting.calibrate(clients)
        return self.lasting.alone(curve, clients)

    def calibrated(self, clients: ClientData, truth: Profiles, has_fakers: bool) -> Profiles:
        if not self.belief.uses_calibration:
            return truth
        return self.belief.calibrated(clients, self.dealer.labelling(clients), truth, has_fakers)

    def together(self, everyone: Profiles) -> Callable[[Numbers], Floats]:
        plain = self.curve or self.belief.expectation(everyone)
        belief = in_modes(plain, everyone, self._guessing, bool(self.lasting))
        belief = in_time(belief, everyone, self._tries(everyone))
        if not self.lasting:
            return belief
        return self.lasting.expectation(as_expectation(belief), self._clients)

    def _tries(self, everyone: Profiles) -> float:
        if not (everyone.timing and self.belief.uses_calibration):
            return self.absences.most_tries
        punctual = as_expectation(self.belief.expectation(everyone))
        return self.absences.tries(self._clients, everyone, punctual)

    def mode_table(
        self, clients: ClientData, truth: Profiles, forgeries: Mapping[str, Any]
    ) -> ModeTable:
        if not self.belief.uses_calibration:
            return super().mode_table(clients, truth, forgeries)
        belief = WithModes(as_expectation(self.belief.expectation(truth)), self._guessing)
        pace = self.lasting.pace.up if self.lasting else None
        return self.effects.table(Setting(clients, truth, belief, forgeries, pace))

    def admits(self, clients: ClientData) -> Booleans:
        return self.dealer.admits(clients)

    def measure(self, work: Work) -> Measurement:
        return self._measured(self._training(work, self._buys_samples, self._warn))

    def measure_all(self, works: Sequence[Work]) -> Iterator[Measurement]:
        trainings = (self._training(work, self._buys_samples, self._warn) for work in works)
        return map(self._measured, self.trainer.side_by_side(trainings, RoundTraining.to_bundle))

    def trial(self, work: Work) -> Measurement:
        return self._training(work, True, lambda message: None).measure()

    def trial_values(self, work: Work) -> Floats:
        def measure() -> Floats:
            start = self.lasting and GlobalModel.untrained(self.trainer.learner.initial)
            values = (
                RoundTraining(work, self.trainer, True, lambda message: None, start).measure().value
            )
            assert values is not None
            return values

        return self._calibration.values(work, measure)

    def redrawn(self, streams: RandomStreams) -> "TrainingSource":
        other = copy.copy(self)
        if self.lasting:  # the model goes on from its own weights, so only the batches differ
            other.lasting = self.lasting.before_last_round()
        else:
            other.trainer = self.trainer.redrawn(streams)
        other._delivery = Delivery(other.trainer)  # noqa: SLF001
        return other

    def _training(self, work: Work, buys_samples: bool, warn: Warn) -> RoundTraining:
        start = self.lasting and self.lasting.start()
        return RoundTraining(work, self.trainer, buys_samples, warn, start)

    def _measured(self, training: RoundTraining) -> Measurement:
        self._delivery.latest = {}
        work, start, federation = training.work, training.start, training.federation
        beliefs = "curve" if self.curve else self.belief.name
        measured = replace(training.measure(), beliefs=beliefs if self._buys_samples else "")
        if measured.diverged:
            rate = self.trainer.settings.learning_rate
            self._warn(
                "training diverged to NaN or infinity. Such rounds have accuracy 0 and diverged = "
                f"true in the log; try a learning_rate below {rate:g}"
            )
        has_model = start or federation.model.rounds
        if measured.diverged or not (work.delivers and has_model):
            return measured
        seed, devices = work.streams.key("ladder"), work.clients.device
        weights, alone = federation.weights, None if start else rows_of_one(federation.assignment)
        deliver = partial(self._delivery.deliver, weights, alone, measured.accuracy, seed, devices)
        return replace(measured, deliver=deliver)

    def delivered_model(self, device: int) -> Any:
        return self._delivery.model(device)

    def learn(
        self, totals: Totals, measured: Measurement, round_number: int, expected: Expectation
    ) -> None:
        if self.lasting:
            assert isinstance(expected, WarmStart)
            self.lasting.advance(measured, totals, expected)
        # A round of a model that continues is no evidence of a plateau, unless there is no other.
        is_evidence = not (self.curve or measured.diverged or (self.lasting and self._buys_samples))
        plain, accuracy = expected.as_plain(totals), expected.if_plain(totals, measured.accuracy)
        if is_evidence and plain["contribution"] > 0 and accuracy is not None:
            recall = expected.if_plain(totals, measured.recall)
            self.belief.learn(
                plain, min(float(accuracy), self.trainer.ceiling), recall, round_number
            )

    def learn_modes(self, game: Game, choice: Floats, measured: Measurement) -> None:
        if game.truth.modes and self.belief.uses_calibration and not measured.diverged:
            counted = np.where(measured.flagged, STAY_OUT, choice)
            self.effects.learn(game.context.belief, game.truth, counted, measured.accuracy)

    def state(self) -> dict[str, Any]:
        assert self.privacy
        shares, initial = self.trainer.shares, self.trainer.learner.initial
        owners = self.trainer.samples.owners
        return {
            "fingerprints": self.fingerprints,
            "owners": np.array(owners.names if owners else (), dtype=str),
            "holders": np.array(list(shares), dtype=np.int64),
            "sizes": np.array([len(share) for share in shares.values()], dtype=np.int64),
            "samples": np.concatenate([np.arange(0), *shares.values()]).astype(np.int32),
            "initial": {name: each.cpu().numpy() for name, each in vars(initial).items()},
            "belief": self.belief.state(),
            "curves": self.curves.state(),
            "modes": self.effects.state(),
            "privacy": self.privacy.spent,
            "absences": dict(self.absences.known),
            "delivery": self._delivery.latest,
            "fixed": {"best_quality": self.dealer.best_quality},
            "lasting": self.lasting.state() if self.lasting else {},
        }

    def restore(self, state: dict[str, Any]) -> None:
        learner = self.trainer.learner
        shares = np.split(state["samples"].astype(np.int64), np.cumsum(state["sizes"])[:-1])
        self.trainer.shares = dict(zip(state["holders"].tolist(), shares, strict=False))
        learner.initial = Weights(**{k: learner.send(v) for k, v in state["initial"].items()})
        self.dealer.best_quality = state["fixed"]["best_quality"]
        self.curves.restore(state["curves"])
        self.belief.restore(state["belief"])
        self.effects.restore(state["modes"])
        self.absences.known = dict(state["absences"])
        assert self.privacy
        self.privacy.spent = state["privacy"]
        self._delivery.latest = state["delivery"]
        if self.lasting:
            self.lasting.restore(state["lasting"])
