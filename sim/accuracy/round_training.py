"""Training on one round's work, with a detector watching if there is one."""

from collections.abc import Callable

import numpy as np

from ...agents.base import Floats, Integers
from ...federated.assignment import Assignment
from ...federated.detectors import Screening
from ...federated.engines.threads import one_thread_each
from ...federated.federation import Federation
from .source import Holders, Measurement, Work
from .trainer import Trainer, rows_right

Warn = Callable[[str], None]
_STRETCH = 1.5
"""Training is stretched if it takes so many times as long as it usually would."""


def train_on(
    work: Work, trainer: Trainer, buys_samples: bool, warn: Warn
) -> tuple[Federation, Measurement]:
    """The finished federation, and what was measured. At least one device must claim something."""
    rows = np.flatnonzero(work.claimed > 0)
    federation = _federation(work, rows, trainer, buys_samples, warn)
    score, flagged = np.zeros(len(work.holders)), np.zeros(len(work.holders), dtype=bool)
    screening, progress = None, []
    if work.detector:
        validate = trainer.validator(federation.learner)
        screening = Screening(work.detector, len(rows), validate, work.luck.key("detector"))

    with one_thread_each():
        while federation.round < federation.rounds:
            if screening and screening.watching:
                federation.communicate(screening.observe)
                score[rows], flagged[rows] = screening.verdict()
                if not screening.watching:  # its verdict is final
                    federation.dropped = flagged[rows]
            else:
                federation.communicate()
            if trainer.settings.log_accuracy:
                progress.append(_accuracy(trainer, rows_right(federation)))
        is_right = rows_right(federation) & work.collected.any()
    if screening and screening.is_cut_short:
        warn("detector.rounds has no effect beyond the communication rounds that there are")

    return federation, Measurement(
        accuracy=_accuracy(trainer, is_right),
        recall=trainer.test.recall(is_right),
        as_tested=as_tested(trainer, work.holders, is_right),
        score=score,
        flagged=flagged,
        diverged=not federation.weights.values.isfinite().all(),
        communication_rounds=federation.rounds,
        progress=progress,
    )


def _federation(
    work: Work, rows: Integers, trainer: Trainer, buys_samples: bool, warn: Warn
) -> Federation:
    """A claim is samples to train on and be weighted by, or local steps on all that is held."""
    holders, claimed, collected = work.holders, work.claimed[rows], work.collected[rows]
    devices = holders.device[rows]
    samples = [trainer.shares[device] for device in devices.tolist()]
    if buys_samples:
        samples = [share[: int(size)] for share, size in zip(samples, collected, strict=True)]
        steps, weight = trainer.steps(claimed, holders.local_steps[rows]), claimed
        rounds = trainer.rounds_for(collected, steps)
        if rounds > _STRETCH * _usual_rounds(trainer, collected, steps):
            warn(
                "a device with few local_steps for its samples makes everyone train for more "
                "communication rounds, which can itself improve the model; see the column "
                "communication_rounds, and raise that key to hold it still"
            )
    else:
        steps, weight = claimed, holders.samples[rows]
        rounds = trainer.settings.communication_rounds
    forgery = [work.forgery[row] for row in map(int, rows)] if len(work.forgery) else ()
    assignment = Assignment(devices, samples, steps=steps, weight=weight, forgery=forgery)
    return trainer.federation(assignment, rounds, work.luck.key("training"))


def _usual_rounds(trainer: Trainer, sizes: Floats, steps: Floats) -> float:
    """What the median device needs, or what all would with the most steps, if that is less."""
    median = np.quantile(trainer.rounds_needed(sizes, steps), 0.5, method="lower")
    return min(median, trainer.rounds_for(sizes, np.full_like(steps, steps.max())))


def as_tested(trainer: Trainer, holders: Holders, is_right: np.ndarray) -> Floats | None:
    """A model's accuracy for each device, if any tests on its own data."""
    if not (own := holders.tests_on).any():
        return None
    accuracy = np.full(len(holders), _accuracy(trainer, is_right))
    accuracy[own] = trainer.own_tests(holders.device[own], holders.owner[own]).accuracy(is_right)
    return accuracy


def _accuracy(trainer: Trainer, is_right: np.ndarray) -> float:
    return min(trainer.test.accuracy(is_right), trainer.ceiling)
