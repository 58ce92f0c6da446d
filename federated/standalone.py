"""Devices that each train alone for long, as one chunk: a GPU is idle with one of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from .assignment import Assignment
from .engines import Job, Mapped, best_engine, make_chunks
from .engines.batches import Batches, mix
from .engines.threads import one_thread_each
from .federation import Federation
from .weights import Weights

_ONLY = np.zeros(1, dtype=np.int64)


def finish_lone(federations: Sequence[Federation]) -> None:
    """Train federations of one honest device to their end, if their engine is `Mapped`.

    They must share a learner that keeps its optimiser's state, and take whole steps under FedAvg.
    A device's communication rounds are then one long local training.
    """
    if not federations or not issubclass(best_engine(learner := federations[0].learner), Mapped):
        return
    own = [each.assignment for each in federations]
    whole = Assignment.of([each.samples[0] for each in own], 1)
    whole = replace(whole, device=np.concatenate([each.device for each in own]))
    done = np.concatenate([each.assignment.steps_before(each.round) for each in federations])
    end = np.concatenate([each.assignment.steps_before(each.rounds) for each in federations])
    seeds = np.array([each.seed for each in federations], dtype=np.uint64)
    batches = Batches(whole, learner.recipe.batch_size, seeds, learner.has_batch_norm)
    batches.plan_steps(np.arange(len(own)), done, end)
    with one_thread_each():
        for chunk in make_chunks(learner, whole.samples, end - done, 1):
            rows, members = chunk.rows, [federations[row] for row in chunk.rows]
            for each in members:
                each.local.states.make_room(_ONLY)
            kept = zip(*(each.local.states.of(_ONLY) for each in members), strict=True)
            values = torch.stack([each.weights.values for each in members])
            start = Weights(values, members[0].weights.counters)
            positions = batches.positions(rows, done[rows], chunk.steps)
            draws = (mix(seeds[rows], done[rows], rows) >> 1).tolist()
            job = Job(chunk, start, positions, draws, list(map(torch.cat, kept)))
            updates = chunk.engine.train(job)
            for place, (each, step) in enumerate(zip(members, updates.each(), strict=True)):
                each.model = each.model.after(step, updates.counters, learner.layout.trainable)
                each.local.states.keep(_ONLY, [it[place : place + 1] for it in updates.states])
                each.round = each.rounds
