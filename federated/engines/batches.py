"""Which samples each device sees in each step. All engines share this, so they can be compared.

A device passes over its samples in epochs, each in a fresh random order, and goes on in the next
communication round where it stopped. An epoch's last batch may be short.
"""

import numpy as np

from ..assignment import Assignment
from ..splitmix import scrambled

_PLANNED_SAMPLES = 2**19


def mix(*numbers: np.ndarray | int) -> np.ndarray:
    """Random bits that depend on these numbers alone."""
    bits = np.zeros(1, dtype=np.uint64)
    for number in numbers:
        bits = scrambled(bits + (np.atleast_1d(number).astype(np.uint64) + 1) * 0x9E3779B97F4A7C15)
    return bits


def _ranges(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end: each element's run, and its place in it."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


class Batches:
    """The batches of one federation, planned a few communication rounds at a time."""

    def __init__(
        self,
        assignment: Assignment,
        batch_size: int,
        seed: int | np.ndarray,
        pairs: bool = False,
        least_width: int = 1,
    ) -> None:
        """`seed` is one for all, or one for each device.

        With `pairs`, a lone sample is doubled, since BatchNorm cannot train on one value.
        """
        self._assignment, self._batch_size, self._pairs = assignment, batch_size, pairs
        self._sizes = assignment.sizes
        self._seeds = np.broadcast_to(seed, len(self._sizes))
        self._least_width = max(least_width, 2 if pairs else 1)
        self._width = max(min(batch_size, self._sizes.max(initial=0)), self._least_width)
        self._planned = range(0)
        self._table, self._origin = np.empty(0, dtype=np.int64), np.zeros_like(self._sizes)

    def plan(self, communication_round: int, rounds_in_all: int) -> None:
        """Make sure that the round's batches are ready."""
        if communication_round in self._planned:
            return
        assignment = self._assignment
        per_round = (assignment.steps * (self._sizes > 0)).sum() * self._width
        ahead = min(int(_PLANNED_SAMPLES / max(per_round, 1)), rounds_in_all - communication_round)
        self._planned = range(communication_round, communication_round + max(ahead, 1))

        start, stop = map(assignment.steps_before, (self._planned.start, self._planned.stop))
        self.plan_steps(np.arange(len(start)), start, stop)

    def plan_steps(self, members: np.ndarray, start: np.ndarray, stop: np.ndarray) -> None:
        """Get the batches of only these rows ready, for their steps from `start` to `stop`."""
        sizes, size = self._sizes[members], self._batch_size
        per_epoch = np.maximum(-(-sizes // size), 1)
        first = start // per_epoch
        epochs = (-(-stop // per_epoch) - first) * (sizes > 0)
        owner, later = _ranges(epochs)
        run, place = _ranges(sizes[owner])
        # One sort shuffles every epoch: the run's number leads, and random bits follow.
        holder = members[owner]
        stream = mix(self._seeds[holder], self._assignment.device[holder], first[owner] + later)
        bits = mix(stream[run] + place.astype(np.uint64)) >> 32
        shuffled = place[np.argsort(run.astype(np.uint64) << 32 | bits, kind="stable")]

        rows = per_epoch[owner]
        self._table = np.full((rows.sum(), self._width), -1, dtype=np.int64)
        self._table[(np.cumsum(rows) - rows)[run] + place // size, place % size] = shuffled
        if self._pairs:
            lone = self._table[:, 1] < 0
            self._table[lone, 1] = self._table[lone, 0]
        self._origin[members] = np.cumsum(epochs * per_epoch) - (epochs + first) * per_epoch

    def positions(self, rows: np.ndarray, done: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        """[steps, devices, batch] places within each device's samples, padded with −1."""
        width, step = max(self._sizes[rows].max(), self._least_width), np.arange(np.max(steps))
        is_taken = step[:, None] < steps + 0 * rows
        positions = self._table[(self._origin[rows] + done + step[:, None]) * is_taken, :width]
        positions[~is_taken] = -1
        return positions
