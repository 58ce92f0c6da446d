"""Valuations of real uploads, and the mathematics that they share with detectors."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch
from federations import assert_close, digits, learner_for, normalised, order_of
from fedmarket.federated import detectors
from fedmarket.federated.algorithms import FedAvg, FedNova
from fedmarket.federated.engines.learner import Learner
from fedmarket.federated.federation import Federation
from fedmarket.federated.global_model import GlobalModel
from fedmarket.federated.metrics import BalancedAccuracy
from fedmarket.federated.models import MLP, Logistic
from fedmarket.federated.recipe import Recipe
from fedmarket.federated.scoring import shapley
from fedmarket.federated.scoring.coalitions import Coalitions, DenseCoalitions
from fedmarket.federated.scoring.validation import Validate, Validation
from fedmarket.federated.valuations import Cosine, LeaveOneOut, Shapley
from fedmarket.federated.watchers import Appraisal, Screening
from torch import nn

VALIDATION = np.arange(1200, 1437)


def from_table(table):
    """A game whose worths are listed by the binary number of the members."""
    return lambda members: np.asarray(table)[members @ 2 ** np.arange(members.shape[1])]


def test_three_players_by_hand():
    worths = from_table([0, 40, 60, 70, 80, 75, 85, 90])
    assert shapley.exact_shapley(worths, 3) == pytest.approx([15.8333, 30.8333, 43.3333], abs=1e-4)
    assert shapley.leave_one_out(worths, 3).tolist() == [5, 15, 20]


def test_shapley_values_on_a_curve():
    def worths(members):
        total = members @ [100, 200, 400, 0]
        return np.where(total > 0, 0.95 - 2 / np.sqrt(np.maximum(total, 1)), 0)

    expected = [0.258104, 0.291290, 0.325014, 0]
    assert shapley.exact_shapley(worths, 4) == pytest.approx(expected, abs=1e-6)


def test_all_orders_give_the_exact_values(monkeypatch):
    monkeypatch.setattr(shapley, "_MOST_AT_ONCE", 500)
    worths = from_table(np.random.default_rng(0).random(2**5))
    gains = shapley.arrival_gains(worths, np.array(list(permutations(range(5)))))
    assert gains.mean(axis=0) == pytest.approx(shapley.exact_shapley(worths, 5))


def test_sampled_values_add_up_and_their_errors_are_true():
    random = np.random.default_rng(0)
    table = random.random(2**6)
    worths, misses = from_table(table), []
    for _ in range(100):
        values, errors = shapley.sampled_shapley(worths, 6, random, 0, 100)
        assert values.sum() == pytest.approx(table[-1] - table[0])
        misses.append((values - shapley.exact_shapley(worths, 6)) / errors)
    assert np.mean(misses) == pytest.approx(0, abs=0.1)
    assert np.std(misses) == pytest.approx(1, abs=0.1)


def test_sampling_stops_once_the_errors_are_small():
    def coalitions_tried(tolerance):
        asked = []

        def worths(members):
            asked.append(len(members))
            return np.sqrt(members @ np.arange(1, 13))

        values, errors = shapley.sampled_shapley(
            worths, 12, np.random.default_rng(0), tolerance, 10**5
        )
        assert errors.max() <= tolerance * values.mean()
        return sum(asked)

    assert 10 * coalitions_tried(0.2) < coalitions_tried(0.02) < 10**5


@pytest.mark.parametrize("worth", ["probability", "accuracy"])
@pytest.mark.parametrize("averaged", [False, True])
@pytest.mark.parametrize("model", [Logistic(), MLP(), MLP((12, 20))])
def test_the_fast_path_equals_the_plain_one(model, averaged, worth):
    learner = learner_for(model, learning_rate=0.1, metric=BalancedAccuracy())
    federation, seen = Federation(learner, order_of([23, 0, 3, 9, 40], 5), 3, 0), []
    for _ in range(3):
        federation.communicate(seen.append)
    validate = Validate(Validation(learner, VALIDATION), seen[-1].start)
    members = np.random.default_rng(0).random((60, 4)) < 0.5
    assert DenseCoalitions.suits(seen[-1], validate)
    fast, plain = (
        kind(seen[-1], validate, worth, averaged)(members) for kind in (DenseCoalitions, Coalitions)
    )
    assert np.ptp(plain) > 0.002
    assert fast == pytest.approx(plain, abs=1e-6)


def appraised(learner, valuation, order, rounds=4):
    federation = Federation(learner, order, rounds, 0)
    appraisal = Appraisal(valuation, len(order.device), Validation(learner, VALIDATION), 0)
    for _ in range(rounds):
        federation.communicate(appraisal.observe)
    return federation, appraisal


def chance_of_the_right_class(learner, weights):
    logits = learner.export(weights)(digits().x_train[VALIDATION])
    return logits.softmax(1)[np.arange(len(VALIDATION)), digits().y_train[VALIDATION]].mean().item()


@pytest.mark.parametrize(
    ("model", "algorithm", "sizes"),
    [
        (MLP(), FedAvg(), [30, 0, 9, 50]),
        (MLP(), FedNova(), [30, 0, 9, 50]),
        (MLP(), FedAvg(), [30, 0, *[20] * 10]),
        (normalised(), FedNova(), [30, 0, 9]),
    ],
)
def test_shapley_values_add_up_to_the_final_worth_less_the_first(model, algorithm, sizes):
    learner = learner_for(model, learning_rate=0.05, algorithm=algorithm)
    federation, found = appraised(learner, Shapley(), order_of(sizes, 2 + np.arange(len(sizes))))
    first, final = (
        chance_of_the_right_class(learner, each) for each in (learner.initial, federation.weights)
    )
    assert final - first > 0.01
    assert found.values.sum() == pytest.approx(final - first, abs=1e-6)
    assert found.values[1] == 0
    assert found.errors.any() == (len(sizes) > 9)


@pytest.mark.parametrize("valuation", [Shapley(), LeaveOneOut(), Cosine()])
def test_watching_changes_no_weight_and_an_empty_upload_has_no_value(valuation):
    learner = learner_for(MLP(), algorithm=FedNova())
    order = replace(order_of([40, 30, 0], np.array([3, 6, 3])), weight=np.array([40, 30, 30]))
    order = replace(order, forgery=["", "", "plain"])
    federation, found = appraised(learner, valuation, order)
    assert_close(federation.weights, Federation(learner, order, 4, 0).finish(), learner, 1e-5)
    assert found.values[:2].min() > 1e-4
    assert found.values[2] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize(
    ("outputs", "ending"),
    [(2, nn.Softmax(1)), (2, nn.LogSoftmax(1)), (1, nn.Identity()), (1, nn.Sigmoid())],
)
def test_the_probability_is_the_same_however_a_model_states_it(outputs, ending):
    data = replace(digits(), labels=(0, 1), y_train=digits().y_train % 2)
    layer = nn.Linear(64, outputs)
    with torch.no_grad():
        layer.weight.zero_()
        layer.bias.copy_(torch.tensor([0.0, np.log(3)])[-outputs:])
    learner = Learner(nn.Sequential(nn.Flatten(), layer, ending), data, Recipe())
    expected = np.where(data.y_train[VALIDATION] == 1, 0.75, 0.25).mean()
    assert Validation(learner, VALIDATION).probability(learner.initial) == pytest.approx(expected)


def test_a_federation_goes_on_where_another_stopped():
    """Whole batches leave no luck, and the second device carries its fraction of a step."""
    learner, order = learner_for(MLP()), order_of([4, 3, 0], np.array([2, 0.4, 1]))
    order = replace(order, weight=np.array([4, 3, 2]))
    order = replace(order, forgery=["", "", lambda sight: sight.last_step / (1 + sight.round)])
    model = GlobalModel.untrained(learner.initial)
    for seed in range(5):
        part = Federation(
            learner, replace(order, earlier_rounds=model.rounds), 2, seed, start=model
        )
        part.finish()
        model = GlobalModel.from_arrays(part.model.as_arrays(), learner.send)
    assert_close(model.weights, Federation(learner, order, 10, 0).finish(), learner, 1e-5)


def test_a_rounding_error_is_no_value_and_earns_no_flag(monkeypatch):
    worths = [0.3, 0.1 + 0.2]  # the first device adds a last bit, and the second takes it away
    monkeypatch.setattr(
        Coalitions, "__call__", lambda _, members: np.take(worths, members[:, 0] & ~members[:, 1])
    )
    learner = learner_for(MLP())
    validation = Validation(learner, VALIDATION)
    appraisal = Appraisal(Shapley(worth="accuracy"), 2, validation, 0)
    screening = Screening(detectors.Shapley(), 2, validation, 0)
    for watcher in appraisal, screening:
        Federation(learner, order_of([4, 4], 1), 1, 0).communicate(watcher.observe)
    assert appraisal.values.tolist() == [0, 0]
    assert not screening.verdict()[1].any()
