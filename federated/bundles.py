"""Many small federations at once. Alone, each would spend its time on calls, not on arithmetic.

A bundle holds whole federations. Their devices train as one chunk, each from its own federation's
weights, and a core takes a bundle through all its communication rounds. Whether a federation is
bundled, and how wide its batches are padded, follows from that federation alone. So its result
does not depend on the others.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from .assignment import Assignment
from .engines import Chunk, Dense, Job, best_engine
from .engines.batches import Batches
from .engines.learner import Learner
from .engines.threads import one_thread_each, spread
from .federation import Federation
from .global_model import GlobalModel
from .weights import Weights

BUNDLES_PER_CHUNK = 4
"""A bundle also holds each device's start, its update, and the federations' weights."""
_LEAST_WIDTH = 16
_LEAST_FOR_A_CORE = 32


def finish_small(federations: Sequence[Federation]) -> None:
    """Train those to their end that gain by being bundled. The others are left as they are."""
    alike: dict[tuple[object, int, int], list[Federation]] = {}
    for each in filter(_is_small, federations):
        key = each.learner.identity, _width(each), each.assignment.earlier_rounds
        alike.setdefault(key, []).append(each)
    bundles = [bundle for group in alike.values() for bundle in _packed(group)]
    parallel = all(each.learner.parallel for each in federations)
    with one_thread_each():
        list(spread(lambda members: _Bundle(members).finish(), bundles, parallel))


def _is_small(federation: Federation) -> bool:
    learner = federation.learner
    return (
        federation.round == 0 < federation.rounds
        and federation.is_plain
        and not (federation.engine or learner.recipe.keep_optimizer_state)
        and learner.once(_is_small, lambda: best_engine(learner) is Dense)
        and 0 < _trainers(federation) <= _room(federation)
    )


def _trainers(federation: Federation) -> int:
    return int(np.count_nonzero(federation.assignment.sizes))


def _width(federation: Federation) -> int:
    """The batch size, unless all its devices hold far fewer samples."""
    largest = int(federation.assignment.sizes.max())
    power_of_two = max(2 ** (largest - 1).bit_length(), _LEAST_WIDTH)
    return min(federation.learner.recipe.batch_size, power_of_two)


def _room(federation: Federation) -> int:
    """How many devices like these a bundle takes."""
    return Dense(federation.learner).chunk_size(_width(federation)) // BUNDLES_PER_CHUNK


def _packed(federations: list[Federation]) -> Iterator[list[Federation]]:
    """The longest trainings first, so that those in one bundle end at about the same time."""
    bundle, devices, room = [], 0, _room(federations[0])
    if federations[0].learner.parallel:  # two half bundles keep a second core busy
        sizes = list(map(_trainers, federations))
        room = min(room, max(math.ceil(sum(sizes) / 2), *sizes, _LEAST_FOR_A_CORE))
    for each in sorted(federations, key=lambda each: -each.rounds):
        if (devices := devices + _trainers(each)) > room:
            yield bundle
            bundle, devices = [], _trainers(each)
        bundle.append(each)
    yield bundle


def _on_one_data_set(members: list[Federation]) -> tuple[Learner, list[np.ndarray]]:
    """A learner for all, and each device's samples in its data. Partial data is laid end to end."""
    learner = members[0].learner
    samples = [own for each in members for own in each.assignment.samples]
    if not learner.data.is_partial:
        return learner, samples
    used = [
        (it.learner.data, learner.send(np.concatenate(it.assignment.samples))) for it in members
    ]
    x_train = torch.cat([data.x_train.index_select(0, rows) for data, rows in used])
    y_train = torch.cat([data.y_train.index_select(0, rows) for data, rows in used])
    places = np.split(np.arange(len(x_train)), np.cumsum(list(map(len, samples)))[:-1])
    return learner.on(replace(learner.data, x_train=x_train, y_train=y_train)), places


class _Bundle:
    """Several federations as one chunk, with their assignments' rows one after the other."""

    def __init__(self, members: list[Federation]) -> None:
        self._members, (self._learner, samples) = members, _on_one_data_set(members)
        assignments = [each.assignment for each in members]
        self._member = np.repeat(range(len(members)), [len(each.device) for each in assignments])
        self._whole = Assignment(
            device=np.concatenate([each.device for each in assignments]),
            samples=samples,
            steps=np.concatenate([each.steps for each in assignments]),
            weight=np.concatenate([each.weight for each in assignments]),
            earlier_rounds=assignments[0].earlier_rounds,
        )
        seeds = np.array([each.seed for each in members], dtype=np.uint64)[self._member]
        # A device that is in many federations on one seed has the same batches in all.
        whole = self._whole
        keys = np.rec.fromarrays([seeds, whole.device, whole.sizes, whole.steps])
        _, first, self._twin = np.unique(keys, return_index=True, return_inverse=True)
        distinct = Assignment.of([samples[row] for row in first.tolist()], whole.steps[first])
        distinct = replace(
            distinct, device=whole.device[first], earlier_rounds=whole.earlier_rounds
        )
        batch_size, width = self._learner.recipe.batch_size, _width(members[0])
        self._batches = Batches(distinct, batch_size, seeds[first], least_width=width)

    def finish(self) -> None:
        """Leave each member as its own `finish` would."""
        members, rounds = self._members, np.array([each.rounds for each in self._members])
        values, plans = torch.stack([each.weights.values for each in members]), []
        for number in range(rounds.max()):
            if not (plans and self._whole.has_whole_steps) or number in rounds:
                plans = [each.plan_of(number) for each in members]
                self._prepare(*map(np.concatenate, zip(*plans, strict=True)))
            self._batches.plan(number, rounds.max())
            step = self._step(number, values)
            values = values + step
            if number == 0:
                for each, own in zip(members, step, strict=True):
                    each.model = each.model.after(own, each.weights.counters, len(own))
            for place in np.flatnonzero(rounds == number + 1).tolist():
                _end(members[place], values[place].clone(), step[place].clone())

    def _prepare(self, steps: np.ndarray, factors: np.ndarray) -> None:
        """The chunk for these steps, and the way back from it to each member's sum."""
        rows, send = np.flatnonzero(steps), self._learner.send
        order = np.argsort(-steps[rows], kind="stable")
        self._chunk = None
        if len(rows):
            self._chunk = Chunk.of(rows[order], self._whole.samples, steps, Dense(self._learner))
            self._starts_from = send(self._member[rows[order]])
            self._places = send(np.argsort(order))
            self._firsts = send(self._member[rows].searchsorted(range(len(self._members))))
            self._factors = send(factors[rows]).to(self._learner.initial.values.dtype)

    def _step(self, number: int, values: Tensor) -> Tensor:
        """[members, values]: the global steps of one communication round."""
        if not (chunk := self._chunk):
            return torch.zeros_like(values)
        start = replace(self._learner.initial, values=values.index_select(0, self._starts_from))
        done = self._whole.steps_before(number)[chunk.rows]
        positions = self._batches.positions(self._twin[chunk.rows], done, chunk.steps)
        updates = chunk.engine.train(Job(chunk, start, positions, (), ()))
        # A matrix product would carry one member's NaN to all the others.
        return embedding_bag(
            self._places, updates.each(), self._firsts, mode="sum", per_sample_weights=self._factors
        )


def _end(member: Federation, values: Tensor, last_step: Tensor) -> None:
    """Finish a member, whose model has been through the first communication round."""
    after_first, weights = member.model, Weights(values, member.weights.counters)
    rounds = after_first.rounds + member.rounds - 1
    member.model = GlobalModel(weights, last_step, after_first.first_step_size, rounds)
    member.round = member.rounds
