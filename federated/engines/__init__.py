"""The ways to run local training, and the choice among them."""

from collections.abc import Sequence

import numpy as np

from ..parameters import defined_after
from .base import Chunk, Engine, Job, Updates
from .bridged import Bridged
from .dense import Dense, PrivateDense
from .gram import Gram
from .learner import Learner
from .loop import Loop, PrivateLoop
from .mapped import Mapped
from .reference import Reference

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
    "make_chunks",
]

_FOR_PRIVACY: dict[type[Engine], type[Engine]] = {
    Dense: PrivateDense,
    Gram: PrivateDense,  # noise takes the first layer out of the samples' span
    Loop: PrivateLoop,
    Mapped: PrivateLoop,
    Reference: Reference,
}


def best_engine(learner: Learner) -> type[Engine]:
    """The fastest engine that can run this network on this hardware."""
    optimizer = type(learner.recipe.optimizer)
    if defined_after(optimizer, "textbook", "step"):
        return Reference  # no other engine calls `textbook`
    if learner.recipe.engine == "reference":
        return Loop if defined_after(optimizer, "step", "textbook") else Reference
    if Dense.suits(learner):
        return Dense
    return Mapped if learner.hardware.type != "cpu" and Mapped.suits(learner) else Loop


def make_chunks(
    learner: Learner,
    samples: Sequence[np.ndarray],
    steps: np.ndarray,
    rounds: int,
    forced: type[Engine] | None = None,
    private: bool = False,
) -> list[Chunk]:
    """Group the devices that have steps to take by engine and steps, the largest first.

    `rounds` is how many communication rounds the chunks will serve. If `private`, they are for
    DP-SGD.
    """
    rows = np.flatnonzero(steps > 0)
    if not len(rows):
        return []
    held = [samples[row] for row in rows.tolist()]
    sizes, steps = np.fromiter(map(len, held), dtype=np.int64), steps[rows]
    kind = forced or best_engine(learner)
    kind = _FOR_PRIVACY[kind] if private else kind
    engines, gram = (kind(learner), Gram(learner)), np.zeros(len(rows), dtype=bool)
    if kind is Dense and not forced:
        gram = Gram.pays(learner, sizes, steps, rounds)

    order = np.lexsort((-sizes, gram, -steps))
    breaks = np.flatnonzero((np.diff(steps[order]) != 0) | np.diff(gram[order])) + 1
    chunks = []
    for alike in np.split(order, breaks):
        while len(alike):
            first = int(alike[0])
            engine = engines[int(gram[first])]
            if kind is PrivateDense and not forced and Bridged.pays(learner, int(steps[first])):
                engine = Bridged(learner)
            pieces = -(-len(alike) // engine.chunk_size(sizes[first]))
            members, alike = np.split(alike, [-(-len(alike) // pieces)])
            padded = np.zeros((len(members), sizes[first]), dtype=np.int64)
            is_held = np.arange(sizes[first]) < sizes[members, None]
            padded[is_held] = np.concatenate([held[member] for member in members.tolist()])
            chunks.append(Chunk(rows[members], padded, int(steps[first]), engine))
    return chunks
