"""Every fast engine against the textbook loop, and the textbook loop against plain SGD."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from federations import SIZES, STEPS, assert_close, learner_for, normalised, order_of, train
from fedmarket.federated.algorithms import FedAvg, FedNova, FedProx
from fedmarket.federated.assignment import Assignment
from fedmarket.federated.engines import (
    Dense,
    Gram,
    Loop,
    Mapped,
    Reference,
    best_engine,
    make_chunks,
)
from fedmarket.federated.engines.agreement import agrees
from fedmarket.federated.engines.batches import Batches
from fedmarket.federated.federation import Federation
from fedmarket.federated.models import CNN, MLP, Logistic, RealFMCNN, ResNet18
from fedmarket.federated.optimizers import SGD, Adam, Momentum
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import cross_entropy

ALGORITHMS = [FedAvg(), FedProx(0.3), FedNova()]
OPTIMIZERS = [SGD(), Momentum(0.8), Adam()]


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=repr)
@pytest.mark.parametrize(
    ("engine", "optimizer"),
    [(Gram, SGD())] + [(engine, each) for engine in (Dense, Loop, Mapped) for each in OPTIMIZERS],
)
def test_each_path_equals_the_reference(engine, optimizer, algorithm, keep):
    learner = learner_for(
        MLP((12, 7)), optimizer=optimizer, algorithm=algorithm, keep_optimizer_state=keep
    )
    assert_close(train(learner, engine), train(learner, Reference), learner)


@pytest.mark.parametrize("engine", [Loop, Mapped])
@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=repr)
def test_batch_norm_equals_the_reference(engine, algorithm):
    learner = learner_for(normalised(), algorithm=algorithm, optimizer=Momentum())
    assert_close(train(learner, engine), train(learner, Reference), learner)


@pytest.mark.parametrize("model", [Logistic(), MLP(), CNN(), RealFMCNN(), ResNet18()], ids=repr)
def test_the_chosen_path_equals_the_reference_for_every_model(model):
    learner = learner_for(model, learning_rate=1e-3, double=not isinstance(model, Logistic | MLP))
    order = order_of([9, 0, 5], 1 if isinstance(model, ResNet18) else 2)
    assert_close(train(learner, None, order, 2), train(learner, Reference, order, 2), learner)


@pytest.mark.parametrize("engine", [Reference, Dense, Gram, Loop, Mapped])
def test_one_device_is_plain_sgd(engine):
    learner, order = learner_for(MLP((9,))), order_of([10], 5)
    network, data = copy.deepcopy(learner.network), learner.data
    batches = Batches(order, 4, seed=1)
    batches.plan(0, 1)
    for positions in batches.positions(np.array([0]), np.array([0]), 5)[:, 0]:
        batch = order.samples[0][positions[positions >= 0]]
        loss = cross_entropy(network(data.x_train[batch]), data.y_train[batch])
        gradients = torch.autograd.grad(loss, list(network.parameters()))
        for weight, gradient in zip(network.parameters(), gradients, strict=True):
            weight.data -= 0.02 * gradient
    assert_close(train(learner, engine, order, 1), learner.layout.read(network), learner)


def test_the_average_is_weighted_by_samples_and_covers_batch_norm():
    learner, order = learner_for(normalised()), order_of([30, 10], np.array([3, 2]))
    alone = [train(learner, None, replace(order, weight=np.eye(2)[row]), 1) for row in range(2)]
    together = train(learner, None, order, 1)
    torch.testing.assert_close(together.values, 0.75 * alone[0].values + 0.25 * alone[1].values)
    assert not torch.equal(alone[0].values[-8:], alone[1].values[-8:])
    assert together.counters.dtype == torch.int64
    assert together.counters.tolist() == [3]


@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=repr)
@pytest.mark.parametrize("algorithm", [FedProx(0), FedNova()], ids=repr)
def test_fedprox_without_pull_and_fednova_with_equal_steps_are_fedavg(algorithm, optimizer):
    learners = [
        learner_for(MLP(), algorithm=each, optimizer=optimizer) for each in (algorithm, FedAvg())
    ]
    assert_close(*(train(each, None, order_of(SIZES, 3)) for each in learners), learners[0])


def test_fednova_by_hand():
    learner, order = learner_for(MLP(), algorithm=FedNova()), order_of([30, 10], np.array([4, 1]))
    start = learner.initial.values
    own = [
        train(learner, None, replace(order, weight=np.eye(2)[row]), 1).values - start
        for row in range(2)
    ]
    expected = start + (0.75 * 4 + 0.25 * 1) * (0.75 * own[0] / 4 + 0.25 * own[1] / 1)
    torch.testing.assert_close(train(learner, None, order, 1).values, expected)
    assert Momentum(0.5).travel(np.array([1, 2, 3])) == pytest.approx([1, 2.5, 4.25])


def test_kept_optimizer_state_makes_rounds_one_long_training():
    def weights(keep, steps, rounds):
        learner = learner_for(MLP(), optimizer=Adam(), keep_optimizer_state=keep)
        return train(learner, None, order_of([20], steps), rounds).values

    torch.testing.assert_close(weights(True, 2, 3), weights(True, 6, 1))
    assert not torch.allclose(weights(False, 2, 3), weights(False, 6, 1), atol=1e-3)


@pytest.mark.parametrize("sizes", [[], [0, 0]])
def test_no_samples_leave_the_weights_alone(sizes):
    learner = learner_for(MLP())
    assert torch.equal(train(learner, None, order_of(sizes, 2)).values, learner.initial.values)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.integers(1, 12), st.floats(0.3, 5))
def test_every_epoch_covers_each_sample_once(sizes, batch_size, steps):
    order = order_of(sizes, steps)
    whole, stepwise = Batches(order, batch_size, seed=0), Batches(order, batch_size, seed=0)
    for row, size in enumerate(sizes):
        seen = []
        for number in range(12):
            whole.plan(number, 12)
            stepwise.plan(number, number + 1)
            done, after = order.steps_before(number)[[row]], order.steps_before(number + 1)[row]
            positions = whole.positions(np.array([row]), done, after - done[0])
            assert (positions == stepwise.positions(np.array([row]), done, after - done[0])).all()
            seen += positions[positions >= 0].tolist()
        for start in range(0, len(seen) - size + 1, size):
            assert sorted(seen[start : start + size]) == list(range(size))
    assert order.steps_before(1000) == pytest.approx(1000 * steps, abs=1)


def test_the_result_ignores_the_order_of_devices_and_the_cores():
    learner, order = learner_for(normalised(nn.Dropout(0.3))), order_of(SIZES, STEPS)
    threads, results = torch.get_num_threads(), []
    for cores in (1, 3):
        torch.set_num_threads(cores)
        results.append(train(learner, None, order))
        assert torch.get_num_threads() == cores
    torch.set_num_threads(threads)
    assert torch.equal(results[0].values, results[1].values)
    backwards = Assignment(
        order.device[::-1], order.samples[::-1], order.steps[::-1], order.weight[::-1]
    )
    assert_close(train(learner, None, backwards), results[0], learner)


class Awkward(nn.Module):
    """Branches on its data, calls `view`, draws from the global generator and skips a layer."""

    def __init__(self):
        super().__init__()
        self.first, self.last, self.unused = nn.Conv2d(1, 3, 3), nn.LazyLinear(10), nn.Linear(1, 1)
        self.first.bias.requires_grad_(False)

    def forward(self, x):
        x = self.first(x if x.sum() > 0 else -x).view(len(x), -1)
        return self.last(nn.functional.dropout(x, 0.2, self.training))


def test_a_model_that_cannot_be_batched_still_trains_repeatably():
    model, before = Awkward(), torch.get_rng_state()
    learner = learner_for(model)
    assert not agrees(Mapped, learner)
    assert_close(train(learner, None), train(learner, Reference), learner)
    assert torch.equal(before, torch.get_rng_state())


def test_dropout_under_vmap_differs_by_device_and_repeats_by_seed():
    learner = learner_for(normalised(nn.Dropout(0.5)))
    twins = replace(order_of([4, 4], 1), samples=[np.arange(4)] * 2)
    seen = []
    for _ in range(2):
        Federation(learner, twins, 1, 1, Mapped).communicate(
            lambda it: seen.extend(u for _, u in it.chunks())
        )
    assert torch.equal(seen[0], seen[1])
    assert not torch.allclose(seen[0][0], seen[0][1], atol=1e-4)


def test_paths_are_chosen_by_the_work():
    learner = learner_for(MLP())
    few, many = ([np.arange(6), np.arange(400)] * pairs for pairs in (1, 100))
    assert [type(each.engine) for each in make_chunks(learner, few, np.full(2, 2), 20)] == [Dense]
    chunks = make_chunks(learner, many, np.full(200, 2), 20)
    assert {len(chunk.samples[0]): type(chunk.engine) for chunk in chunks} == {6: Gram, 400: Dense}
    assert best_engine(learner_for(CNN())) is Loop
    assert best_engine(learner_for(MLP(), engine="reference")) is Reference
    assert (
        best_engine(learner_for(nn.Sequential(nn.Flatten(), nn.Linear(64, 10, bias=False)))) is Loop
    )


@pytest.mark.parametrize("kept", [0, 2**26])
@pytest.mark.parametrize("engine", [Reference, Dense, Gram, Loop, Mapped])
def test_observing_uploads_shows_the_step_and_changes_nothing(engine, kept):
    optimizer = SGD() if engine is Gram else Momentum()
    learner = learner_for(MLP((8,)), optimizer=optimizer, keep_optimizer_state=True)
    learner.budget = replace(learner.budget, kept=kept, piece=2 * len(learner.initial.values))
    order = replace(order_of(SIZES, STEPS), forgery=["", "", "noise", "", "", "delta", ""])
    watched, steps = Federation(learner, order, 3, 1, engine), []

    def observe(uploads):
        for _ in range(2):
            step = sum(
                torch.tensor(uploads.share[rows]).float() @ each for rows, each in uploads.chunks()
            )
        steps.append(step)

    for _ in range(3):
        watched.communicate(observe)
    torch.testing.assert_close(watched.weights.values, learner.initial.values + sum(steps))
    assert_close(watched.weights, train(learner, engine, order), learner)
