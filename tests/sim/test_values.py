"""Markets that measure what each upload is worth, with real training."""

import numpy as np
import pytest
from fedmarket.agents import MarketError, Mechanism
from fedmarket.federated import Valuation
from fedmarket.sim import Market, ScenarioError, audit, load_scenario, run
from markets import (
    EVERYTHING,
    SQRT,
    assert_same_tables,
    assert_sound,
    by_round,
    delta_forgers,
    four,
    last,
    stepped,
    stop_after,
    trained,
)
from scipy.stats import spearmanr

DIGITS = {"dataset": "digits"}
MNIST = {"dataset": "mnist", "validation_size": 500, "communication_rounds": 10}
BY_VALUE = {"name": "pay_by_value", "pot": 3}


def values(training, valuation="shapley", **group):
    group = {"cost": 1e-4, "strategy": EVERYTHING} | group
    scenario = four("equal_share", devices={"all": group}, training=training, rounds=1)
    return last(run(load_scenario(scenario, {"valuation": valuation})), "value")


def assert_values_tell_quality(training, samples):
    quality = np.linspace(1, 0.1, 8).tolist()
    for valuation in ("shapley", "leave_one_out", "cosine"):
        graded = values(training, valuation, count=8, capacity=samples, quality=quality)
        assert spearmanr(graded, quality).statistic >= 0.9
    equal = values(training, count=6, capacity=samples)
    assert equal.std(ddof=1) / equal.mean() < 0.25


def test_values_tell_quality_on_digits():
    assert_values_tell_quality(DIGITS, 150)


def test_values_tell_quality_on_mnist(mnist):
    assert_values_tell_quality(MNIST, 500)


def small(preset, **changes):
    """A preset with a third of its training."""
    quick = {"training.communication_rounds": 6, "training.calibration_federations": 12}
    return load_scenario(preset, quick | changes)


@pytest.mark.parametrize("beliefs", ["pooled", "by_class"])
def test_pay_by_value_keeps_random_labels_out(beliefs):
    scenario = load_scenario("pay_by_value") if beliefs == "pooled" else small("pay_by_value")
    result = run(load_scenario(scenario, {"rounds": 12, "training.beliefs": beliefs}))
    given = by_round(result)
    assert given[2:, :4].min() >= 40
    assert given[2:, 4:].sum() < 0.02 * given[2:].sum()
    assert result.rounds["payments"].tolist() == pytest.approx([6] * 12)
    expected, measured = (last(result, each)[:4] for each in ("expected_value", "value"))
    assert expected == pytest.approx(measured, rel=0.25)


def test_a_shared_pot_does_not():
    given = last(run(small("pay_by_value", mechanism={"name": "shared_pot", "pot": 6}, rounds=8)))
    assert given[4:] == pytest.approx(given[:4], abs=3)
    assert given.min() > 50


def test_training_confirms_that_random_labels_gain_nothing_by_giving():
    changes = {"rounds": 4, "devices.clean.count": 3, "devices.random.count": 1}
    result = run(small("pay_by_value", **changes))
    gains = audit(result, train=True, replicates=4).measured_gains
    assert last(result).tolist() == [100, 100, 100, 0]
    assert gains[3]["gain"] <= 0
    assert max(each["gain"] for each in gains[:3]) < 0


class Shares(Valuation):
    """Values by the weight alone, but can wrong the first device."""

    unlucky: bool = False

    def value(self, uploads, validate, random):
        return uploads.share * (1 - self.unlucky * (np.arange(len(uploads.share)) == 0))


@pytest.mark.parametrize("unlucky_round", [2, 6])
def test_a_clean_device_recovers_from_one_unlucky_round(unlucky_round, monkeypatch):
    changes = {"devices.all.cost": 0.006, "devices.all.payoff": "none", "rounds": 30}
    market = Market(trained(changes, mechanism=BY_VALUE, valuation=Shares(), curve=SQRT))
    for _ in range(unlucky_round - 1):
        market.step()
    with monkeypatch.context() as patch:
        usual = Shares.value
        patch.setattr(Shares, "value", lambda _, *rest: usual(Shares(unlucky=True), *rest))
        market.step()
    result = run(market)
    given = by_round(result)
    assert by_round(result, "value")[unlucky_round - 1, 0] == 0 < given[unlucky_round - 1, 0]
    assert given[unlucky_round + 1, 0] < 0.8 * given[unlucky_round + 1, 1:].mean()
    assert given[-1, 0] > 0.9 * given[-1, 1:].mean()


def test_poor_devices_stop_winning_and_accuracy_beats_the_plain_auctions():
    def played(name, seed):
        changes = {"mechanism": {"name": name, "budget": 5}, "events": [], "rounds": 7}
        return run(small("whitewashing", seed=seed, curve=SQRT, **changes))

    for seed in range(3):
        remembering, plain = played("reputation_auction", seed), played("auction", seed)
        wins = by_round(remembering, "joined")
        assert wins[0, 8:].all()
        assert not wins[4:, 8:].any()
        assert remembering.result()["accuracy"] > plain.result()["accuracy"]
        assert remembering.rounds["payments"].max() <= 5


def test_losers_are_never_measured_and_a_cheat_comes_back_clean():
    changes = {"events.0.round": 6, "events.1.round": 7, "rounds": 7, "curve": SQRT}
    agents = run(small("whitewashing", **changes)).agents
    losers = agents[~agents.groupby("device")["joined"].transform("any")]
    assert set(losers["reputation"]) == {0.5}
    cheats = agents[agents["group"] == "cheats"].groupby("round")[["reputation", "joined"]].mean()
    assert cheats.loc[5, "reputation"] < 0.3
    assert cheats.loc[[5, 7], "joined"].tolist() == [0, 1]
    assert cheats.loc[7, "reputation"] == 0.5


def test_the_flagged_are_left_out_of_the_pot():
    faker = delta_forgers(1)
    scenario = trained({"devices.faker": faker}, mechanism=BY_VALUE, rounds=1, detector="novelty")
    result = run(scenario)
    value, paid = last(result, "value"), last(result, "payment")
    assert value[-1] > 0 == paid[-1]
    positive = np.maximum(value[:-1], 0)
    assert paid[:-1] == pytest.approx(3 * positive / positive.sum())


def test_values_go_through_events_turnover_imitation_and_a_resume(tmp_path):
    events = [
        {"round": 2, "valuation": "cosine"},
        {"round": 3, "mechanism": BY_VALUE},
        {"round": 5, "valuation": "none", "mechanism": {"name": "reputation_auction", "budget": 2}},
    ]
    strategies = ["fictitious_play", "logit", "bandit", "misreporter", "faker", "best_response"]
    changes = {"devices.all.strategy": strategies, "turnover.rate": 0.2, "imitation.rate": 0.5}
    scenario = trained(changes, events=events, rounds=7)
    whole = run(scenario)
    assert_sound(whole)
    assert whole.agents.groupby("round")["value"].count().tolist() == [0, *[6] * 6]
    for stop in (3, 5):
        stop_after(scenario, tmp_path / str(stop), stop)
        assert_same_tables(run(scenario, tmp_path / str(stop), resume=True), whole)
    assert audit(tmp_path / "5").to_json() == audit(whole).to_json()


class PerValue(Mechanism):
    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 5 * own.value


def test_a_rule_that_pays_for_value_is_foreseen_at_the_right_scale_from_round_1():
    result = run(trained(mechanism=PerValue(), valuation="cosine", rounds=1))
    assert last(result, "payment") == pytest.approx(5 * last(result, "value"))
    assert last(result, "expected_value").sum() == pytest.approx(
        last(result, "value").sum(), rel=0.3
    )


def test_what_cannot_be_valued_is_refused():
    with pytest.raises(MarketError, match="valuation or the mechanism sets needs_values"):
        run(trained(mechanism=PerValue()))
    with pytest.raises(ScenarioError, match="shapley takes up to 200 devices"):
        trained({"devices.all.count": 201}, mechanism=BY_VALUE)
    with pytest.raises(ScenarioError, match="validation_size"):
        run(trained({"training.validation_size": 0}, valuation="shapley"))
    with pytest.raises(ScenarioError, match=r"valuation: needs \[training\]"):
        load_scenario("contract", {"valuation": "shapley"})


def test_an_agent_reads_its_value_and_the_name_is_free_without_a_valuation():
    market = stepped(four({"name": "reputation_auction", "budget": 40}), 2)
    device = next(each for each in market.agents if each is not market.server)
    assert (device.value, device.reputation) == pytest.approx(
        (market.history[-1]["accuracy"] / 2, 0.65)
    )
    with pytest.raises(AttributeError, match="outcome"):
        device.reputation = 1
    market = stepped(four(), 1)
    device = next(each for each in market.agents if each is not market.server)
    device.value = 3
    assert device.value == 3


def test_each_mode_has_its_own_record_of_values(tmp_path):
    modes = {"honest": {}, "plain": {"forgery": "plain"}, "delta": {"forgery": "delta"}}
    changes = {"devices.all.modes": modes, "devices.all.strategy": "bandit"}
    scenario = trained(changes, mechanism=BY_VALUE, rounds=20)
    whole = run(scenario)
    means = whole.agents.query("claimed > 0").groupby("mode")[["expected_value", "value"]].mean()
    assert means.loc["plain"].tolist() == pytest.approx([0, 0], abs=1e-9)
    assert means.loc["delta", "expected_value"] == pytest.approx(means.loc["delta", "value"], 0.5)
    stop_after(scenario, tmp_path, 5)
    assert_same_tables(run(scenario, tmp_path, resume=True), whole)
