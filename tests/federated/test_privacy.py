"""DP-SGD, against Opacus, dp-accounting and the textbook loop."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from federations import SIZES, STEPS, assert_close, learner_for, normalised, order_of, train
from fedmarket.agents.devices.privacy import epsilon_of
from fedmarket.federated.algorithms import FedNova, FedProx
from fedmarket.federated.engines import Dense, Loop, Reference, make_chunks
from fedmarket.federated.engines.batches import Batches
from fedmarket.federated.engines.loop import PrivateLoop, VmappedPrivateLoop
from fedmarket.federated.engines.privacy import noise_multipliers
from fedmarket.federated.errors import TrainingError
from fedmarket.federated.federation import Federation
from fedmarket.federated.models import CNN, MLP
from fedmarket.federated.optimizers import Adam, Momentum
from torch import nn
from torch.nn.utils import parameters_to_vector

NO_NOISE = 1e300


def private(order, rho, clip=1.0):
    each = np.zeros(len(order.device))
    return replace(order, rho=rho + each, clip=clip + each)


def uploads_of(learner, order, rounds=1, engine=None):
    """[devices, values] in the first of so many communication rounds."""
    seen = torch.zeros(len(order.device), len(learner.initial.values))

    def keep(uploads):
        for rows, updates in uploads.chunks():
            seen[rows] = updates

    Federation(learner, order, rounds, 1, engine).communicate(keep)
    return seen


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows, self.head = nn.LSTM(8, 6, batch_first=True), nn.Linear(6, 10)

    def forward(self, x):
        return self.head(self.rows(x[:, 0])[0][:, -1])


def small(*middle):
    return nn.Sequential(nn.Conv2d(1, 4, 3), *middle, nn.Flatten(), nn.Linear(144, 10))


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("clip", [0.1, 6.0], ids=["all clipped", "some clipped"])
@pytest.mark.parametrize(
    ("engine", "model"),
    [
        (Dense, MLP((8, 6))),
        (None, MLP((8,))),
        (None, MLP(())),
        (Loop, CNN()),
        (Reference, MLP((8,))),
    ],
)
def test_without_noise_the_steps_are_those_of_opacus(engine, model, clip):
    from opacus import GradSampleModule
    from opacus.optimizers import DPOptimizer

    learner, order = learner_for(model), private(order_of([9], 5), NO_NOISE, clip)
    network, batches = GradSampleModule(copy.deepcopy(learner.network)), Batches(order, 4, 1)
    optimizer = DPOptimizer(
        torch.optim.SGD(network.parameters(), 0.02),
        noise_multiplier=0,
        max_grad_norm=clip,
        expected_batch_size=4,
    )
    batches.plan(0, 1)
    for batch in batches.positions(np.array([0]), np.array([0]), 5)[:, 0]:  # the third has one
        x, y = (each[batch[batch >= 0]] for each in (learner.data.x_train, learner.data.y_train))
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(x), y).backward()
        optimizer.step()
    theirs = replace(learner.initial, values=parameters_to_vector(network.parameters()).detach())
    assert_close(train(learner, engine, order, rounds=1), theirs, learner, within=1e-4)


@pytest.mark.parametrize(
    ("engine", "model", "recipe"),
    [
        (Dense, MLP((8,)), {"algorithm": FedProx(0.5)}),
        (Dense, MLP((8, 6)), {"optimizer": Adam(), "keep_optimizer_state": True}),
        (Dense, MLP(()), {"algorithm": FedNova()}),
        (Loop, small(nn.GroupNorm(2, 4)), {"optimizer": Momentum(), "algorithm": FedProx(0.5)}),
        (Loop, small(nn.Dropout(0.3)), {}),
        (Loop, Recurrent(), {}),
    ],
)
def test_every_engine_equals_the_textbook_with_noise(engine, model, recipe):
    learner = learner_for(model, **recipe)
    rho = np.array([0.5, 1, np.inf, 8, 2, 0.1, 3])
    order = private(order_of(SIZES, STEPS), rho, np.array([1, 1, np.inf, 0.2, 5, 1, 1]))
    assert_close(train(learner, engine, order), train(learner, Reference, order), learner)


def test_samples_are_batched_where_the_network_allows_it():
    for model, engine in (CNN(), VmappedPrivateLoop), (small(nn.Dropout(0.3)), PrivateLoop):
        (chunk,) = make_chunks(learner_for(model), [np.arange(4)], np.ones(1), 1, private=True)
        assert type(chunk.engine) is engine


@pytest.mark.parametrize("engine", [None, Loop])
def test_the_noise_has_the_stated_variance_and_is_each_devices_own(engine):
    """Four rounds of one step make 1, 2 and 4 passes. The last device's batch is short."""
    learner, rho, clip = learner_for(MLP((256,))), np.array([0.5, 2, 0.1]), np.array([1, 3, 0.5])
    order = private(order_of([16, 8, 1], 1), rho, clip)
    noise = uploads_of(learner, order, 4, engine)
    noise -= uploads_of(learner, private(order, NO_NOISE, clip), 4, engine)
    sigma = np.sqrt(np.array([1, 2, 4]) / (2 * rho))
    np.testing.assert_allclose(noise.std(dim=1), 0.02 * sigma * clip / 4, rtol=0.02)
    np.testing.assert_allclose(torch.corrcoef(noise), np.eye(3), atol=0.03)


@pytest.mark.parametrize("engine", [None, Dense])
def test_the_noise_is_fresh_in_every_step_and_round(engine):
    learner, order = learner_for(MLP((256,))), private(order_of([4], 3), 1e-4, 1e-3)
    moved = train(learner, engine, order, rounds=3).values - learner.initial.values
    assert moved.std() == pytest.approx(3 * 0.02 * np.sqrt(9 / 2e-4) * 1e-3 / 4, rel=0.02)


def test_the_chosen_engine_draws_the_references_noise_on_a_wide_layer():
    learner, order = learner_for(MLP((8,))), private(order_of([8] * 5, 4), 0.3)
    chosen, plain = (uploads_of(learner, order, 1, engine) for engine in (None, Reference))
    assert torch.allclose(chosen, plain, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_no_sample_is_used_more_often_than_the_noise_pays_for(seed):
    random = np.random.default_rng(seed)
    sizes, steps, rounds = random.integers(1, 30, 8), random.integers(1, 40, 8) / 7, 6
    order = replace(private(order_of(sizes, steps), 0.5), earlier_rounds=seed)
    batches, done = Batches(order, 4, seed), order.steps_before(rounds)
    batches.plan(0, rounds)
    for row in np.flatnonzero(done):
        used = batches.positions(np.array([row]), np.array([0]), done[row]).ravel()
        most = np.bincount(used[used >= 0]).max()
        assert most / (2 * noise_multipliers(order, rounds, 4)[row] ** 2) == pytest.approx(0.5)


def test_buffers_that_get_no_noise_are_not_uploaded():
    learner = learner_for(small(nn.InstanceNorm2d(4, track_running_stats=True)))
    trainable, order = learner.layout.trainable, order_of([8], 2)
    assert uploads_of(learner, order)[0, trainable:].any()
    assert not uploads_of(learner, private(order, 1))[0, trainable:].any()


def test_batch_norm_is_refused():
    with pytest.raises(TrainingError, match="BatchNorm"):
        train(learner_for(normalised()), None, private(order_of([8], 2), 1))


def test_epsilon_agrees_with_dp_accounting():
    from dp_accounting import GaussianDpEvent, get_epsilon_gaussian
    from dp_accounting.pld import PLDAccountant

    known = epsilon_of(np.array([0.5, 0, 0.2, np.inf, 0.5]))
    np.testing.assert_allclose(known, [4.377178, 0, 2.594383, np.inf, 4.377178], atol=1e-6)
    rho = np.geomspace(1e-8, 1e6, 29)
    theirs = [get_epsilon_gaussian(1 / np.sqrt(2 * each), 1e-5) for each in rho]
    np.testing.assert_allclose(epsilon_of(rho), theirs, rtol=1e-7, atol=1e-10)
    passes = PLDAccountant().compose(GaussianDpEvent(5.0), count=20).get_epsilon(1e-5)
    assert epsilon_of(np.array([20 / (2 * 5.0**2)]))[0] == pytest.approx(passes, rel=1e-4)
