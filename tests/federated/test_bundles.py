"""Small federations side by side, against each by itself."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from federations import SIZES, STEPS, assert_close, learner_for, order_of
from fedmarket.federated.algorithms import FedAvg, FedNova, FedProx
from fedmarket.federated.bundles import finish_small
from fedmarket.federated.engines import Reference
from fedmarket.federated.federation import Federation
from fedmarket.federated.models import CNN, MLP
from fedmarket.federated.optimizers import SGD, Adam, Momentum

# Assignments with their communication rounds. The fourth uploads nothing in its first.
PLANS = [
    (order_of(SIZES, STEPS), 3),
    (order_of([12], 2), 5),
    (order_of([30, 0, 2], np.array([1, 4, 3])), 1),
    (order_of([7], 0.6), 4),
    (replace(order_of([9, 20], 2), weight=np.array([5.0, 1.0])), 3),
]


def federations(learner, engine=None):
    return [Federation(learner, *plan, seed, engine) for seed, plan in enumerate(PLANS)]


@pytest.mark.parametrize("hidden", [(12, 7), ()])
@pytest.mark.parametrize("optimizer", [SGD(), Momentum(0.8), Adam()], ids=repr)
@pytest.mark.parametrize("algorithm", [FedAvg(), FedProx(0.3), FedNova()], ids=repr)
def test_a_bundle_equals_the_reference(hidden, optimizer, algorithm):
    learner = learner_for(MLP(hidden), optimizer=optimizer, algorithm=algorithm)
    finish_small(bundled := federations(learner))
    for ours, plain in zip(bundled, federations(learner, Reference), strict=True):
        assert_close(ours.weights, plain.finish(), learner)
        assert (ours.round, ours.model.rounds) == (plain.round, plain.model.rounds)
        for name in "last_step", "first_step_size":
            torch.testing.assert_close(getattr(ours.model, name), getattr(plain.model, name))


def test_federations_on_one_seed_may_each_have_their_own_copy_of_the_data():
    learner = learner_for(MLP(()))
    x, y = learner.data.x_train, learner.data.y_train
    copies = [
        replace(learner.data, x_train=x * k, y_train=y.roll(k), is_partial=True) for k in range(5)
    ]
    bundled, plain = (
        [
            Federation(learner.on(it), *plan, 0, engine)
            for it, plan in zip(copies, PLANS, strict=True)
        ]
        for engine in (None, Reference)
    )
    finish_small(bundled)
    assert len({each.learner.identity for each in bundled}) == 1
    for ours, alone in zip(bundled, plain, strict=True):
        assert_close(ours.weights, alone.finish(), learner)


def test_each_goes_on_from_a_model_of_its_own():
    learner = learner_for(MLP())
    finish_small(first := federations(learner))
    order = replace(order_of(SIZES, STEPS), earlier_rounds=3)
    bundled, plain = (
        [Federation(learner, order, 2, 9, start=f.model) for f in first] for _ in "ab"
    )
    finish_small(bundled)
    for ours, alone in zip(bundled, plain, strict=True):
        torch.testing.assert_close(ours.weights.values, alone.finish().values)
        assert ours.model.rounds == alone.model.rounds


def test_a_result_does_not_depend_on_its_company_even_if_that_diverges():
    learner = learner_for(MLP())
    together, ruined = federations(learner), Federation(learner, order_of([8], 1), 3, 0)
    nothing = replace(learner.initial, values=learner.initial.values * np.nan)
    ruined.model = replace(ruined.model, weights=nothing)
    finish_small([ruined, *together[::-1]])
    assert ruined.round == 3
    for ours, alone in zip(together, federations(learner), strict=True):
        finish_small([alone])
        # The bits are the same wherever the BLAS treats each matrix of a batch alike.
        torch.testing.assert_close(ours.weights.values, alone.weights.values, rtol=0, atol=1e-7)


def test_what_a_bundle_cannot_train_is_left_alone():
    dense, order = learner_for(MLP()), order_of([8, 8], 1)
    others = [
        Federation(learner_for(CNN()), order, 2, 0),
        Federation(learner_for(MLP(), optimizer=Adam(), keep_optimizer_state=True), order, 2, 0),
        Federation(learner_for(MLP(), engine="reference"), order, 2, 0),
        Federation(dense, replace(order, forgery=["", "noise"]), 2, 0),
        Federation(dense, replace(order, rho=np.ones(2), clip=np.ones(2)), 2, 0),
        Federation(dense, order_of([2] * 500, 1), 2, 0),
        Federation(dense, order_of([], 1), 2, 0),
    ]
    finish_small(others)
    assert [each.round for each in others] == [0] * len(others)
