"""Devices that value a model on their own data, and devices that cannot fall back."""

import numpy as np
import pytest
from fedmarket.agents import Mechanism
from fedmarket.federated.data.samples import Samples
from fedmarket.federated.metrics import METRICS
from fedmarket.sim import MarketWarning, ScenarioError, run
from fedmarket.sim.environments.testing import RecallTest
from markets import EVERYTHING, SQRT, by_round, four, hospitals, last, patients, trained

OWN = {"training.partition": "shards", "devices.all.tests_on": "own"}


@pytest.mark.parametrize(("metric", "first"), [("accuracy", 5 / 8), ("balanced_accuracy", 3 / 4)])
def test_own_accuracy_by_hand(metric, first):
    train, test = np.array([0, 0, 0, 1, 2]), np.array([0, 0, 1, 2, 2, 2])
    samples = Samples(
        x_train=train[:, None], y_train=train, x_test=test[:, None], y_test=test, labels=(0, 1, 2)
    )
    common = RecallTest(samples, METRICS[metric](), test, np.arange(6))
    tests = common.own_tests([np.arange(4), np.array([4])], ["", ""])
    is_right = np.array([True, False, True, True, False, False])
    assert tests.accuracy(is_right) == pytest.approx([first, 1 / 3])


def test_a_model_is_worthless_to_a_device_whose_classes_it_never_saw():
    nothing = {"name": "fixed", "contribution": 0}
    changes = OWN | {
        "training.partition": {"name": "shards", "per_device": 1},
        "devices.all.strategy": [EVERYTHING] + [nothing] * 5,
    }
    result = run(trained(changes, mechanism="equal_share", rounds=1))
    measured, expected = last(result, "model_accuracy"), last(result, "expected_model_accuracy")
    assert measured[0] > 0.9
    assert measured.min() == 0
    assert expected == pytest.approx(measured, abs=0.2)
    assert result.rounds["own_belief_error"][0] == pytest.approx(np.abs(expected - measured).mean())
    assert last(result, "utility")[1:] == pytest.approx(measured[1:])


def test_a_rule_gets_each_devices_view_and_the_common_accuracy():
    class Both(Mechanism):
        def rule(self, terms, own, contribution, totals, accuracy):
            return accuracy, totals["accuracy"] + 10 * accuracy

    tests_on = ["own"] * 3 + ["common"] * 3
    changes = OWN | {"devices.all.tests_on": tests_on, "devices.all.strategy": EVERYTHING}
    result = run(trained(changes, mechanism=Both(), rounds=1))
    common, views = result.rounds["accuracy"][0], last(result, "model_accuracy")
    assert (views[:3] != common).all()
    assert (views[3:] == common).all()
    assert last(result, "payment") == pytest.approx(common + 10 * views)


def test_skewed_devices_do_better_alone_on_their_own_data():
    common, own = (
        last(run(trained(OWN | {"devices.all.tests_on": each}, rounds=1)), "utility_alone")
        for each in ("common", "own")
    )
    assert (own > common + 0.3).all()


def test_an_owner_is_tested_on_its_own_rows(tmp_path):
    table = patients((900, 200, 40))
    swapped = table["hospital"] == "Süd 1"
    table.loc[swapped, "outcome"] = table["outcome"][swapped].map({"ill": "well", "well": "ill"})
    table.to_csv(tmp_path / "p.csv", index=False)
    with pytest.warns(MarketWarning, match="fewer than 30 test rows"):
        result = run(hospitals(tmp_path / "p.csv", {"devices.all.tests_on": "own"}))
    usual, contrary, small = last(result, "model_accuracy")
    assert contrary < 0.4 < 0.6 < min(usual, small)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"mechanism": "local"}, "under a mechanism that sets the accuracy"),
        ({"events": [{"round": 2, "mechanism": "local"}]}, "under a mechanism that sets"),
    ],
)
def test_own_tests_are_refused_where_the_common_accuracy_is_meant(changes, reason):
    with pytest.raises(ScenarioError, match=f"tests_on: cannot be 'own' {reason}"):
        trained(OWN | changes)


def test_a_curve_that_is_not_the_devices_own_gets_a_warning():
    with pytest.warns(MarketWarning, match="utility_alone follow the curve"):
        run(trained(OWN | {"curve": SQRT}, rounds=1))


def test_a_share_that_grows_gets_a_curve_for_its_new_test():
    changes = {"devices.all.tests_on": "own", "devices.all.capacity": 2, "devices.all.count": 2}
    growing = [{"round": 2, "devices": {"all": {"capacity": 100}}}]
    before, after = by_round(run(trained(changes, events=growing, rounds=2)), "utility_alone")
    assert (after < before - 0.1).all()  # it had two classes to tell apart, and now has ten


class Poor(Mechanism):
    """Pays well for a poor model."""

    def rule(self, terms, own, contribution, totals, accuracy):
        return 0.1 * accuracy, 0.5


def test_a_device_that_cannot_fall_back_uses_the_model_that_it_is_given():
    changes = {"devices.all.falls_back": [True, False] * 2, "devices.all.strategy": "fixed"}
    result = run(four(Poor(), overrides=changes, rounds=1))
    alone = 0.95 - 2 / np.sqrt(last(result))
    given = 0.1 * result.rounds["accuracy"][0]
    assert last(result, "accuracy") == pytest.approx([alone[0], given, alone[2], given])
    assert result.rounds["below_alone_share"][0] == 0.5


def test_it_foresees_that_and_stays_out():
    result = run(four(Poor(), overrides={"devices.all.falls_back": [True, False] * 2}, rounds=2))
    assert last(result, "joined").tolist() == [True, False] * 2
