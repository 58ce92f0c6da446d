"""One federation, communication round by communication round."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .algorithms import defines, factors_of, reads_updates
from .assignment import Assignment
from .device_states import HANDED, PERSONAL
from .engines import Engine, Updates
from .engines.learner import Learner
from .engines.threads import one_thread_each
from .global_model import GlobalModel
from .local_training import LocalTraining, Task
from .sabotage import Saboteurs
from .serving import Serving
from .uploads import Uploads
from .weights import Weights

Observer = Callable[[Uploads], None]
_NO_ROWS = np.arange(0)


class Federation:
    """Trains an assignment from the learner's initial weights, or from the model `start`.

    Only devices that upload in a communication round count in its step. `validation` has the rows
    of the training set on which an algorithm may ask for predictions.
    """

    def __init__(
        self,
        learner: Learner,
        assignment: Assignment,
        rounds: int,
        seed: int,
        engine: type[Engine] | None = None,
        start: GlobalModel | None = None,
        validation: np.ndarray = _NO_ROWS,
    ) -> None:
        learner = learner.at_home() if assignment.at_home else learner
        self.learner, self.assignment, self.rounds = learner, assignment, rounds
        self.model, self.round = start or GlobalModel.untrained(learner.initial), 0
        self.dropped = np.zeros(len(assignment.device), dtype=bool)
        """Set a device's entry to leave out its uploads from now on."""
        self.seed, self.engine, self._serving = seed, engine, None
        if reads_updates(learner.recipe.algorithm):
            self._serving = Serving(learner, assignment, self.model, seed, validation)
            self.model = self.model.with_states(self._serving.states)
        self.local = LocalTraining(learner, assignment, seed, engine, self._hands_out)
        self._can_upload = (assignment.weight > 0) & (self.local.trains | self.local.forges)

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

    def communicate(self, observe: Observer | None = None) -> np.ndarray:
        """One communication round. Returns the rows that uploaded.

        `observe` may read the uploads, as often as it likes.
        """
        steps = self.assignment.steps_in(self.round)
        is_due = (steps > 0) & self._can_upload & ~self.dropped
        rows, chance = self._present(is_due)
        step, counters = torch.zeros_like(self.weights.values), self.weights.counters
        saboteurs, factors = self._saboteurs(rows), _NO_ROWS
        with one_thread_each():
            if len(rows):
                share, factors = self._weights(rows, chance, is_due, steps)
                combine, tasks = self._served if self._serving else self._summed, self._tasks(rows)
                tasks = saboteurs.tasks(tasks) if saboteurs else tasks
                step, counters = combine(tasks, share, factors, observe)
            if len(rows) or not is_due.any():  # if all are away, the last step stays the last
                self.model = self.model.after(step, counters, self.learner.layout.trainable)
            if saboteurs and not defines(self.learner.recipe.algorithm, "aggregate"):
                copies = saboteurs.copies(self.weights, factors)
                self.model = self.model.with_states({PERSONAL: copies})
        self.round += 1
        return rows

    @property
    def is_plain(self) -> bool:
        """Whether its step is a weighted sum, of honest devices that always take part openly."""
        has_exceptions = (self.local.forges | self.local.private | self.dropped).any()
        has_exceptions |= self.assignment.sabotage is not None
        return not (has_exceptions or self.assignment.sampling or self._serving)

    def plan_of(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """In a plain federation's round: each device's steps, and its factor in the global step."""
        steps = self.assignment.steps_in(number) * self._can_upload * (number < self.rounds)
        if not steps.any():
            return steps, np.zeros(len(steps))
        return steps, self._weights(np.flatnonzero(steps), 1.0, steps > 0, steps)[1]

    @property
    def _hands_out(self) -> bool:
        return HANDED in self.model.of_devices

    def _saboteurs(self, uploading: np.ndarray) -> Saboteurs | None:
        variance = self.assignment.sabotage
        if variance is None or self.round + 1 < self.rounds or not variance[uploading].any():
            return None
        rows, trainable = uploading[variance[uploading] > 0], self.learner.layout.trainable
        return Saboteurs(self.assignment, rows, self.seed, trainable)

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
        weight, sampling = self.assignment.weight, self.assignment.sampling
        share = np.zeros(len(steps))
        share[rows] = weight[rows] / weight[rows].sum()
        if not (sampling and sampling.unbiased):
            return share, self._factors(share, steps)
        if_all_came = self._factors(weight * is_due / weight[is_due].sum(), steps)
        factors = np.zeros(len(steps))
        factors[rows] = if_all_came[rows] / chance
        return share, factors

    def _factors(self, share: np.ndarray, steps: np.ndarray) -> np.ndarray:
        recipe = self.learner.recipe
        return factors_of(recipe.algorithm, share, recipe.optimizer.travel(np.maximum(steps, 1)))

    def _starts(self, model: GlobalModel, rows: np.ndarray) -> Weights:
        return model.handed_to(self.assignment.device[rows])

    def _tasks(self, uploading: np.ndarray) -> list[Task]:
        local, model, serving = self.local, self.model, self._serving
        trains, starts = local.trains[uploading], partial(self._starts, model)
        return local.training(uploading[trains], self.round, self.rounds, starts) + local.forging(
            uploading[~trains],
            self.round,
            lambda it: serving.seen_by(it, model) if serving else model,
        )

    def _summed(
        self, tasks: list[Task], share: np.ndarray, factors: np.ndarray, observe: Observer | None
    ) -> tuple[Tensor, Tensor]:
        """The step and the counters, where no more than a few chunks' updates need to be held."""
        if observe:
            if np.count_nonzero(share) * len(self.weights.values) <= self.learner.budget.kept:
                tasks = list(self.local.each(tasks, _kept))
            observe(self._uploads(share, factors, partial(self._pieces, tasks)))
        step, counters = torch.zeros_like(self.weights.values), self.weights.counters
        total = partial(self._total, share, factors)
        for part, largest in self.local.commit(tasks, total):
            step += part
            counters = torch.maximum(counters, largest)
        return step, counters

    def _served(
        self, tasks: list[Task], share: np.ndarray, factors: np.ndarray, observe: Observer | None
    ) -> tuple[Tensor, Tensor]:
        """The step and the counters, where the algorithm reads all the updates at once."""
        assert self._serving
        learner, rows, values = self.learner, np.flatnonzero(share), self.weights.values
        updates, counters = values.new_empty(len(rows), len(values)), self.weights.counters

        def gather(members: np.ndarray, made: Updates) -> Tensor:
            updates.index_copy_(0, learner.send(rows.searchsorted(members)), made.each())
            return made.counters

        for largest in self.local.commit(tasks, gather):
            counters = torch.maximum(counters, largest)
        exchange = self._serving.exchange(self.model, rows, updates, share, factors)
        if observe:
            whole: list[Task] = [(rows, partial(Updates, [updates], counters))]
            uploads = self._uploads(share, factors, partial(self._pieces, whole))
            observe(replace(uploads, aggregate=self._serving.steps_of_some(exchange, rows)))
        # Statistics are not gradient steps, so they get the plain average.
        statistics = learner.send(share[rows]).to(values) @ updates[:, learner.layout.trainable :]
        return torch.cat([self._serving.serve(exchange), statistics]), counters

    def _uploads(self, share: np.ndarray, factors: np.ndarray, chunks: Any) -> Uploads:
        return Uploads(
            start=self.weights,
            share=share,
            trainable=self.learner.layout.trainable,
            chunks=chunks,
            parallel=self.learner.parallel,
            last_step=self.model.last_step,
            factors=None if factors is share else factors,
            own_starts=partial(self._starts, self.model) if self._hands_out else None,
        )

    def _pieces(self, tasks: list[Task]) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Whole updates, a few at a time: a `Gram` chunk holds far more devices than would fit."""
        size = max(self.learner.budget.piece // len(self.weights.values), 1)
        for rows, updates in self.local.each(tasks, lambda _, updates: updates):
            for part in (slice(at, at + size) for at in range(0, len(rows), size)):
                yield rows[part], updates.of(part).each()

    def _total(
        self, share: np.ndarray, factors: np.ndarray, rows: np.ndarray, updates: Updates
    ) -> tuple[Tensor, Tensor]:
        send, kind = self.learner.send, self.weights.values.dtype
        trainable = self.learner.layout.trainable
        total = updates.total(send(factors[rows]).to(kind))
        if factors is not share and trainable < len(total):
            # Statistics are not gradient steps, so they get the plain average.
            total[trainable:] = updates.total(send(share[rows]).to(kind))[trainable:]
        return total, updates.counters


def _kept(_: np.ndarray, updates: Updates) -> Callable[[], Updates]:
    """A task's call that gives these updates again."""
    return partial(Updates, [updates.each()], updates.counters, updates.states)
