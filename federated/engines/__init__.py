"""The ways to run local training, and the choice among them."""

import math
from collections.abc import Sequence

import numpy as np

from ..optimizers import is_plain_sgd
from ..parameters import defined_after
from .agreement import agrees
from .base import Chunk, Engine, Job, Updates
from .dense import Dense, PrivateDense
from .gram import Gram
from .learner import Learner
from .loop import ChannelsLastLoop, Loop, PrivateLoop, VmappedPrivateLoop
from .mapped import Mapped, MappedByLength, PrivateMapped
from .reference import Reference
from .stepper import KeptStates, StackedStates, TextbookStates

__all__ = [
    "Chunk",
    "Dense",
    "Engine",
    "Gram",
    "Job",
    "Loop",
    "Mapped",
    "Reference",
    "Updates",
    "best_engine",
    "kept_states",
    "make_chunks",
]


def best_engine(learner: Learner) -> type[Engine]:
    """The fastest engine that trains this network on this hardware as the reference engine does."""
    optimizer = type(learner.recipe.optimizer)
    if defined_after(optimizer, "textbook", "step"):
        return Reference  # no other engine calls `textbook`
    last = Loop if defined_after(optimizer, "step", "textbook") else Reference
    if learner.recipe.engine == "reference":
        return last
    return _first_to_agree((Dense, Mapped, MappedByLength, ChannelsLastLoop, Loop), last, learner)


def _first_to_agree(
    engines: Sequence[type[Engine]], last: type[Engine], learner: Learner, private: bool = False
) -> type[Engine]:
    agreeing = (each for each in engines if each.suits(learner) and agrees(each, learner, private))
    return learner.once((*engines, last), lambda: next(agreeing, last))


def make_chunks(
    learner: Learner,
    samples: Sequence[np.ndarray],
    steps: np.ndarray,
    rounds: int,
    forced: type[Engine] | None = None,
    private: bool = False,
) -> list[Chunk]:
    """Group the devices that have steps to take by engine, those with the most steps first.

    `rounds` is how many communication rounds the chunks will serve. If `private`, they are for
    DP-SGD.
    """
    rows = np.flatnonzero(steps > 0)
    if not len(rows):
        return []
    sizes = np.fromiter((len(samples[row]) for row in rows.tolist()), dtype=np.int64)
    usual = forced or best_engine(learner)
    usual = _for_privacy(usual, learner) if private else usual
    special, pays = usual, np.zeros(len(rows), dtype=bool)
    if usual is Dense and not forced:
        special, pays = Gram, Gram.pays(learner, sizes, steps[rows], rounds)

    order, chunks = np.lexsort((-sizes, -steps[rows])), []
    for engine, own in (
        (usual(learner), order[~pays[order]]),
        (special(learner), order[pays[order]]),
    ):
        breaks = np.flatnonzero(np.diff(steps[rows[own]])) + 1 if engine.even_steps else []
        for left in np.split(own, breaks):
            while len(left):
                pieces = math.ceil(len(left) / engine.chunk_size(int(sizes[left].max())))
                members, left = np.split(left, [math.ceil(len(left) / pieces)])
                chunks.append(Chunk.of(rows[members], samples, steps, engine))
    return chunks


def kept_states(learner: Learner, devices: int, forced: type[Engine] | None) -> KeptStates:
    """An empty store for a federation's optimiser states, in the form that its engine has them."""
    if not learner.recipe.keep_optimizer_state:
        return KeptStates()
    if (forced or best_engine(learner)) is Reference:
        return TextbookStates()
    is_stateless = is_plain_sgd(learner.recipe.optimizer)
    return KeptStates() if is_stateless else StackedStates(learner, devices)


def _for_privacy(kind: type[Engine], learner: Learner) -> type[Engine]:
    if issubclass(kind, Dense):
        return PrivateDense  # noise takes the first layer out of the span that `Gram` needs
    if kind is Reference:
        return Reference
    mapped = (PrivateMapped,) if issubclass(kind, Mapped) else ()
    return _first_to_agree((*mapped, VmappedPrivateLoop), PrivateLoop, learner, private=True)
