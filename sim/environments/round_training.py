"""Training on one round's work, with a detector and a valuation watching if there are any."""

from dataclasses import replace

import numpy as np

from ...agents.base import Floats, Integers
from ...federated.assignment import Assignment
from ...federated.detectors import Screening
from ...federated.engines.threads import one_thread_each
from ...federated.federation import Federation, Uploads
from ...federated.global_model import GlobalModel
from ...federated.scoring.validation import Validation
from ...federated.valuations import Appraisal
from ..errors import Warn
from .source import ClientData, Measurement, Work
from .timekeeping import Timekeeper
from .trainer import Trainer, rows_right

_STRETCH = 1.5
"""Training is stretched if it takes so many times as long as it usually would."""


def rows_in_training(work: Work) -> Integers:
    """The devices whose uploads the server uses."""
    if not (participation := work.participation):
        return np.flatnonzero(work.is_called)
    return np.flatnonzero((participation.chance > 0) & ~participation.is_late)


class RoundTraining:
    """The federation for a round's work. It goes on from `start`, if that is given."""

    def __init__(
        self,
        work: Work,
        trainer: Trainer,
        buys_samples: bool,
        warn: Warn,
        start: GlobalModel | None,
    ) -> None:
        self.work, self.start, self._trainer, self._warn = work, start, trainer, warn
        self._rows = rows = rows_in_training(work)
        assignment = _assignment(work, rows, trainer, buys_samples)
        rounds = trainer.settings.communication_rounds
        if not (work.participation.chance.any() if work.participation else len(rows)):
            rounds = 0
        elif buys_samples and len(rows):
            rounds = _rounds_for(work.collected[rows], assignment.steps, trainer, warn)
        self._timekeeper = work.participation and Timekeeper(work.participation, rows, work.streams)
        if self._timekeeper:
            assignment = self._timekeeper.scheduled(assignment)
        self._care = work.manner and work.manner.care
        # A device that scales its own columns gets a copy of the data, with the labels of now.
        with trainer.with_care(work.clients.device, self._care):
            self.federation = trainer.federation(
                assignment, rounds, work.streams.key("training"), start
            )

    def to_bundle(self) -> Federation | None:
        """Its federation, if nothing looks at the rounds of that and its labels are as usual."""
        work, logs = self.work, self._trainer.settings.log_accuracy
        is_careless = self._care is not None and bool((self._care < 1).any())
        is_watched = work.detector or work.valuation or self._timekeeper or logs
        return None if is_watched or is_careless else self.federation

    def measure(self) -> Measurement:
        """Finish the federation, and test it."""
        with self._trainer.with_care(self.work.clients.device, self._care), one_thread_each():
            watchers = _Watchers(self.work, self.federation, self._trainer)
            progress = self._finish(watchers)
            measured = replace(self._tested(), progress=progress)
        if self.federation.rounds and watchers.screening and watchers.screening.is_cut_short:
            self._warn(
                "detector.rounds has no effect beyond the communication rounds that there are"
            )
        return watchers.added_to(measured, self._rows)

    def _finish(self, watchers: "_Watchers") -> list[float]:
        """Returns the accuracy after each communication round, where that is logged."""
        federation, trainer, progress = self.federation, self._trainer, []
        while federation.round < federation.rounds:
            if self.work.until_verdict and watchers.judged:
                break
            uploaded = watchers.communicate()
            if self._timekeeper:
                self._timekeeper.note(federation.round - 1, uploaded)
            if trainer.settings.log_accuracy:
                progress.append(
                    trainer.accuracy(rows_right(federation.learner, federation.weights))
                )
        return progress

    def _tested(self) -> Measurement:
        work, federation, trainer = self.work, self.federation, self._trainer
        timesheet = self._timekeeper.sheet if self._timekeeper else None
        if self.start or work.collected[timesheet.uploads > 0 if timesheet else self._rows].any():
            is_right = rows_right(federation.learner, federation.weights)
        else:  # a model that has seen no data is no model
            is_right = np.zeros(len(trainer.test.labels), dtype=bool)
        return replace(
            Measurement.plain(trainer.accuracy(is_right), work),
            recall=trainer.test.recall(is_right),
            as_tested=as_tested(trainer, work.clients, is_right),
            model=federation.model.as_arrays() | {"is_right": is_right} if self.start else None,
            diverged=not federation.weights.values.isfinite().all(),
            communication_rounds=federation.rounds,
            accuracy_rows=trainer.test.rows_over_seeds,
            timesheet=timesheet,
        )


class _Watchers:
    """The detector and the valuation of one federation. They read the same uploads."""

    def __init__(self, work: Work, federation: Federation, trainer: Trainer) -> None:
        self._federation, devices = federation, len(federation.assignment.device)
        self.screening: Screening | None = None
        self.appraisal: Appraisal | None = None
        if not (work.detector or work.valuation):
            return
        validation, seed = Validation(federation.learner, trainer.validation), work.streams.key
        if work.detector:
            self.screening = Screening(work.detector, devices, validation, seed("detector"))
        if work.valuation:
            self.appraisal = Appraisal(work.valuation, devices, validation, seed("valuation"))

    @property
    def judged(self) -> bool:
        """Whether a detector has seen all that it reads."""
        return bool(self.screening and not self.screening.watching)

    def communicate(self) -> Integers:
        """As the federation's. A detector's final verdict drops those that it flags."""
        screening = self.screening if self.screening and self.screening.watching else None
        watching = [each for each in (screening, self.appraisal) if each]

        def observe(uploads: Uploads) -> None:
            for each in watching:
                each.observe(uploads)

        uploaded = self._federation.communicate(observe if watching else None)
        if screening and not screening.watching:
            self._federation.dropped = screening.verdict()[1]
        return uploaded

    def added_to(self, measured: Measurement, rows: Integers) -> Measurement:
        """With what they found of the devices in `rows`. A ruined model gives nobody a value."""

        def for_all(values: np.ndarray) -> np.ndarray:
            whole = np.zeros(len(measured.score), dtype=values.dtype)
            whole[rows] = values
            return whole

        if self.screening:
            score, flagged = map(for_all, self.screening.verdict())
            screened = for_all(self.screening.screened)
            measured = replace(measured, score=score, flagged=flagged, screened=screened)
        if self.appraisal and not measured.diverged:
            value, error = for_all(self.appraisal.values), for_all(self.appraisal.errors)
            measured = replace(measured, value=value, value_error=error)
        return measured


def _assignment(work: Work, rows: Integers, trainer: Trainer, buys_samples: bool) -> Assignment:
    """A claim is samples to train on, or local steps on all that is held."""
    clients, steps = work.clients, work.claimed[rows]
    devices = clients.device[rows]
    samples = [trainer.shares[device] for device in devices.tolist()]
    if buys_samples:
        sizes = work.collected[rows]
        samples = [share[: int(size)] for share, size in zip(samples, sizes, strict=True)]
        steps = trainer.steps(work.claimed[rows], clients.local_steps[rows])
    weight = clients.weights(work.claimed, buys_samples) if work.weight is None else work.weight
    forgery = [work.forgery[row] for row in map(int, rows)] if len(work.forgery) else ()
    plain = Assignment(devices, samples, steps=steps, weight=weight[rows], forgery=forgery)
    if not work.manner:
        return plain
    return replace(plain, rho=work.manner.rho[rows], clip=work.manner.clip[rows])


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


def as_tested(trainer: Trainer, clients: ClientData, is_right: np.ndarray) -> Floats | None:
    """A model's accuracy for each device, if any tests on its own data."""
    if not (own := clients.tests_on).any():
        return None
    accuracy = np.full(len(clients), trainer.accuracy(is_right))
    accuracy[own] = trainer.own_tests(clients.device[own], clients.owner[own]).accuracy(is_right)
    return accuracy
