"""Training on one round's work, with a detector watching if there is one."""

from collections.abc import Callable

import numpy as np

from ...agents.base import Floats, Integers
from ...federated.assignment import Assignment
from ...federated.detectors import Screening
from ...federated.engines.threads import one_thread_each
from ...federated.federation import Federation
from .source import Measurement, Work
from .trainer import Trainer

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
                progress.append(_accuracy(federation))
        accuracy = _accuracy(federation) if work.collected.any() else 0.0
    if screening and screening.is_cut_short:
        warn("detector.rounds has no effect beyond the communication rounds that there are")

    return federation, Measurement(
        accuracy=accuracy,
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


def _accuracy(federation: Federation) -> float:
    learner, weights = federation.learner, federation.weights
    if not weights.values.isfinite().all():
        return 0.0
    return min(learner.accuracy(weights), learner.data.ceiling)
