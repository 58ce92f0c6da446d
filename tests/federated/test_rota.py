"""Federations in which devices come and go."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from federations import SIZES, STEPS, assert_close, learner_for, order_of, train
from fedmarket.federated.algorithms import FedAvg, FedNova
from fedmarket.federated.assignment import ClientSampling
from fedmarket.federated.engines import Dense, Gram, Loop, Reference
from fedmarket.federated.engines.privacy import noise_multipliers
from fedmarket.federated.federation import Federation
from fedmarket.federated.models import MLP
from fedmarket.federated.optimizers import Momentum


def attending(order, *rows, chance=1.0, unbiased=False):
    """With these rows present in one communication round after the other."""
    chances = chance + np.zeros(len(order.device))

    def present(number):
        own = np.array(rows[number], dtype=np.int64)
        return own, chances[own]

    return replace(order, sampling=ClientSampling(present, unbiased))


@pytest.mark.parametrize("algorithm", [FedAvg(), FedNova()])
def test_share_over_chance_is_unbiased_and_the_plain_average_is_not(algorithm):
    learner = learner_for(MLP((8,)), algorithm=algorithm)
    order, chance = order_of([20, 9, 40, 5], np.array([3, 1, 2, 4])), np.array([0.9, 0.2, 0.5, 1])
    start = learner.initial.values

    def mean_step(unbiased):
        total = 0
        for is_there in map(np.array, product([False, True], repeat=4)):
            some = attending(order, np.flatnonzero(is_there), chance=chance, unbiased=unbiased)
            odds = np.where(is_there, chance, 1 - chance).prod()
            total += odds * (train(learner, None, some, 1).values - start)
        return total

    full = train(learner, None, order, 1).values - start
    assert (mean_step(True) - full).norm() < 1e-4 * full.norm()
    assert (mean_step(False) - full).norm() > 0.1 * full.norm()


@pytest.mark.parametrize("engine", [Dense, Gram, Loop])
def test_every_engine_follows_the_rota_as_the_textbook_does(engine):
    keys = {} if engine is Gram else {"optimizer": Momentum(), "keep_optimizer_state": True}
    learner = learner_for(MLP((8,)), **keys)
    order = attending(order_of(SIZES, STEPS), [0, 1, 5], [], [2, 3, 5, 6], [0, 4, 6], [0, 5, 6])
    assert_close(train(learner, engine, order, 5), train(learner, Reference, order, 5), learner)


def test_a_rota_of_everyone_changes_nothing():
    learner, order = learner_for(MLP((8,))), order_of(SIZES, STEPS)
    everyone = attending(order, *[range(len(SIZES))] * 3, unbiased=True)
    assert_close(train(learner, None, everyone), train(learner, None, order), learner, 1e-5)


def test_a_device_that_was_away_goes_on_with_its_next_batch():
    learner, order = learner_for(MLP((8,))), order_of([23], 2)
    with_gaps = train(learner, Dense, attending(order, [], [0], [], [], [0], [0]), 6)
    assert torch.equal(with_gaps.values, train(learner, Dense, order, 3).values)


def test_a_round_with_everyone_away_is_not_the_first_step():
    order = attending(order_of([23], 2), [], [0])
    federation = Federation(learner_for(MLP((8,))), order, 2, 0)
    assert [federation.communicate().tolist() for _ in range(2)] == [[], [0]]
    assert federation.model.first_step_size > 0


def test_noise_goes_by_the_passes_that_a_device_really_makes():
    order = replace(order_of([8, 8, 8], 2), rho=np.full(3, 0.5), clip=np.ones(3))
    order = attending(order, [0, 1], [0], [0], [0])
    assert noise_multipliers(order, 4, 4).tolist() == [2, 1, 0]
