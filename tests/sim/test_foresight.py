"""Devices know what their own data, a mode and a forgery are worth, and no default fools them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from fedmarket import analysis
from fedmarket.agents import Choice, Mechanism, Range, Strategy
from fedmarket.agents.devices.privacy import epsilon_of
from fedmarket.sim import Market, ScenarioError, load_scenario, run
from fedmarket.sim.environments.likeness import likeness, stand_ins
from fedmarket.sim.environments.trainer import Trainer
from markets import EVERYTHING, QUICK, SQRT, by_round, four, hospitals, last, patients, trained
from sklearn.datasets import make_classification

STUDY = Path(__file__).parents[2] / "docs/study/hospitals.toml"


@pytest.mark.parametrize("seed", range(3))
def test_a_device_takes_the_forgery_that_pays(seed):
    group = {"cost": 0.01, "capacity": 100, "payoff": "none"}
    modes = {"honest": {}, "plain": {"forgery": "plain"}, "delta": {"forgery": "delta"}}
    devices = {"honest": group | {"count": 3}, "tempted": group | {"count": 1, "modes": modes}}
    mechanism = {"name": "pay_by_value", "pot": 6}
    result = run(
        {"seed": seed, "rounds": 4, "devices": devices, "mechanism": mechanism, "training": {}}
    )
    assert by_round(result, "mode")[1:, 3].tolist() == ["delta"] * 3
    assert last(result, "utility")[3] == pytest.approx(1.48, abs=0.12)
    assert last(result, "expected_utility")[3] == pytest.approx(1.48, abs=0.12)


@pytest.mark.parametrize("seed", [0, 1, 5])
def test_each_owner_starts_from_its_own_value(seed):
    sizes = [900, 500, 300, 200, 100, 400]
    x, y = make_classification(sum(sizes), 12, n_informative=6, weights=[0.85], random_state=1)
    owner = np.repeat(list("ABCDEF"), sizes)
    y = np.where(owner == "F", np.random.default_rng(0).integers(2, size=len(y)), y)
    training = QUICK | {"dataset": {"x": x, "y": y, "owner": owner}, "metric": "balanced_accuracy"}
    training["loss"] = torch.nn.CrossEntropyLoss(weight=torch.tensor([1.0, 4.0]))
    devices = {"all": {"owners": "all", "cost": 0.001, "payoff_scale": 5}}
    market = {"rounds": 6, "devices": devices, "mechanism": {"name": "pay_by_value", "pot": 4}}
    result = run(market | {"training": training, "seed": seed})
    given = by_round(result) / last(result, "capacity")
    assert given[:, 0].min() > 0.8
    assert given[3:, 5].max() < 0.2


def test_a_device_whose_labels_are_mended_is_measured_again():
    mended = [{"round": 3, "devices": {"random": {"right_labels": 1}}}]
    result = run(load_scenario("pay_by_value", {"rounds": 4, "events": mended}))
    assert by_round(result)[:2, 4:].max() < 10 < 30 < by_round(result)[2:, 4:].mean()


@pytest.mark.parametrize("partition", ["iid", {"name": "dirichlet", "alpha": 0.5}])
def test_alone_is_what_a_devices_own_samples_give(partition):
    market = Market(trained({"training.partition": partition}, mechanism="equal_share"))
    misses, believed = [], []
    for number in range(6):
        opened = market.open_round()
        truth = opened.game.truth
        opened.choose({each: truth.local_optimum[each] * (each == number) for each in range(6)})
        opened.train()
        misses.append(opened.accuracy - truth.accuracy_alone[number])
        believed.append(truth.accuracy_alone[number])
        opened.abandon()
    assert np.abs(misses).mean() < 0.02 < np.std(believed)  # only the batches differ


@pytest.mark.parametrize("payoff", ["linear", "power"])
def test_a_stated_local_optimum_holds_on_a_devices_own_curve(payoff):
    group = {"count": 6, "local_optimum": 60, "capacity": 100, "payoff": payoff}
    result = run(trained(devices={"all": group}, rounds=1))
    assert last(result, "local_optimum").tolist() == [60] * 6
    with pytest.raises(ScenarioError, match="2 cannot be the local optimum"):
        run(trained(devices={"all": group | {"local_optimum": 2}}))


def test_an_event_can_move_a_stated_local_optimum():
    group = {"count": 4, "local_optimum": 12, "capacity": 60, "payoff": "power"}
    keys = {"events": [{"round": 2, "devices": {"all": {"local_optimum": 35}}}], "rounds": 2}
    result = run(trained({"training.communication_rounds": 4}, devices={"all": group}, **keys))
    assert by_round(result, "local_optimum").tolist() == [[12] * 4, [35] * 4]


def test_there_is_no_cliff_beyond_the_individual_curves():
    keys = {"devices.all": {"count": 17, "cost": 0.01, "capacity": 30}, "rounds": 1}
    keys |= {
        "training.partition": {"name": "dirichlet", "alpha": 0.2},
        "training.beliefs": "pooled",
    }
    each, nearly, few = (
        last(run(trained(keys | {"training.individual_curves": limit})), "utility_alone")
        for limit in (17, 16, 6)
    )
    assert (each == nearly).sum() == 16
    assert np.std(few) > 0.6 * np.std(each)


def test_a_device_borrows_from_one_with_a_like_mix_and_size():
    counts = np.array([[50, 0, 0], [17, 17, 16], [2, 2, 1], [0, 48, 1], [15, 18, 17], [1, 2, 2]])
    nearest = stand_ins(likeness(counts, np.zeros((6, 0))), np.zeros(6, dtype=bool), 3)
    assert (len(set(nearest)), nearest[:3].tolist()) == (3, nearest[3:].tolist())


def test_the_default_belief_follows_fakers_as_well_as_by_class():
    usual, by_class = (
        run(load_scenario("fakers", {"rounds": 25} | keys)).rounds["belief_error"].mean()
        for keys in ({}, {"training.beliefs": "by_class"})
    )
    assert usual <= by_class < 0.15


@pytest.mark.slow
@pytest.mark.parametrize("seed", [102, 108])
def test_the_worth_of_sloppy_work_stays_near_its_care(seed):
    keys = {"seed": seed, "detector": "none", "devices.hospitals.modes.forged": "none"}
    table = Market(load_scenario(STUDY, keys)).open_round().game.truth.modes.table
    assert table.worth[table.name == "sloppy"] == pytest.approx([0.5], abs=0.15)


def test_a_mode_that_was_overrated_is_refitted_in_play(monkeypatch):
    keys = {"devices.all.modes.sloppy": {"care": 0.3}, "devices.all.strategy": EVERYTHING}
    market = Market(trained(keys, rounds=12))
    paces = []
    while market.running:
        with market.open_round() as opened:
            table = opened.game.truth.modes.table
            paces.append(table.pace[table.name == "sloppy"][0])
            if opened.number == 1:  # from here on, its labels are worse than calibration found
                usual = Trainer.with_care
                monkeypatch.setattr(
                    Trainer,
                    "with_care",
                    lambda it, who, care, usual=usual: usual(it, who, care / 3),
                )
    assert paces[-1] < 0.8 * paces[0]


@pytest.mark.parametrize(
    "mode", [{"rho": 50, "clip": 0.1}, {"rho": 5, "clip": 0.5}, {"local_steps": 1}]
)
def test_a_slow_mode_is_not_overrated_where_training_continues(mode):
    keys = {"devices.all.modes.slow": mode, "devices.all.strategy": EVERYTHING}
    training = {"continues": True, "communication_rounds": 2, "plateau_rounds": 40}
    rounds = run(trained(keys, training=training, rounds=5)).rounds
    assert max(rounds["belief_error"][0], rounds["belief_error"].mean()) < 0.06


@pytest.mark.parametrize("mechanism", [{"name": "penalty", "alpha": 1}, "cost_sharing"])
def test_a_flag_never_waives_a_charge(mechanism):
    fakers = {"count": 1, "cost": 1e-4, "capacity": 9, "strategy": {"name": "faker", "claim": 1}}
    keys = {"devices.fakers": fakers, "devices.all.strategy": EVERYTHING, "rounds": 1}
    spared, unforeseen, foreseen = (
        last(run(four(mechanism, overrides=keys, detector={"name": "spot_check"} | it)), "payment")[
            4
        ]
        for it in ({"chance": 0}, {"chance": 1}, {"chance": 1, "foreseen": True})
    )
    assert unforeseen == pytest.approx(spared) == foreseen
    assert spared < 0


def test_delivered_models_keep_their_promises_on_balance():
    group = {"count": 4, "cost": [0.002, 0.004, 0.008, 0.016], "capacity": [200, 100, 25, 15]}
    keys = {"mechanism.deliver": True, "training.communication_rounds": 8}
    results = [run(trained(keys, devices={"all": group}, seed=seed)) for seed in range(24)]
    owed = [each.agents.query("entitled_accuracy > 0") for each in results]
    misses = [each.eval("delivered_accuracy - entitled_accuracy") for each in owed]
    means = np.array([each.mean() for each in misses])
    assert abs(means.mean()) < 2.5 * means.std() / np.sqrt(24) < 0.01
    said = f"{(misses[0] < -1e-9).sum()} broke the promise on the test set, by up to"
    assert f"{said} {-100 * misses[0].min():.1f} points" in " ".join(analysis.summary(results[0]))


def test_a_hook_is_known_by_its_name():
    class Guarded(Strategy):
        def choose(self, s):
            return 0

        def decide(self, s):
            return Choice(7, "second")

    class Picky(Mechanism):
        def rule(self, t, o, m, totals, a):
            return a, 0.0

        def select(self, t, r, c):
            return r.device < 3

        def first_memory(self):
            return {"seen": 0.0}

        def remember(self, m, o, what):
            return {"seen": m["seen"] + what.joined}

    keys = {"devices.all.strategy": Guarded(), "devices.all.modes": {"first": {}, "second": {}}}
    result = run(four(Picky(), overrides=keys, rounds=2))
    assert last(result, "mode").tolist() == ["second"] * 3 + [""]
    assert last(result, "seen").tolist() == [1, 1, 1, 0]


def test_a_helper_with_a_hooks_name_is_refused():
    class Helped(Mechanism):
        def rule(self, terms, own, contribution, totals, accuracy):
            return accuracy, self.weigh(contribution)

        def weigh(self, amount):
            return 0.001 * amount

    with pytest.raises(ScenarioError, match=r"Helped.weigh is a hook.*\(terms, own, samples\)"):
        four(Helped())


def test_an_outcome_sees_only_reports_until_settlement():
    seen = []

    class Curious(Mechanism):
        def rule(self, terms, own, contribution, totals, accuracy):
            return accuracy, 0.0

        def outcome(self, trained, alone):
            seen.append(round(float(alone[0]), 2))
            return trained

    group = {"count": 2, "cost": 0.001, "capacity": 500, "reported_cost_factor": 8}
    opened = Market(four(Curious(), devices={"all": group})).open_round()
    opened.choose()
    assert (set(seen), opened.game.truth.accuracy_alone[0]) == ({0.55}, pytest.approx(0.75))


@pytest.mark.parametrize(("high", "best"), [(1, 0.1715), (0.1, 0.1), (1e9, 0.1715)])
def test_updates_may_be_fractions(high, best):
    class ByUpdate(Mechanism):
        buys = "updates"

        def options(self, terms, own):
            return Range(0, high)

        def rule(self, terms, own, contribution, totals, accuracy):
            return 0.0, 3.43 * contribution

    group = {"count": 2, "cost": 10, "cost_exponent": 2, "payoff": "none"}
    result = run({"rounds": 2, "devices": {"all": group}, "mechanism": ByUpdate()})
    assert last(result).tolist() == pytest.approx([best] * 2, abs=1e-6)
    assert result.result()["max_regret"] == 0


PRIVATE = {"devices.all.modes.private.rho": 0.5, "turnover.rate": 0.2, "rounds": 20}


def test_an_owner_that_comes_back_has_spent_its_privacy():
    result = run(hospitals(patients(), PRIVATE))
    assert result.agents["device"].nunique() > 4
    assert last(result, "epsilon").tolist() == pytest.approx([28.4] * 4, abs=0.05)


def test_samples_that_are_dealt_again_have_spent_theirs():
    x, y = np.arange(55.0), np.arange(55) % 2
    keys = {"devices.all": {"count": 4, "cost": 0.01, "capacity": 10, "strategy": EVERYTHING}}
    keys |= {"training.dataset": (x, y), "curve": SQRT}
    result = run(load_scenario(trained(keys), PRIVATE))
    assert result.agents["device"].nunique() > 4
    np.testing.assert_allclose(last(result, "epsilon"), epsilon_of(np.full(4, 10.0)))
