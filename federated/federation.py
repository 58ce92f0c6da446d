"""One federation, communication round by communication round."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from .assignment import Assignment
from .engines import Chunk, Engine, Job, Updates, kept_states, make_chunks
from .engines.batches import Batches, mix
from .engines.learner import Learner
from .engines.privacy import Privacy, noise_multipliers, require_no_batch_norm
from .engines.threads import one_thread_each, spread
from .forgeries import forged_update
from .global_model import GlobalModel
from .weights import Weights

Result = TypeVar("Result")
Task = tuple[np.ndarray, Callable[[], Updates]]
"""A chunk's rows in the assignment, and the call that gives its updates."""

_VALUES_PER_FORGED_CHUNK = 2**22


@dataclass(frozen=True)
class Uploads:
    """A communication round's updates, before they are averaged.

    >>> def lengths(uploads):
    ...     found = np.zeros(len(uploads.share))
    ...     for rows, updates in uploads.chunks():
    ...         found[rows] = updates.norm(dim=1).cpu()
    ...     return found
    >>> class Moves(federated.Detector):
    ...     def score(self, uploads, validate, random):
    ...         return lengths(uploads)
    >>> training = {"dataset": "digits", "model": "logistic", "communication_rounds": 2}
    >>> devices = {"all": {"count": 2, "cost": 0.001, "capacity": 50}}
    >>> keys = {"rounds": 1, "mechanism": "equal_share", "devices": devices}
    >>> result = sim.run(keys | {"training": training, "detector": Moves()})
    >>> bool(result.agents["score"].max() > 0)
    True
    """

    start: Weights
    """The global weights that the devices started from."""
    share: np.ndarray
    """Each device's averaging weight. They sum to 1, and are 0 for devices with no upload."""
    trainable: int
    """How many leading entries of an update are parameters. The rest are running statistics."""
    chunks: Callable[[], Iterator[tuple[np.ndarray, Tensor]]]
    """A fresh pass over (rows of the assignment, their updates [devices, values])."""
    parallel: bool
    """Whether the network may be evaluated on several threads at once."""
    last_step: Tensor | None = None
    """How the global weights moved in the last communication round. It is 0 before the first."""
    factors: np.ndarray | None = None
    """What each update's parameters are multiplied by in the global step, if not by its share."""


class Federation:
    """Trains an assignment from the learner's initial weights, or from the model `start`.

    Only devices that upload in a communication round count in its average.
    """

    def __init__(
        self,
        learner: Learner,
        assignment: Assignment,
        rounds: int,
        seed: int,
        engine: type[Engine] | None = None,
        start: GlobalModel | None = None,
    ) -> None:
        self.learner, self.assignment, self.rounds = learner, assignment, rounds
        self.model, self.round = start or GlobalModel.untrained(learner.initial), 0
        self.dropped = np.zeros(len(assignment.device), dtype=bool)
        """Set a device's entry to leave out its uploads from now on."""
        self.states = kept_states(learner, len(assignment.device), engine)
        self.seed, self.engine = seed, engine
        self._forges = assignment.forgers()
        self._trains = (assignment.sizes > 0) & ~self._forges
        self._can_upload = (assignment.weight > 0) & (self._trains | self._forges)
        self._attended = np.zeros(len(assignment.device), dtype=np.int64)
        """The steps that each device has taken in the rounds in which it uploaded."""
        self._batches = Batches(assignment, learner.recipe.batch_size, seed, learner.has_batch_norm)
        self._chunks: list[Chunk] = []
        self._chunked_steps = np.empty(0)
        self._private = assignment.private()
        if self._private.any():
            require_no_batch_norm(learner)

    @property
    def weights(self) -> Weights:
        """The global ones, as they are now."""
        return self.model.weights

    def finish(self) -> Weights:
        """Run the communication rounds that are left."""
        with one_thread_each():
            while self.round < self.rounds:
                self.communicate()
        return self.weights

    def communicate(self, observe: Callable[[Uploads], None] | None = None) -> np.ndarray:
        """One communication round. Returns the rows that uploaded.

        `observe` may read the uploads, as often as it likes.
        """
        steps = self.assignment.steps_in(self.round)
        is_due = (steps > 0) & self._can_upload & ~self.dropped
        rows, chance = self._present(is_due)
        step, counters = torch.zeros_like(self.weights.values), self.weights.counters
        with one_thread_each():
            if len(rows):
                share, factors = self._weights(rows, chance, is_due, steps)
                tasks = self._tasks(rows, steps[rows])
                if observe:
                    tasks = self._observed(tasks, share, factors, observe)
                total = partial(self._total, share, factors)
                for members, (part, largest, states) in self._each(tasks, total):
                    step += part
                    counters = torch.maximum(counters, largest)
                    if states:
                        self.states.keep(members, states)
            if len(rows) or not is_due.any():  # if all are away, the last step stays the last
                self.model = self.model.after(step, counters, self.learner.layout.trainable)
        self._attended[rows] += steps[rows]
        self.round += 1
        return rows

    @property
    def is_plain(self) -> bool:
        """Whether all its devices train honestly and without privacy, and always take part."""
        has_exceptions = (self._forges | self._private | self.dropped).any()
        return not (has_exceptions or self.assignment.sampling)

    def plan_of(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """In a plain federation's round: each device's steps, and its factor in the global step."""
        steps = self.assignment.steps_in(number) * self._can_upload * (number < self.rounds)
        if not steps.any():
            return steps, np.zeros(len(steps))
        return steps, self._weights(np.flatnonzero(steps), 1.0, steps > 0, steps)[1]

    def _steps_done(self) -> np.ndarray:
        """Where each device is in its batches. If all take part, the round says so."""
        if self.assignment.sampling:
            return self._attended.copy()  # a task may run again later
        return self.assignment.steps_before(self.round)

    def _present(self, is_due: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """The rows that upload, and the chance that each had to."""
        if not self.assignment.sampling:
            return np.flatnonzero(is_due), 1.0
        rows, chance = self.assignment.sampling.present(self.round)
        return rows[is_due[rows]], chance[is_due[rows]]

    def _weights(
        self, rows: np.ndarray, chance: np.ndarray | float, is_due: np.ndarray, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Uploads.share`, and each update's factor in the global step. They may be one array."""
        weight, sampling, share = (
            self.assignment.weight,
            self.assignment.sampling,
            np.zeros(len(steps)),
        )
        share[rows] = weight[rows] / weight[rows].sum()
        if not (sampling and sampling.unbiased):
            return share, self._factors(share, steps)
        if_all_came = self._factors(weight * is_due / weight[is_due].sum(), steps)
        factors = np.zeros(len(steps))
        factors[rows] = if_all_came[rows] / chance
        return share, factors

    def _prepare(self, rows: np.ndarray, done: np.ndarray, steps: np.ndarray) -> None:
        """Get the chunks and the batches ready for these honest rows' next steps."""
        assignment, honest = self.assignment, np.zeros(len(self.dropped), dtype=np.int64)
        honest[rows] = steps
        if not np.array_equal(honest, self._chunked_steps):
            steady = assignment.has_whole_steps and not assignment.sampling
            lasting = max(self.rounds - self.round, 1) if steady else 1
            chunks = partial(make_chunks, self.learner, assignment.samples)
            self._chunks = [
                *chunks(honest * ~self._private, lasting, self.engine),
                *chunks(honest * self._private, lasting, self.engine, private=True),
            ]
            self._chunked_steps = honest
            self.states.make_room(rows)
        if assignment.sampling:
            self._batches.plan_steps(rows, done, done + steps)
        else:
            self._batches.plan(self.round, self.rounds)

    def _tasks(self, uploading: np.ndarray, steps: np.ndarray) -> list[Task]:
        trains, done = self._trains[uploading], self._steps_done()
        self._prepare(uploading[trains], done[uploading[trains]], steps[trains])
        seeds = np.zeros(len(done), dtype=np.uint64)
        seeds[uploading] = mix(self.seed, self.round, self.assignment.device[uploading], 0) >> 1

        def train(chunk: Chunk) -> Updates:
            rows = chunk.rows
            positions = self._batches.positions(rows, done[rows], chunk.steps)
            states = self.states.of(rows)
            privacy = self._privacy(rows, seeds[rows]) if self._private[rows[0]] else None
            return chunk.engine.train(
                Job(chunk, self.weights, positions, seeds[rows].tolist(), states, privacy)
            )

        def forge(rows: np.ndarray) -> Updates:
            trainable = self.learner.layout.trainable
            each = [
                forged_update(self.assignment.forgery[row], self.model, trainable, int(seeds[row]))
                for row in map(int, rows)
            ]
            return Updates([torch.stack(each)], self.weights.counters)

        fakers = uploading[~trains]
        size = max(_VALUES_PER_FORGED_CHUNK // len(self.weights.values), 1)
        groups = [fakers[at : at + size] for at in range(0, len(fakers), size)]
        return [(chunk.rows, partial(train, chunk)) for chunk in self._chunks] + [
            (rows, partial(forge, rows)) for rows in groups
        ]

    def _privacy(self, rows: np.ndarray, seeds: np.ndarray) -> Privacy:
        assert self.assignment.clip is not None
        return Privacy(self.learner, self.assignment.clip[rows], self._multipliers[rows], seeds)

    @cached_property
    def _multipliers(self) -> np.ndarray:
        return noise_multipliers(self.assignment, self.rounds, self.learner.recipe.batch_size)

    def _each(
        self,
        tasks: list[Task],
        digest: Callable[[np.ndarray, Updates], Result],
    ) -> Iterator[tuple[np.ndarray, Result]]:
        parallel = self.learner.parallel and all(chunk.engine.threads for chunk in self._chunks)
        return spread(lambda task: (task[0], digest(task[0], task[1]())), tasks, parallel)

    def _observed(
        self,
        tasks: list[Task],
        share: np.ndarray,
        factors: np.ndarray,
        observe: Callable[[Uploads], None],
    ) -> list[Task]:
        """Show the uploads. Returns tasks that reuse them, if they were small enough to keep."""
        if np.count_nonzero(share) * len(self.weights.values) <= self.learner.budget.kept:
            kept = self._each(
                tasks, lambda _, it: partial(Updates, [it.each()], it.counters, it.states)
            )
            tasks = list(kept)
        observe(
            Uploads(
                start=self.weights,
                share=share,
                trainable=self.learner.layout.trainable,
                chunks=partial(self._pieces, tasks),
                parallel=self.learner.parallel,
                last_step=self.model.last_step,
                factors=None if factors is share else factors,
            )
        )
        return tasks

    def _pieces(self, tasks: list[Task]) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Whole updates, a few at a time: a `Gram` chunk holds far more devices than would fit."""
        size = max(self.learner.budget.piece // len(self.weights.values), 1)
        for rows, updates in self._each(tasks, lambda _, updates: updates):
            for part in (slice(at, at + size) for at in range(0, len(rows), size)):
                yield rows[part], updates.of(part).each()

    def _factors(self, share: np.ndarray, steps: np.ndarray) -> np.ndarray:
        recipe = self.learner.recipe
        return recipe.algorithm.coefficients(share, recipe.optimizer.travel(np.maximum(steps, 1)))

    def _total(
        self, share: np.ndarray, factors: np.ndarray, rows: np.ndarray, updates: Updates
    ) -> tuple[Tensor, Tensor, Any]:
        send, kind = self.learner.send, self.weights.values.dtype
        trainable = self.learner.layout.trainable
        total = updates.total(send(factors[rows]).to(kind))
        if factors is not share and trainable < len(total):
            # Statistics are not gradient steps, so they get the plain average.
            total[trainable:] = updates.total(send(share[rows]).to(kind))[trainable:]
        return total, updates.counters, updates.states
