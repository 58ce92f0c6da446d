"""Robust averages, sparse rewards, personal models, and what an algorithm is shown."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
import torch
from federations import SIZES, STEPS, assert_close, learner_for, normalised, order_of
from fedmarket.federated import Algorithm, Exchange
from fedmarket.federated.algorithms import FedProx, Krum, Median, SparseRewards, TrimmedMean
from fedmarket.federated.assignment import Assignment, ClientSampling
from fedmarket.federated.data.datasets import load_data
from fedmarket.federated.device_states import HANDED, DeviceStates
from fedmarket.federated.engines import Dense, Loop, Mapped, Reference
from fedmarket.federated.engines.learner import Learner
from fedmarket.federated.errors import TrainingError
from fedmarket.federated.federation import Federation
from fedmarket.federated.global_model import GlobalModel
from fedmarket.federated.losses import Custom
from fedmarket.federated.models import MLP
from fedmarket.federated.optimizers import SGD, Adam, Momentum
from fedmarket.federated.personalising import Ditto, Finetune
from fedmarket.federated.recipe import Recipe
from fedmarket.federated.scoring.peers import correlated_agreement
from fedmarket.federated.scoring.validation import Validation
from fedmarket.federated.valuations import Agreement, Shapley
from fedmarket.federated.watchers import Appraisal
from fedmarket.federated.weights import Weights
from torch import nn

VALIDATION = np.arange(500, 600)
NUMBERS = np.arange(len(SIZES))


def exchange_of(updates, share=None, **memory):
    updates = torch.tensor(np.array(updates, dtype=float))
    share = np.full(len(updates), 1 / len(updates)) if share is None else np.array(share)
    return Exchange(
        device=np.arange(len(share)),
        share=share,
        factors=share,
        updates=updates,
        weights=0 * updates[0],
        memory=memory,
        round=0,
        random=np.random.default_rng(0),
        read_starts=None,
        read_losses=None,
        read_predictions=None,
    )


def finished(learner, engine=None, order=None, rounds=3, start=None):
    order = order or order_of(SIZES, STEPS)
    federation = Federation(learner, order, rounds, 1, engine, start, VALIDATION)
    federation.finish()
    return federation.model


def personalised(way, learner, order, rounds=3):
    federation = Federation(learner, order, rounds, 1)
    at_work = way.begin(learner, order, 1, federation.model)
    for number in range(rounds):
        at_work.before_communication(number, rounds, federation.model)
        federation.communicate()
    return at_work.finish(federation.model), federation.model


@pytest.mark.parametrize("count", range(1, 10))
def test_robust_averages_equal_their_definitions(count):
    updates = np.random.default_rng(count).normal(size=(count, 30))
    exchange = exchange_of(updates)
    assert Median().aggregate(exchange).numpy() == pytest.approx(np.median(updates, axis=0))
    for trim in 0, 0.2, 0.45:
        expected = scipy.stats.trim_mean(updates, trim)
        assert TrimmedMean(trim).aggregate(exchange).numpy() == pytest.approx(expected)
    for faulty, keep in itertools.product(range((count - 1) // 2), (1, 3)):
        squares = [sorted(((own - updates) ** 2).sum(axis=1)) for own in updates]
        best = np.argsort([sum(each[1 : count - faulty - 1]) for each in squares], kind="stable")
        found = Krum(faulty, keep).aggregate(exchange).numpy()
        assert found == pytest.approx(updates[best[:keep]].mean(axis=0))
    assert exchange.updates.numpy().tolist() == updates.tolist()


@pytest.mark.parametrize("algorithm", [Median(), TrimmedMean(), Krum()], ids=repr)
@pytest.mark.parametrize("bad", [1e9, -np.inf, np.nan])
def test_one_bad_update_of_five_cannot_move_a_robust_step_far(algorithm, bad):
    updates = np.random.default_rng(0).random((5, 8))
    updates[1] = bad
    step = algorithm.aggregate(exchange_of(updates))
    assert ((step >= 0) & (step <= 1)).all()


def test_krum_takes_the_heavier_of_two_and_the_only_one():
    assert Krum().aggregate(exchange_of([[1.0], [2.0]], [0.3, 0.7])).item() == 2
    assert Krum(keep=3).aggregate(exchange_of([[5.0]])).item() == 5


def test_sparse_rewards_by_hand():
    updates = np.zeros((3, 100_000))
    updates[:, :4] = [[3, 4, 0, 0], [4, 3, 1, 0], [0, -1, 2, 2]]
    exchange = exchange_of(updates, [0.5, 0.3, 0.2], reputation=np.zeros(3))
    step = SparseRewards().aggregate(exchange)
    cosines = torch.cosine_similarity(exchange.updates, step[None]).tolist()
    assert cosines == pytest.approx([0.940268, 0.977063, 0.060686], abs=1e-6)
    reputation = exchange.memory["reputation"] / 3
    assert reputation == pytest.approx([0.475359, 0.493961, 0.030680], abs=1e-6)

    rising = torch.arange(1, 1_000_001).double() * (-1) ** torch.arange(1_000_000)
    handed = SparseRewards().hand_out(exchange, rising)
    assert (handed != 0).double().mean(dim=1).tolist() == pytest.approx(
        [0.967563, 1, 0.067061], abs=2e-6
    )
    assert torch.equal(handed[2, -67_000:], rising[-67_000:])

    second = SparseRewards().aggregate(exchange)
    unit = torch.nn.functional.normalize(exchange.updates)
    assert torch.allclose(second, 0.5 * torch.tensor(reputation) @ unit)
    later = 0.95 * reputation + 0.05 * torch.cosine_similarity(unit, second[None]).numpy()
    assert exchange.memory["reputation"] / 3 == pytest.approx(later / later.sum())


@pytest.mark.parametrize("network", [MLP((8,)), normalised()], ids=["dense", "batch norm"])
def test_a_huge_beta_gives_everyone_one_model_and_who_gives_nothing_the_first(network):
    learner = learner_for(network, algorithm=SparseRewards(beta=1e9))
    model = finished(learner, order=order_of([20, 0, 9, 5], 2))
    own, size = model.handed_to(np.arange(5)).values, learner.layout.trainable
    assert all(torch.equal(own[row], model.weights.values) for row in (0, 2, 3))
    assert all(torch.equal(own[row, :size], learner.initial.values[:size]) for row in (1, 4))


@pytest.mark.parametrize("engine", [None, Dense, Mapped, Loop])
@pytest.mark.parametrize("optimizer", [SGD(), Momentum()], ids=repr)
@pytest.mark.parametrize(
    "algorithm", [Median(), TrimmedMean(), Krum(keep=2), SparseRewards(0.1)], ids=repr
)
def test_each_engine_equals_the_reference(algorithm, optimizer, engine):
    keys = {"algorithm": algorithm, "optimizer": optimizer, "keep_optimizer_state": True}
    learner = learner_for(MLP((12, 7)), **keys)
    fast, plain = finished(learner, engine), finished(learner, Reference)
    assert_close(fast.weights, plain.weights, learner)
    assert_close(fast.handed_to(NUMBERS), plain.handed_to(NUMBERS), learner)


class Alone(Algorithm):
    def hand_out(self, exchange, step):
        return exchange.updates


def trained_alone(learner, order, row, rounds=3):
    one = Assignment(order.device[[row]], [order.samples[row]], order.steps[[row]], np.ones(1))
    return finished(learner, Reference, replace(one, at_home=True), rounds).weights


@pytest.mark.parametrize("optimizer", [SGD(), Adam()], ids=repr)
def test_own_updates_handed_back_and_ditto_without_pull_are_training_alone(optimizer):
    keys = {"optimizer": optimizer, "keep_optimizer_state": True}
    learner, order = learner_for(MLP((8,)), algorithm=Alone(), **keys), order_of(SIZES, STEPS)
    handed = finished(learner).handed_to(NUMBERS).values
    personal = personalised(Ditto(0), learner, order)[0].rows
    for row, values in itertools.product(np.flatnonzero(SIZES), (handed, personal)):
        own = Weights(values[row], learner.initial.counters)
        assert_close(own, trained_alone(learner, order, row), learner)


class Level(nn.Module):
    """With `half_squared`, its loss is (v − x)²/2, where x is a sample's input."""

    def __init__(self):
        super().__init__()
        self.level = nn.Parameter(torch.zeros(1))

    def forward(self, x):
        return torch.cat([self.level - x, 0 * x], dim=1)


def half_squared(outputs, labels):
    return outputs[:, 0].square().mean() / 2


@pytest.mark.parametrize(("pull", "expected"), [(1, [1, 1.5, 3.5]), (0, [0, 1, 5])])
def test_ditto_by_hand(pull, expected):
    x = torch.tensor([[0.0], [1.0], [5.0]])
    data = replace(load_data("digits"), x_train=x, y_train=torch.tensor([0, 1, 0]), labels=(0, 1))
    learner = Learner(Level(), data, Recipe(0.4, loss=Custom(half_squared, {})))
    personal, model = personalised(Ditto(pull), learner, order_of([1, 1, 1], 2), 25)
    assert model.weights.values.item() == pytest.approx(2, abs=1e-5)
    assert personal.rows.ravel().tolist() == pytest.approx(expected, abs=1e-5)


class Halfway(Algorithm):
    def hand_out(self, exchange, step):
        return (exchange.updates + step) / 2


@pytest.mark.parametrize("way", [Finetune(2), Ditto(3)], ids=repr)
@pytest.mark.parametrize("algorithm", [FedProx(0.5), Halfway()], ids=repr)
@pytest.mark.parametrize("optimizer", [SGD(), Momentum()], ids=repr)
@pytest.mark.parametrize("engine", [Dense, Mapped, Loop])
def test_personal_models_equal_the_reference(monkeypatch, way, algorithm, optimizer, engine):
    learner = learner_for(MLP((12, 7)), algorithm=algorithm, optimizer=optimizer)
    found = []
    for each in engine, Reference:
        monkeypatch.setattr("fedmarket.federated.local_training.best_engine", lambda _, e=each: e)
        personal, model = personalised(way, learner, order_of(SIZES, STEPS))
        found.append(Weights(personal.rows, learner.initial.counters))
    assert_close(*found, learner)
    assert (personal.rows[0] - model.handed_to(NUMBERS).values).norm(dim=-1).min() > 1e-3


def test_finetuning_is_plain_training_from_the_final_model():
    learner, order = learner_for(MLP((8,))), order_of([4, 3], 2)
    personal, model = personalised(Finetune(3, 0.5), learner, order)
    for own, samples in zip(personal.rows, order.samples, strict=True):
        network = learner.export(model.weights)
        optimizer = torch.optim.SGD(network.parameters(), 0.5)
        x, y = learner.data.x_train[samples], learner.data.y_train[samples]
        for _ in range(3):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(x), y).backward()
            optimizer.step()
        assert torch.allclose(own, learner.layout.read(network).values, atol=1e-6)


@pytest.mark.parametrize("network", [MLP((8,)), normalised()], ids=["dense", "batch norm"])
def test_an_algorithm_that_reads_all_updates_can_be_fedavg(network):
    class Mean(Algorithm):
        def aggregate(self, exchange):
            return super().aggregate(exchange).numpy()

    present = [np.array([0, 2, 5]), np.array([3, 5]), np.array([0, 4])]
    sampling = ClientSampling(lambda number: (present[number], 0 * present[number] + 0.4), True)
    order = replace(order_of(SIZES, 2), sampling=sampling)
    learner = learner_for(network, algorithm=Mean())
    ours, usual = (finished(each, order=order) for each in (learner, learner_for(network)))
    assert_close(ours.weights, usual.weights, learner)


def test_an_exchange_has_true_losses_and_predictions_and_none_of_the_forged_or_private():
    seen = []

    class Watching(Alone):
        def aggregate(self, exchange):
            seen.append((exchange.device, exchange.starts, exchange.updates.clone()))
            seen[-1] += exchange.losses, exchange.predictions
            return exchange.weighted(exchange.share)

    learner, order = learner_for(MLP((8,)), algorithm=Watching()), order_of([9, 0, 5, 7, 6, 8], 2)
    rho = np.array([np.inf] * 5 + [1.0])
    order = replace(order, forgery=["", "", "", "", "noise", ""], rho=rho, clip=np.ones(6))
    finished(learner, order=order, rounds=2)
    devices, starts, updates, losses, predictions = seen[-1]
    assert devices.tolist() == [0, 2, 3, 4, 5]
    assert losses[3:].tolist() == [np.median(losses[:3])] * 2
    x, y, counters = learner.data.x_train, learner.data.y_train, learner.initial.counters
    for place, rows in enumerate(order.samples[each] for each in devices[:3]):
        before = learner.export(Weights(starts[place], counters))(x[rows])
        assert losses[place] == pytest.approx(nn.functional.cross_entropy(before, y[rows]).item())
        after = learner.export(Weights(starts[place] + updates[place], counters))(x[VALIDATION])
        assert predictions[place] == pytest.approx(after.softmax(1).detach().numpy(), abs=1e-6)


def test_a_forger_sees_only_its_own_model_and_its_own_last_step():
    sights = []

    def spy(sight):
        sights.append(sight)
        return sight.noise()

    learner = learner_for(MLP((8,)), algorithm=SparseRewards())
    model = finished(learner, order=replace(order_of([30, 30, 9], 2), forgery=["", "", spy]))
    assert torch.allclose(sights[2].weights - sights[1].weights, sights[2].last_step, atol=1e-6)
    assert 0 < sights[2].last_step.count_nonzero() < 0.5 * model.last_step.count_nonzero()


def test_memory_and_models_go_on_by_device_through_a_checkpoint():
    class Counting(Alone):
        def first_memory(self, size):
            return {"uploads": 10, "sum": np.zeros(size)}

        def aggregate(self, exchange):
            exchange.memory["uploads"] += 1
            exchange.memory["sum"] = torch.from_numpy(exchange.memory["sum"]) + exchange.updates
            return exchange.weighted(exchange.share)

    learner, order = learner_for(MLP(()), algorithm=Counting()), order_of([5, 6], 1)
    first = finished(learner, order=order)
    stored = GlobalModel.from_arrays(first.as_arrays(), learner.send)
    later = finished(learner, None, replace(order, device=np.array([1, 7])), 2, stored).of_devices
    assert later["memory of uploads"].device.tolist() == [0, 1, 7]
    assert later["memory of uploads"].rows.tolist() == [13, 15, 12]
    assert first.of_devices["memory of uploads"].rows.tolist() == [13, 13]
    moved = later[HANDED].rows - learner.initial.values
    assert torch.allclose(later["memory of sum"].rows.float(), moved, atol=1e-6)


def test_device_states_give_the_other_row_to_strangers():
    states = DeviceStates(np.array([2, 5]), torch.tensor([[1.0], [np.nan]]), torch.tensor([9.0]))
    assert states.sound().of(np.array([0, 2, 5, 6])).ravel().tolist() == [9, 1, 9, 9]


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        (
            {"aggregate": lambda _, it: it.updates},
            r"aggregate must return .* \[650\], not \[2, 650",
        ),
        ({"aggregate": lambda _, it: None}, "not NoneType"),
        ({"aggregate": lambda _, it: it.updates[0] / 0}, "NaN or infinity"),
        ({"aggregate": lambda _, it: it.memory["x"]}, "the algorithm Mine failed: KeyError"),
        ({"hand_out": lambda _, it, step: step}, r"hand_out must return .* \[2, 650\]"),
        ({"hand_out": lambda _, it, step: it.memory.update(x=1) or it.updates}, "does not name"),
        ({"first_memory": lambda _, size: {"x": "a"}, "hand_out": Alone.hand_out}, "of numbers"),
    ],
)
def test_a_broken_algorithm_gets_a_message(hooks, message):
    learner = learner_for(MLP(()), algorithm=type("Mine", (Algorithm,), hooks)())
    with pytest.raises(TrainingError, match=message):
        finished(learner, order=order_of([4, 4], 1))


@pytest.mark.parametrize("algorithm", [Median(), Krum(), SparseRewards()], ids=repr)
def test_shapley_values_add_up_to_what_the_algorithms_own_steps_gained(algorithm):
    learner = learner_for(MLP((8,)), learning_rate=0.2, algorithm=algorithm)
    order, validation = order_of([30, 0, 9, 50, 12], 3), Validation(learner, VALIDATION)
    federation, appraisal = Federation(learner, order, 3, 1), Appraisal(Shapley(), 5, validation, 0)
    for _ in range(3):
        federation.communicate(appraisal.observe)
    gained = validation.probability(federation.weights) - validation.probability(learner.initial)
    assert appraisal.values.sum() == pytest.approx(gained, rel=1e-4)
    assert torch.equal(federation.weights.values, finished(learner, order=order).weights.values)


def test_agreement_by_hand():
    """Every combination of a class and two models' errors occurs as often as its chance says."""
    true, first, second = np.indices((10, 90, 45)).reshape(3, -1)
    answers = [(true + np.where(each < 9, each + 1, 0)) % 10 for each in (first, second)]
    found = correlated_agreement(np.array(answers), np.ones(2))
    assert found == pytest.approx([0.622222] * 2, abs=1e-6)
    assert correlated_agreement(np.array([answers[0], 0 * true]), np.ones(2)) == pytest.approx(0)


@pytest.mark.parametrize("seed", range(5))
def test_agreement_equals_a_count_over_all_pairs(seed):
    random = np.random.default_rng(seed)
    answers, weights = random.choice([3, 7, 9], (4, 12)), random.random(4)
    pairs = [[(a == b).mean() - (a[:, None] == b).mean() for b in answers] for a in answers]
    peers = weights * (1 - np.eye(4))
    expected = (pairs * peers).sum(axis=1) / peers.sum(axis=1)
    assert correlated_agreement(answers, weights) == pytest.approx(expected)
    assert correlated_agreement(answers[:1], weights[:1]) == pytest.approx(pairs[0][0])


def test_agreement_reads_no_label_and_marks_down_random_ones():
    def values(learner):
        appraisal = Appraisal(Agreement(), 4, Validation(learner, VALIDATION), 0)
        federation = Federation(learner, order_of([80] * 4, 20), 2, 1)
        for _ in range(2):
            federation.communicate(appraisal.observe)
        return appraisal.values

    learner = learner_for(MLP(()), learning_rate=0.1)
    labels = learner.data.y_train.clone()
    labels[:80] = labels[:80].roll(1)
    found = values(learner.on(replace(learner.data, y_train=labels)))
    assert found[0] < 0.5 * found[1:].min()
    labels[VALIDATION] = 0
    assert values(learner.on(replace(learner.data, y_train=labels))).tolist() == found.tolist()
