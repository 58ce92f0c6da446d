"""The source of accuracy that really trains: it joins dealing, calibration and beliefs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.base import Booleans, Floats, Numbers
from ...agents.devices.curves import Curve
from ...agents.devices.profiles import Profiles
from ...agents.game.outcome import Outcome
from ...agents.progress import tell
from ...federated.algorithms import reads_updates
from ...federated.device_states import require_room
from ...federated.engines.privacy import require_no_batch_norm
from ...federated.hardware import name_of
from ...federated.serving import require_room_to_serve
from ...federated.weights import Weights
from ..errors import Warn, blame
from ..scenario.datasets import samples_of
from ..scenario.scenario import Scenario
from .base import ClientData, MarketEnvironment
from .calibration import Calibration
from .dealing import Dealer
from .federated_curve import FederatedCurve
from .local_curves import LocalCurves
from .remarks import cautions_on, notes_on, on_own_tests
from .source import AccuracySource
from .trainer import Trainer
from .training import TrainingEnvironment

_ANCHORINGS = 3
"""Unless its payoff is linear, shifting a device's curve moves its optimum, and so on."""


class TrainingSource(AccuracySource):
    """The source of a run with `[training]`."""

    def __init__(self, scenario: Scenario, warn: Warn, cache: Path | None) -> None:
        super().__init__(scenario)
        assert scenario.training
        tell("reading the data")
        samples = samples_of(scenario.training.dataset, scenario.seed, scenario.training.task)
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
        self._require_room(max(it.settings.size for it in scenario.stages), scenario.has_sabotage)
        self.test_rows = self.trainer.test.rows
        self.test_row_step = self.trainer.test.step
        self.notes, self.cautions = notes_on(self.trainer), cautions_on(self.trainer, scenario)
        for caution in self.cautions:
            warn(caution)
        self.hardware, self._warn = name_of(self.trainer.learner.hardware), warn
        self.dealer = Dealer(self.trainer, scenario, warn)
        self.calibration = calibration = Calibration(self.trainer, scenario.seed, cache)
        self.local = LocalCurves(self.trainer, calibration)
        self.federated = FederatedCurve(self.trainer, calibration, warn, scenario)
        self.is_calibrated = self.federated.uses_calibration
        self.guessing = 0.0 if self.curve else min(self.trainer.guessing, self.trainer.ceiling)

    def _require_room(self, devices: int, has_sabotage: bool) -> None:
        learner, settings = self.trainer.learner, self.trainer.settings
        if reads_updates(settings.algorithm):
            with blame("training.algorithm"):
                require_room_to_serve(learner, devices)
        if settings.personalise or has_sabotage:
            with blame("sabotage" if has_sabotage else "training.personalise"):
                require_room(devices, len(learner.initial.values), "a model", learner.budget)

    @property
    def fingerprints(self) -> dict[str, str]:
        return self.trainer.fingerprints

    @property
    def belief_name(self) -> str:
        return "curve" if self.curve else self.federated.name

    @property
    def calibrations(self) -> int:
        evidence = self.federated.evidence
        return 0 if evidence is None else int((evidence.round == 0).sum())

    @property
    def can_deliver(self) -> bool:
        return len(self.trainer.validation) > 0

    def environment(self, **fields: Any) -> MarketEnvironment:
        assert self.calibration
        fields |= {"resource": self.resource, "shared": self.calibration.shared}
        return TrainingEnvironment(trainer=self.trainer, **fields)

    def deal(self, clients: ClientData) -> ClientData:
        dealt = super().deal(self.dealer.deal(clients))
        for caution in on_own_tests(self.trainer, dealt, bool(self.curve)):
            self._warn(caution)
        return dealt

    def admits(self, clients: ClientData) -> Booleans:
        return self.dealer.admits(clients)

    def standing_alone(self, clients: ClientData, solved: Callable[[Curve], Profiles]) -> Profiles:
        if not self.is_calibrated:
            return super().standing_alone(clients, solved)
        curves, labelling = self.local, self.dealer.labelling(clients)
        truth = solved(curves.of(clients, labelling))
        for _ in range(_ANCHORINGS):
            if not len(rows := curves.unanchored(truth.local_optimum)):
                return truth
            curves.anchor(clients, rows, truth.local_optimum)
            truth = solved(curves.of(clients, labelling))
        curves.note_optima(curves.unanchored(truth.local_optimum), truth.local_optimum)
        return truth

    def calibrated(self, clients: ClientData, truth: Profiles, has_fakers: bool) -> Profiles:
        if not self.is_calibrated:
            return truth
        return self.federated.calibrated(clients, self.dealer.labelling(clients), truth, has_fakers)

    def belief(self, everyone: Profiles) -> Callable[[Numbers], Floats]:
        return self.curve or self.federated.expectation(everyone)

    def learn(self, outcome: Outcome, round_number: int) -> None:
        report, expected = outcome.measurement.training, outcome.game.context.belief
        # A round of a model that continues is no evidence of a plateau, unless there is no other.
        is_on_the_way = self.trainer.settings.continues and self.resource.is_data
        if not report or report.diverged or self.curve or is_on_the_way:
            return
        totals = outcome.believed_totals
        plain = expected.as_plain(totals)
        accuracy = expected.if_plain(totals, outcome.measurement.accuracy)
        if plain["contribution"] > 0 and accuracy is not None:
            accuracy = min(float(accuracy), self.trainer.ceiling)
            recall = expected.if_plain(totals, report.recall)
            self.federated.learn(plain, accuracy, recall, round_number)

    def saved(self) -> dict[str, Any]:
        shares, initial = self.trainer.shares, self.trainer.learner.initial
        owners = self.trainer.samples.owners
        return {
            "fingerprints": self.fingerprints,
            "owners": np.array(owners.names if owners else (), dtype=str),
            "holders": np.array(list(shares), dtype=np.int64),
            "sizes": np.array([len(share) for share in shares.values()], dtype=np.int64),
            "samples": np.concatenate([np.arange(0), *shares.values()]).astype(np.int32),
            "initial": {name: each.cpu().numpy() for name, each in vars(initial).items()},
            "belief": self.federated.saved(),
            "curves": self.local.saved(),
            "best_quality": self.dealer.best_quality,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        learner = self.trainer.learner
        shares = np.split(saved["samples"].astype(np.int64), np.cumsum(saved["sizes"])[:-1])
        self.trainer.shares = dict(zip(saved["holders"].tolist(), shares, strict=False))
        learner.initial = Weights(**{k: learner.send(v) for k, v in saved["initial"].items()})
        self.dealer.best_quality = saved["best_quality"]
        self.local.restore(saved["curves"])
        self.federated.restore(saved["belief"])
