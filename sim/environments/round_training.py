"""Training on one round's effort, with a detector and a valuation watching if there are any."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...agents.base import Booleans, Floats, Integers, Numbers
from ...agents.devices.participation import Timesheet
from ...agents.game.effort import Effort
from ...agents.game.environment import Measurement, Models, TrainingReport
from ...agents.progress import tell
from ...federated.assignment import Assignment
from ...federated.device_states import PERSONAL
from ...federated.engines.threads import one_thread_each
from ...federated.federation import Federation
from ...federated.global_model import GlobalModel
from ...federated.metrics import Answers
from ...federated.personalising import Personalising
from ..errors import Warn
from .base import MarketEnvironment
from .delivery import Networks
from .testing import NO_MODEL
from .timekeeping import Timekeeper
from .trainer import MARKS, TESTED, Trainer, rows_of_one
from .watching import Watchers

_STRETCH = 1.5
"""Training is stretched if it takes so many times as long as it usually would."""


class RoundTraining:
    """The federation that an environment makes of some effort."""

    networks: Networks
    """What it ended with. `measure` sets this."""

    def __init__(self, environment: MarketEnvironment, trainer: Trainer, effort: Effort) -> None:
        self._environment, self._trainer, self._effort = environment, trainer, effort
        self._warnings: list[str] = []
        devices, streams, start = effort.devices, environment.streams, environment.start
        self._spotted = environment.spotted(effort)
        weight = effort.weigh(
            environment.resource.weights(effort.claimed, environment.clients.samples)
        )
        participation = effort.participation((weight > 0) & ~self._spotted)
        self._rows = rows = np.flatnonzero((participation.chance > 0) & ~participation.is_late)
        """The devices whose uploads the server uses."""
        assignment = self._assignment(rows, weight)
        self._personalise = None if environment.at_home else trainer.settings.personalise
        rounds = trainer.settings.communication_rounds if participation.chance.any() else 0
        if environment.resource.is_data and len(rows):
            sizes = effort.trained_on[rows]
            rounds = _rounds_for(sizes, assignment.steps, trainer, self._warnings.append)
        rounds = trainer.settings.long_training if environment.to_plateau and rounds else rounds
        self._timekeeper = None
        if not devices.timing.is_neutral:
            self._timekeeper = Timekeeper(participation, rows, streams)
            assignment = self._timekeeper.scheduled(assignment)
        self._care = devices.modes.now.care
        model = None if start is None else trainer.global_model(start)
        # A device that scales its own columns gets a copy of the data, with the labels of now.
        with trainer.with_care(devices.device, self._care):
            self.federation = trainer.federation(assignment, rounds, streams.key("training"), model)

    def to_bundle(self) -> Federation | None:
        """The federation, if nothing looks at its rounds and its labels are as usual."""
        environment, logs = self._environment, self._trainer.settings.log_accuracy
        is_watched = environment.detector or environment.valuation or self._timekeeper or logs
        return (
            None if is_watched or self._personalise or (self._care < 1).any() else self.federation
        )

    def measure(self) -> Measurement:
        """Finish the federation, and test it."""
        with self._trainer.with_care(self._effort.devices.device, self._care), one_thread_each():
            watchers = Watchers(self._environment, self.federation, self._trainer)
            personalising = self._personalising()
            progress = self._finish(watchers, personalising)
            if self.federation.rounds and watchers.screening and watchers.screening.is_cut_short:
                self._warnings.append(
                    "detector.rounds has no effect beyond the communication rounds that there are"
                )
            measured = self._tested(self._ended(personalising), progress)
        return watchers.added_to(measured, self._rows)

    def _assignment(self, rows: Integers, weight: Floats) -> Assignment:
        effort, trainer = self._effort, self._trainer
        devices, claimed = effort.devices.take(rows), effort.claimed[rows]
        usual_steps = trainer.steps(claimed, devices.local_steps)
        sizes, steps = self._environment.resource.training(
            claimed, effort.trained_on[rows], usual_steps
        )
        shares = (trainer.shares[device] for device in devices.device.tolist())
        samples = [own[: int(min(size, len(own)))] for own, size in zip(shares, sizes, strict=True)]
        sabotage = devices.modes.now.sabotage
        return Assignment(
            devices.device,
            samples,
            steps=steps,
            weight=weight[rows],
            forgery=effort.forgery[rows].tolist() if effort.forges.any() else (),
            rho=devices.rho,
            clip=devices.clip,
            sabotage=sabotage if sabotage.any() else None,
            at_home=self._environment.at_home,
        )

    def _personalising(self) -> Personalising | None:
        """All who hold samples train at home, even the late and the absent, and add no noise."""
        if not self._personalise:
            return None
        federation, held = self.federation, self._effort.trained_on
        own = replace(self._assignment(np.flatnonzero(held), held), rho=None, clip=None)
        own = replace(own, earlier_rounds=federation.assignment.earlier_rounds)
        return self._personalise.begin(federation.learner, own, federation.seed, federation.model)

    def _ended(self, personalising: Personalising | None) -> GlobalModel:
        """The finished model, with any personal ones."""
        model = self.federation.model
        return (
            model.with_states({PERSONAL: personalising.finish(model)}) if personalising else model
        )

    def _test_for_each(self, model: GlobalModel, marks: np.ndarray) -> Numbers:
        """Set `networks`. A device that falls back drops a personal model that is the worse one."""
        devices, is_personal = self._effort.devices, self._effort.trained_on > 0
        if not self._personalise and (copies := model.of_devices.get(PERSONAL)):
            is_personal = np.isin(devices.device, copies.device)  # saboteurs have cleaned theirs
        self.networks = self._networks(model, is_personal)
        accuracy, are_sound = self.networks.tested(marks)
        if not are_sound:
            self._warnings.append(
                "a device's own model diverged to NaN or infinity, and so has accuracy 0; try a "
                "lower learning_rate, or under ditto a lower pull"
            )
        if not (self._personalise and np.any(may_drop := is_personal & devices.falls_back)):
            return accuracy
        handed = self._networks(model, is_personal & False).tested(marks)[0]
        drops = may_drop & np.greater(handed, accuracy)
        self.networks = self._networks(model, is_personal & ~drops)
        return np.where(drops, handed, accuracy)

    def _networks(self, model: GlobalModel, is_personal: Booleans) -> Networks:
        own = model.own_models(self._effort.devices.device[is_personal])
        alone = rows_of_one(self.federation.assignment) if self._environment.start is None else None
        return Networks(self._trainer, self._environment.clients, model.weights, own, alone)

    def _finish(self, watchers: Watchers, personalising: Personalising | None) -> list[float]:
        """Returns the accuracy after each communication round, where that is logged."""
        federation, trainer, progress = self.federation, self._trainer, []
        while federation.round < federation.rounds:
            if self._environment.until_verdict and watchers.judged:
                break
            tell(f"communication round {federation.round + 1:,} of {federation.rounds:,}")
            if personalising:
                personalising.before_communication(
                    federation.round, federation.rounds, federation.model
                )
            uploaded = watchers.communicate()
            if self._timekeeper:
                self._timekeeper.note(federation.round - 1, uploaded)
            if trainer.settings.log_accuracy:
                marks = trainer.marks(federation.learner, federation.weights)
                progress.append(trainer.accuracy(marks))
        return progress

    def _tested(self, model: GlobalModel, progress: list[float]) -> Measurement:
        environment, federation, trainer = self._environment, self.federation, self._trainer
        timesheet = self._timekeeper.sheet if self._timekeeper else Timesheet()
        goes_on, arrived = environment.start is not None, timesheet.uploads > 0
        diverged, marks, answers = not federation.weights.values.isfinite().all(), NO_MODEL, None
        trained_on = self._effort.trained_on[arrived if self._timekeeper else self._rows]
        if not diverged and (goes_on or trained_on.any()):  # one that has seen no data is no model
            answers = federation.learner.answers(federation.weights)
            diverged, marks = not answers.are_sound, trainer.test.marks(answers)
        for_each = self._test_for_each(model, marks)
        is_logged = environment.is_logged and len(marks)
        logged = self._for_the_log(answers, marks) if answers and is_logged else {}
        if diverged:
            self._warnings.append(
                "training diverged to NaN or infinity. Such rounds have accuracy 0 and diverged = "
                f"true in the log; try a learning_rate below {trainer.settings.learning_rate:g}"
            )
        report = TrainingReport(
            communication_rounds=federation.rounds,
            recall=trainer.test.recall(marks),
            diverged=diverged,
            model=self._to_go_on(model, marks, for_each) if goes_on else {},
            progress=progress,
            warnings=self._warnings,
            **logged,
        )
        return environment.measured(
            trainer.accuracy(marks),
            self._spotted,
            model_accuracy=for_each,
            timesheet=timesheet,
            training=report,
        )

    def _to_go_on(self, model: GlobalModel, marks: np.ndarray, for_each: Numbers) -> Models:
        """What the next round needs. It has nothing of those who left, and no ruined model."""
        devices, states = self._environment.clients.device, dict(model.of_devices)
        if not (self._personalise and self._personalise.lasts):
            states.pop(PERSONAL, None)
        states = {name: each.among(devices).sound() for name, each in states.items()}
        arrays = replace(model, of_devices=states).as_arrays() | {MARKS: marks}
        tested = {"device": devices, "accuracy": for_each + np.zeros(len(devices))}
        return arrays | ({TESTED: tested} if self.networks.own else {})

    def _for_the_log(self, answers: Answers, marks: np.ndarray) -> dict[str, Any]:
        task, test = self.federation.learner.recipe.task, self._trainer.test
        if not test.has_score(marks):
            self._warnings.append("the metric gave NaN for a round's model, which so scores 0")
        figures = task.measured(answers, self._trainer.match.data)
        return {
            "trained": self.networks.as_stored(),
            "figures": dict(zip(task.figures, figures, strict=True)),
            "test_rows": test.telling_rows(marks),
        }


def _rounds_for(sizes: Floats, steps: Floats, trainer: Trainer, warn: Warn) -> int:
    """How many communication rounds to train on so many samples."""
    settings = trainer.settings
    if settings.continues:
        if (steps * settings.communication_rounds * settings.batch_size < sizes).any():
            warn(
                "a device gives more samples than its steps reach in one round, so it trains on a "
                'random part of them each time; training.local_steps = "epoch" uses them all'
            )
        return settings.communication_rounds
    rounds = trainer.rounds_for(sizes, steps)
    if rounds > _STRETCH * _usual_rounds(trainer, sizes, steps):
        warn(
            "a device with few local_steps for its samples makes everyone train for more "
            "communication rounds, which can itself improve the model; see the column "
            "communication_rounds, and raise that key to hold it still"
        )
    return rounds


def _usual_rounds(trainer: Trainer, sizes: Floats, steps: Floats) -> float:
    """What the median device needs, or what all would with the most steps, if that is less."""
    median = np.quantile(trainer.rounds_needed(sizes, steps), 0.5, method="lower")
    return min(median, trainer.rounds_for(sizes, np.full_like(steps, steps.max())))
