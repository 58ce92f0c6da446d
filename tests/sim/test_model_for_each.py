"""Markets in which each device has a model of its own."""

import numpy as np
import pandas as pd
import pytest
import torch
from fedmarket import analysis
from fedmarket.agents import Mechanism
from fedmarket.agents.beliefs.own_model_fit import OwnModelEvidence, fitted, unfitted
from fedmarket.agents.beliefs.own_models import FEATURES
from fedmarket.agents.devices.mode_table import TrainingVariant
from fedmarket.federated import Algorithm
from fedmarket.sim import Market, ScenarioError, audit, load_scenario, run, trained_model
from fedmarket.sim.engine.components.warm_start import WarmStarting
from markets import (
    EVERYTHING,
    NO_EXPLOITS,
    SQRT,
    assert_plays_soundly,
    brute_force,
    by_round,
    delta_forgers,
    game_of,
    last,
    stepped,
    trained,
)
from scipy.special import expit

SPARSE = {"training.algorithm": "sparse_rewards"}
FINETUNE, DITTO = {"training.personalise": "finetune"}, {"training.personalise": "ditto"}
SKEWED = {"devices.all.tests_on": "own", "training.partition": "shards"}
CONTINUES = {"training.continues": True, "training.plateau_rounds": 8}
GIVING = {"devices.all.strategy": EVERYTHING}
WAYS = pytest.mark.parametrize("way", [SPARSE, FINETUNE, DITTO, SPARSE | DITTO], ids=str)


def market(changes, **keys):
    usual = {"devices.all.cost": 0.002, "training.calibration_federations": 6}
    usual |= {"devices.all.falls_back": False}
    return trained(usual | changes, **{"mechanism": "equal_share", "rounds": 2} | keys)


def recalls(played, network):
    samples = played.core.state.source.trainer.samples
    with torch.no_grad():
        is_right = network(samples.x_test).argmax(dim=1).numpy() == samples.y_test
    return np.bincount(samples.y_test, is_right) / np.bincount(samples.y_test), is_right.mean()


def on_its_test(played, network, device):
    trainer, (recall, accuracy) = played.core.state.source.trainer, recalls(played, network)
    if not played.core.state.population["tests_on"][device]:
        return accuracy
    return recall[trainer.samples.y_train[trainer.shares[device]]].mean()


@WAYS
@pytest.mark.parametrize("more", [{}, SKEWED, CONTINUES], ids=["plain", "skewed", "continues"])
def test_each_devices_network_has_its_logged_accuracy(way, more, tmp_path):
    sizes = [{"name": "fixed", "contribution": each} for each in (100, 3, 40, 0, 12, 100)]
    played = Market(market(way | more | {"devices.all.strategy": sizes}, curve=SQRT))
    result = run(played, tmp_path)
    found = [on_its_test(played, trained_model(tmp_path, each), each) for each in range(6)]
    assert last(result, "model_accuracy") == pytest.approx(found, abs=0.007)  # a test's ceiling
    assert len(set(found)) > 3
    assert recalls(played, trained_model(tmp_path))[1] == result.rounds["accuracy"].iloc[-1]


def test_a_rule_gets_the_accuracy_of_the_devices_own_model():
    class ByAccuracy(Mechanism):
        def rule(self, terms, own, contribution, totals, accuracy):
            return accuracy, accuracy + 10 * totals["accuracy"]

    result = run(market(FINETUNE | GIVING, mechanism=ByAccuracy()))
    expected = last(result, "model_accuracy") + 10 * result.rounds["accuracy"].iloc[-1]
    assert last(result, "payment") == pytest.approx(expected)
    assert np.ptp(expected) > 0.005


def test_personalising_changes_nothing_for_the_server_and_no_algorithm_a_device_alone():
    plain, *others = (
        run(market(GIVING | each))
        for each in ({}, FINETUNE, DITTO, SPARSE, {"training.algorithm": "krum"})
    )
    for each in others[:2]:
        assert each.rounds["accuracy"].tolist() == plain.rounds["accuracy"].tolist()
    for each in others:
        assert last(each, "utility_alone").tolist() == last(plain, "utility_alone").tolist()


def test_a_late_device_personalises_and_a_forger_has_the_shared_model():
    changes = {"devices.all.latency": [9, 0, 0, 0, 0, 0], "server.deadline": 5}
    changes |= {"devices.forger": delta_forgers(1), "training.partition": "shards"}
    result = run(market(FINETUNE | GIVING | changes))
    own, shared = last(result, "model_accuracy"), result.rounds["accuracy"].iloc[-1]
    assert (last(result, "uploads")[0], own[-1]) == (0, shared)
    assert own[0] != shared
    assert (
        last(result, "expected_model_accuracy")[-1] == result.rounds["expected_accuracy"].iloc[-1]
    )


@pytest.mark.parametrize("way", [{}, FINETUNE], ids=str)
def test_delivery_keeps_promises_on_each_devices_own_test(way):
    class Rationed(Mechanism):
        deliver: bool = True

        def rule(self, terms, own, contribution, totals, accuracy):
            return accuracy * (0.5 + 0.1 * own.row), 0.0

    played = Market(market(way | SKEWED | GIVING, mechanism=Rationed(), curve=SQRT))
    result = run(played)
    found = [on_its_test(played, trained_model(played, each), each) for each in range(6)]
    whole, owed = last(result, "model_accuracy"), last(result, "entitled_accuracy")
    assert last(result, "delivered_accuracy") == pytest.approx(np.minimum(found, whole))
    assert np.abs(found - owed).mean() < 0.4 * (whole - owed).mean()


@WAYS
def test_best_responses_equal_brute_force(way):
    game = game_of(market(way | SKEWED))
    others = game.others(np.array([50.0, 0, 20, -1, 100, 7]))
    best = np.maximum(brute_force(game, others).max(axis=0), game.truth.utility_alone)
    assert game.best_response(others)[1] == pytest.approx(best)


def test_devices_foresee_that_giving_nothing_earns_no_model_and_little_nearly_all():
    changes = {"training.communication_rounds": 20, "training.calibration_federations": 24}
    for given, low, high in (0, 0, 0.2), (10, 0.85, 1):
        one = {"device.0.strategy": {"name": "fixed", "contribution": given}}
        result = run(market(SPARSE | GIVING | changes | one, rounds=1))
        assert low < last(result, "expected_model_accuracy")[0] < high
        assert low < last(result, "model_accuracy")[0] < high


def test_devices_foresee_which_forgery_earns_a_model():
    changes = {"devices.p": delta_forgers(1) | {"strategy": "faker"}, "devices.f": delta_forgers(1)}
    result = run(
        market(SPARSE | GIVING | changes | {"training.communication_rounds": 20}, rounds=1)
    )
    expected, measured = last(result, "expected_model_accuracy"), last(result, "model_accuracy")
    assert measured[-2] < measured[-1] - 0.02
    assert np.abs(expected - measured).max() < 0.5 * (measured[-1] - measured[-2])


@pytest.mark.parametrize("way", [FINETUNE, DITTO], ids=str)
def test_the_belief_about_personal_models_beats_that_about_the_shared_one(way):
    result = run(market(way | SKEWED | GIVING | {"training.calibration_federations": 24}))
    shared = run(market(SKEWED | GIVING))
    naive = np.abs(last(shared, "expected_model_accuracy") - last(result, "model_accuracy")).mean()
    assert result.rounds["own_belief_error"].max() < min(0.05, naive / 3)


def test_the_fit_recovers_known_terms():
    random, count = np.random.default_rng(0), 4000
    theta, of_devices = random.normal(0, 0.3, FEATURES), np.array([0.4, -0.4, 0.2, -0.2])
    features, device = random.normal(size=(count, FEATURES)), random.integers(4, size=count)
    shared, forges = random.normal(size=count), random.random(count) < 0.2
    shift = np.where(forges, -1.5, features @ theta + of_devices[device])
    seen = OwnModelEvidence(
        round=0 * device,
        device=device,
        variant=np.where(forges, "forged", TrainingVariant().key),
        is_honest=~forges,
        shared=shared,
        features=features,
        accuracy=expit(shared + shift),
    )
    known = dict.fromkeys(
        ("hands_out", "personalises", "untrained", "ceiling", "usual_size", "least")
    )
    found = fitted(unfitted(**known), seen)
    assert found.theta == pytest.approx(theta, abs=0.01)
    assert found.of_devices == pytest.approx(of_devices, abs=0.01)
    assert found.of_variants == pytest.approx([-1.5], abs=0.01)


def test_an_audit_by_training_finds_the_regret_of_devices_that_ignore_their_own_models():
    nothing = {"device.0.strategy": {"name": "fixed", "contribution": 0}}
    gains = []
    for way in SPARSE, {}:
        result = run(market(way | GIVING | nothing, rounds=1))
        found = audit(result, train=True, replicates=6, **NO_EXPLOITS).measured_gains
        gains.append(found[0])
    assert gains[0]["low"] > 0.5 and gains[0]["deviation"] > 0
    assert gains[1]["gain"] < 0.05


class Counting(Algorithm):
    def first_memory(self, size):
        return {"uploads": 0}

    def hand_out(self, exchange, step):
        exchange.memory["uploads"] += 1
        return exchange.updates


def test_a_model_that_continues_forgets_leavers_and_those_who_come_back_as_newcomers():
    steps = [{"contribution": 9}, {"contribution": 9, "newcomer": True}]
    changes = {
        "training.algorithm": Counting(),
        "device.1.strategy": {"name": "script", "actions": steps},
    }
    events = [{"round": 2, "devices": {"all": {"count": 3}}}]
    played = stepped(market(CONTINUES | GIVING | changes, events=events, curve=SQRT), 2)
    kept = played.core.state.component(WarmStarting).model["of_devices"]
    assert kept["handed"]["device"].tolist() == [0, 1, 2]
    assert kept["memory of uploads"]["rows"].tolist() == [10, 5, 10]


@pytest.mark.parametrize("way", [SPARSE, DITTO], ids=str)
def test_own_models_improve_from_round_to_round_where_training_continues(way):
    changes = {"training.communication_rounds": 1, "training.local_steps": 1}
    result = run(market(way | CONTINUES | GIVING | changes, rounds=8, curve=SQRT))
    own = by_round(result, "model_accuracy")
    assert (own[-1] > own[0] + 0.2).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        SPARSE | CONTINUES | {"devices.f": delta_forgers(2), "server.cohort": 4},
        DITTO | SKEWED | {"turnover.rate": 0.3, "devices.all.capacity": 40},
        FINETUNE | SKEWED | {"mechanism": {"name": "realfm", "deliver": True}},
        SPARSE | {"devices.all.names": [2, 1, 1, 1, 1, 1], "valuation": "agreement"},
    ],
    ids=["sparse", "ditto", "delivered", "names"],
)
def test_they_resume_and_are_audited(changes):
    assert_plays_soundly(market(changes, rounds=4), is_thorough=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (SPARSE, "training.algorithm: a model of 2,250,010 numbers for each of 120 devices"),
        (DITTO, "training.personalise: a model .* use at most 111 devices"),
        ({"training.algorithm": "median"}, "an update of"),
        ({"training.algorithm": "krum", "devices.all.count": 2001}, "up to 2,000 devices"),
        ({"training.personalise": "dito"}, "ditto"),
    ],
)
def test_too_much_is_refused_before_round_1_even_if_an_event_brings_it(changes, message):
    large = {"training.model": {"name": "mlp", "hidden": [30_000]}, "devices.all.capacity": 2}
    events = [{"round": 2, "devices": {"all": {"count": 120}}}]
    with pytest.raises(ScenarioError, match=message):
        Market(market(large | changes, events=events))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (SPARSE | {"curve": SQRT}, "do not foresee how their own models differ"),
        ({"training.algorithm": {"name": "trimmed_mean", "trim": 0.1}}, "trim cuts nothing"),
        ({"training.algorithm": {"name": "krum", "keep": 6}}, "keep leaves nothing out"),
        ({"training.algorithm": {"name": "krum", "faulty": 2}}, "faulty is lowered to 1"),
        ({"training.personalise": {"name": "ditto", "pull": 11}}, "overshoot"),
        (
            {"training.algorithm": "median", "server.unbiased_weights": True, "server.cohort": 2},
            "median weighs the updates in its own way",
        ),
        (
            {"training.personalise": {"name": "ditto", "pull": 1e9}, "curve": SQRT} | GIVING,
            "a device's own model diverged",
        ),
    ],
)
def test_warnings(changes, message):
    assert any(message in each for each in run(market(changes, rounds=1)).manifest["warnings"])


def test_fairness_by_hand():
    result = run(market(DITTO | GIVING | {"devices.all.capacity": [5, 10, 20, 40, 80, 160]}))
    alone, got = (last(result, each) for each in ("accuracy_alone", "model_accuracy"))
    spent = 0.002 * last(result, "local_optimum")
    assert alone == pytest.approx(last(result, "utility_alone") + spent)
    expected = [2, 6, 6, np.corrcoef(alone, got)[0, 1], (got > alone).mean()]
    expected += [(got - alone).mean(), (got - alone).std()]
    assert analysis.fairness(result).iloc[-1].tolist() == pytest.approx(expected)


def test_fairness_counts_members_once_and_no_model_as_no_gain():
    class Odd(Mechanism):
        def rule(self, terms, own, contribution, totals, accuracy):
            return accuracy * (own.device != 1), 0.0

    changes = {"devices.all.names": [3, 1, 1, 1, 1, 1], "devices.all.capacity": 30}
    row = analysis.fairness(run(market(GIVING | changes, mechanism=Odd()))).iloc[-1]
    assert row[["joined", "received", "beats_alone_share"]].tolist() == [6, 5, 5 / 6]
    assert pd.isna(row["correlation"])
    with pytest.raises(analysis.FolderError, match=r"needs a run with \[training\]"):
        analysis.fairness(run(load_scenario("three_devices")))


def test_a_token_upload_that_harms_a_median_does_not_scare_its_device_off_for_good():
    result = run(
        load_scenario("robust_averages", {"rounds": 2, "training.communication_rounds": 8})
    )
    honest = by_round(result)[:, :5]
    assert by_round(result, "value")[0, honest[0].argmin()] < 0 < honest[0].min() < 5
    assert honest[1].tolist() == [100] * 5


def test_a_device_that_falls_back_keeps_the_better_of_the_shared_model_and_its_personal_one():
    sizes = [{"name": "fixed", "contribution": each} for each in (0, 1, 5, 20, 100, 100)]
    changes = DITTO | SKEWED | {"devices.all.strategy": sizes}
    forced = last(run(market(changes)), "model_accuracy")
    shared = last(run(market(changes | {"training.personalise": "none"})), "model_accuracy")
    result = run(played := Market(market(changes | {"devices.all.falls_back": True})))
    assert (forced > shared).any() and (forced < shared).any()
    assert last(result, "model_accuracy").tolist() == np.maximum(forced, shared).tolist()
    found = [on_its_test(played, trained_model(played, each), each) for each in range(6)]
    assert found == pytest.approx(np.maximum(forced, shared), abs=0.01)


@pytest.mark.parametrize("algorithm", ["median", "trimmed_mean"])
def test_devices_foresee_that_token_uploads_harm_a_robust_average(algorithm):
    sizes = [{"name": "fixed", "contribution": each} for each in (1, 17, 2, 1, 88, 1)]
    changes = {"training.communication_rounds": 20, "training.calibration_federations": 48}
    changes |= {"devices.all.strategy": sizes}
    mean, robust = (
        run(market(changes | {"training.algorithm": each}, rounds=1)).rounds.iloc[0]
        for each in ("fedavg", algorithm)
    )
    for column in "accuracy", "expected_accuracy":
        assert robust[column] < mean[column] - 0.05


class Slow(Algorithm):
    pull: float = 5

    def coefficients(self, shares, travel):
        return 0.1 * shares


def test_no_hook_handicaps_training_alone():
    plain, slow = (
        run(market(GIVING | it, rounds=1)) for it in ({}, {"training.algorithm": Slow()})
    )
    assert last(slow, "accuracy_alone").tolist() == last(plain, "accuracy_alone").tolist()
    assert slow.rounds["accuracy"].item() < plain.rounds["accuracy"].item() - 0.1


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"pull": lambda self: 1}, "Mine.pull must be a number"),
        ({"coefficients": lambda self, shares, travel: shares[1:]}, "for each of the shares"),
        ({"coefficients": lambda self, shares, travel: shares * np.nan}, "a finite number"),
    ],
)
def test_a_broken_pull_or_coefficient_gets_a_message(hooks, message):
    with pytest.raises(ScenarioError, match=message):
        run(market({"training.algorithm": type("Mine", (Algorithm,), hooks)()}))


def test_fairness_is_refused_where_training_continues():
    with pytest.raises(analysis.FolderError, match="trains anew"):
        analysis.fairness(run(market(CONTINUES | {"curve": SQRT})))
