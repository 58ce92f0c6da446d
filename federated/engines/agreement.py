"""The one check that a fast engine passes before it trains a user's model or loss.

Two devices take one real step, forward and backward, on the hardware that will train them. One has
a short batch, which an engine may pad. The updates must be those of the reference engine.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..errors import users_code
from ..weights import Weights
from .base import Chunk, Engine, Job
from .learner import Learner
from .privacy import Privacy
from .reference import Reference
from .threads import one_thread_each

_SAMPLES = np.array([[0, 2, 4, 6], [1, 3, 5, 0]])
_POSITIONS = np.array([[[0, 1, 2, 3], [0, 1, 2, -1]]])
_RATE = 2.0**10
"""A learning rate so large that no gradient is rounded away when added to its weight."""
_OF_A_TENSOR, _OF_ALL = 1e-2, 1e-4
"""The gap that rounding may leave, as parts of one tensor's change and of the whole change."""


def agrees(engine: type[Engine], learner: Learner, private: bool = False) -> bool:
    """Whether the engine's step is the reference engine's. If `private`, a step of DP-SGD.

    An engine that draws its own dropout must move the same tensors, and then agree without dropout.
    """

    def compare() -> bool:
        trial = learner.for_trial(_RATE)
        ours, theirs = (_step(each, trial, private) for each in (engine, Reference))
        if any(bool(one.any() != other.any()) for one, other in zip(ours, theirs, strict=True)):
            return False
        if engine.draws_apart and learner.draws:
            trial = learner.for_trial(_RATE, quiet=True)
            ours, theirs = (_step(each, trial, private) for each in (engine, Reference))
        least = _OF_ALL * torch.stack([each.norm() for each in theirs[:-1]]).norm()
        return torch.equal(ours[-1], theirs[-1]) and all(
            bool((one - other).norm() <= _OF_A_TENSOR * other.norm() + least)
            for one, other in zip(ours[:-1], theirs[:-1], strict=True)
        )

    return learner.is_built_in or holds(compare)


def holds(comparison: Callable[[], bool]) -> bool:
    """False where it fails, or where torch warns that `vmap` would only loop."""
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "There is a performance drop")
        try:
            with one_thread_each():
                return comparison()
        except (RuntimeError, ValueError, TypeError, AssertionError, UserWarning):
            return False


def require_trains(learner: Learner) -> None:
    """Raise `TrainingError` with the cause, unless the model trains and tests on its hardware."""
    if not learner.is_built_in:
        trial = learner.for_trial(_RATE)
        with users_code("a step of training failed"), one_thread_each():
            _step(Reference, trial, private=False)
            trial.answers(trial.initial)


def _step(kind: type[Engine], trial: Learner, private: bool) -> list[Tensor]:
    """Both devices' gradient of each parameter, their change of each buffer, then the counters."""
    engine, start, updates = kind(trial), _without_zeros(trial), []
    for rows in np.array_split(np.arange(2), 1 if engine.chunk_size(4) > 1 else 2):
        ones = np.ones(len(rows))
        chunk = Chunk(rows, _SAMPLES[rows], ones.astype(int), engine)
        privacy = Privacy(trial, ones, 0 * ones, rows) if private else None
        job = Job(chunk, start, _POSITIONS[:, rows], rows.tolist(), (), privacy)
        updates.append(engine.train(job))
    changes = torch.cat([each.each() for each in updates])
    changes[:, : trial.layout.trainable] /= _RATE
    counters = torch.stack([each.counters for each in updates]).amax(dim=0)
    return [*trial.layout.split(replace(start, values=changes))[0], counters]


def _without_zeros(learner: Learner) -> Weights:
    """The initial weights. A layer that starts at 0, as LoRA's do, would hide others' gradients."""
    start, layout = replace(learner.initial, values=learner.initial.values.clone()), learner.layout
    random = np.random.default_rng(0)
    for each in layout.split(start)[0][: len(layout.parameters)]:
        if not each.any():
            each.copy_(learner.send(random.normal(0, 0.01, tuple(each.shape))))
    return start
