"""The devices' side of a federation: their chunks, their batches, and their optimisers' states."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
import torch

from .assignment import Assignment
from .engines import Chunk, Engine, Job, Updates, best_engine, kept_states, make_chunks
from .engines.batches import Batches, mix
from .engines.learner import Learner
from .engines.privacy import Privacy, noise_multipliers, require_no_batch_norm
from .engines.threads import spread
from .forgeries import forged_update
from .global_model import GlobalModel
from .weights import Weights

Result = TypeVar("Result")
Task = tuple[np.ndarray, Callable[[], Updates]]
"""A chunk's rows in the assignment, and the call that gives its updates."""
WeightsOf = Callable[[np.ndarray], Weights]
"""From some rows to their weights: the same for all, or with a row of values for each."""

_VALUES_PER_FORGED_CHUNK = 2**22


class LocalTraining:
    """Gives the updates of an assignment's devices, one communication round after the other."""

    def __init__(
        self,
        learner: Learner,
        assignment: Assignment,
        seed: int,
        engine: type[Engine] | None = None,
        has_own_starts: bool = False,
    ) -> None:
        self._learner, self._assignment, self._seed = learner, assignment, seed
        # `Gram` needs one start for all, and is never picked where an engine is named.
        self._engine = engine or (best_engine(learner) if has_own_starts else None)
        self.states = kept_states(learner, len(assignment.device), self._engine)
        self.forges, self.private = assignment.forgers(), assignment.private()
        self.trains = (assignment.sizes > 0) & ~self.forges
        self._attended = np.zeros(len(assignment.device), dtype=np.int64)
        """The steps that each device has taken in the rounds in which it uploaded."""
        self._batches = Batches(assignment, learner.recipe.batch_size, seed, learner.has_batch_norm)
        self._chunks: list[Chunk] = []
        self._chunked_steps = np.empty(0)
        self._rounds = 0
        if self.private.any():
            require_no_batch_norm(learner)

    def training(
        self,
        rows: np.ndarray,
        number: int,
        rounds: int,
        starts: WeightsOf,
        anchors: WeightsOf | None = None,
    ) -> list[Task]:
        """The tasks of these honest rows, in the communication round `number` of so many.

        A proximal term pulls toward the `anchors`, which by default are the starts.
        """
        assignment, self._rounds = self._assignment, rounds
        done = self._attended.copy() if assignment.sampling else assignment.steps_before(number)
        steps = assignment.steps_in(number)[rows]
        self._prepare(rows, done[rows], steps, number)
        self._attended[rows] += steps
        seeds = self._seeds(rows, number)

        def train(chunk: Chunk) -> Updates:
            rows = chunk.rows
            positions = self._batches.positions(rows, done[rows], chunk.steps)
            states = self.states.of(rows)
            privacy = self._privacy(rows, seeds[rows]) if self.private[rows[0]] else None
            start, anchor = _for_a_job(starts(rows)), anchors and _for_a_job(anchors(rows))
            job = Job(chunk, start, positions, seeds[rows].tolist(), states, privacy, anchor)
            return chunk.engine.train(job)

        return [(chunk.rows, partial(train, chunk)) for chunk in self._chunks]

    def forging(
        self, rows: np.ndarray, number: int, seen_by: Callable[[int], GlobalModel]
    ) -> list[Task]:
        """The tasks of these forgers. `seen_by` gives the model that the one in a row sees."""
        learner, forgery, seeds = self._learner, self._assignment.forgery, self._seeds(rows, number)

        def forge(rows: np.ndarray) -> Updates:
            models, trainable = map(seen_by, rows.tolist()), learner.layout.trainable
            each = [
                forged_update(forgery[row], model, trainable, int(seeds[row]))
                for row, model in zip(rows.tolist(), models, strict=True)
            ]
            return Updates([torch.stack(each)], learner.initial.counters)

        size = max(_VALUES_PER_FORGED_CHUNK // len(learner.initial.values), 1)
        groups = [rows[at : at + size] for at in range(0, len(rows), size)]
        return [(each, partial(forge, each)) for each in groups]

    def each(
        self, tasks: list[Task], digest: Callable[[np.ndarray, Updates], Result]
    ) -> Iterator[tuple[np.ndarray, Result]]:
        """Each task's rows, with what `digest` makes of its updates on the core that ran it."""
        parallel = self._learner.parallel and all(chunk.engine.threads for chunk in self._chunks)
        return spread(lambda task: (task[0], digest(task[0], task[1]())), tasks, parallel)

    def commit(
        self, tasks: list[Task], digest: Callable[[np.ndarray, Updates], Result]
    ) -> Iterator[Result]:
        """`each` for the last pass over a round's tasks, after which the optimisers move on."""
        both = self.each(tasks, lambda rows, updates: (digest(rows, updates), updates.states))
        for rows, (result, states) in both:
            if states:
                self.states.keep(rows, states)
            yield result

    def _seeds(self, rows: np.ndarray, number: int) -> np.ndarray:
        seeds = np.zeros(len(self.trains), dtype=np.uint64)
        seeds[rows] = mix(self._seed, number, self._assignment.device[rows], 0) >> 1
        return seeds

    def _prepare(self, rows: np.ndarray, done: np.ndarray, steps: np.ndarray, number: int) -> None:
        """Get the chunks and the batches ready for these honest rows' next steps."""
        assignment, honest = self._assignment, np.zeros(len(self.trains), dtype=np.int64)
        honest[rows] = steps
        if not np.array_equal(honest, self._chunked_steps):
            steady = assignment.has_whole_steps and not assignment.sampling
            lasting = max(self._rounds - number, 1) if steady else 1
            chunks = partial(make_chunks, self._learner, assignment.samples)
            self._chunks = [
                *chunks(honest * ~self.private, lasting, self._engine),
                *chunks(honest * self.private, lasting, self._engine, private=True),
            ]
            self._chunked_steps = honest
            self.states.make_room(rows)
        if assignment.sampling:
            self._batches.plan_steps(rows, done, done + steps)
        else:
            self._batches.plan(number, self._rounds)

    def _privacy(self, rows: np.ndarray, seeds: np.ndarray) -> Privacy:
        assert self._assignment.clip is not None
        return Privacy(self._learner, self._assignment.clip[rows], self._multipliers[rows], seeds)

    @cached_property
    def _multipliers(self) -> np.ndarray:
        return noise_multipliers(self._assignment, self._rounds, self._learner.recipe.batch_size)


def _for_a_job(weights: Weights) -> Weights:
    """The engines that train one device at a time take no axis of devices."""
    is_one_row = weights.values.ndim == 2 and len(weights.values) == 1
    return Weights(weights.values[0], weights.counters) if is_one_row else weights
