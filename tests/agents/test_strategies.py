"""One set of tests over all strategies and mechanisms, then each strategy's own promise."""

import numpy as np
import pytest
from fedmarket.agents.mechanisms import MECHANISMS
from fedmarket.agents.strategies import STRATEGIES
from fedmarket.sim import ScenarioError, run
from markets import (
    assert_same_tables,
    assert_sound,
    brute_force,
    by_round,
    four,
    game_of,
    last,
    stop_after,
)

BUDGETS = {
    "auction": {"budget": 0.15},
    "reputation_auction": {"budget": 0.15},
    "shared_pot": {"pot": 0.1},
    "pay_by_value": {"pot": 0.1},
    "uniform": {"budget": 0.01},
    "posted_price": {"price": 5e-5},
}
MENUS = ("contract", "uniform", "auction", "reputation_auction")
SENSELESS = {(s, m) for s in ("fixed", "reciprocator", "grim_trigger") for m in MENUS} | {
    ("faker", "contract"),
    ("faker", "uniform"),
}


STEPS = [{"contribution": 200, "rounds": 2}, {"reports": {"cost": 2}}, {"contribution": "stay_out"}]
PARAMETERS = {"script": {"actions": STEPS, "repeat": True}, "planner": {"horizon": 2}}


def mixed(strategy, mechanism, **keys):
    strategy = {"name": strategy} | PARAMETERS.get(strategy, {})
    changes = {
        "devices.all.strategy": [strategy, strategy, "best_response", "best_response"],
        "devices.all.capacity": [600, 300, 600, 600],
        "devices.all.payoff": "none" if MECHANISMS[mechanism].buys == "updates" else "linear",
    }
    return four(
        {"name": mechanism} | BUDGETS.get(mechanism, {}), "linear", changes, **{"rounds": 4} | keys
    )


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_pair_plays_soundly_or_is_refused_with_a_reason(strategy, mechanism):
    if (strategy, mechanism) in SENSELESS:
        with pytest.raises(ScenarioError, match=f"{strategy} makes no sense under {mechanism}: .+"):
            mixed(strategy, mechanism)
    else:
        for order in ("random", "simultaneous"):
            assert_sound(
                run(mixed(strategy, mechanism, dynamics={"order": order, "revision_rate": 0.7}))
            )


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_resumes_exactly(strategy, tmp_path):
    scenario = mixed(strategy, "cost_sharing", rounds=16, dynamics={"revision_rate": 0.8})
    stop_after(scenario, tmp_path, 13)
    assert_same_tables(run(scenario, tmp_path, resume=True), run(scenario))


def solo(strategy, rounds, count=1, **keys):
    """Devices whose best contribution is 300, whatever the others do: (6e-3)·m − (1e-5)·m²."""
    group = {
        "count": count,
        "cost": 1e-5,
        "cost_exponent": 2,
        "payoff": "none",
        "capacity": 1000,
        "strategy": strategy,
    }
    mechanism = {"name": "posted_price", "price": 6e-3}
    return four(
        mechanism, devices={"all": group}, rounds=rounds, dynamics={"order": "simultaneous"}, **keys
    )


def test_logit_draws_by_its_weights_and_cools_to_the_best_response():
    drawn = last(run(solo({"name": "logit", "temperature": 0.3, "points": 11}, 1, count=20_000)))
    grid = np.arange(0, 1001, 100)
    weights = np.exp((6e-3 * grid - 1e-5 * grid**2) / 0.3)
    assert (drawn == grid[:, None]).mean(axis=1) == pytest.approx(weights / weights.sum(), abs=0.01)

    def distance(temperature):
        logit = {
            "devices.all.strategy": {"name": "logit", "temperature": temperature},
            "devices.all.capacity": 2000,
        }
        return np.abs(by_round(run(four(overrides=logit)))[10:] - [1072, 1015, 966, 849]).mean()

    assert distance(1) > distance(1e-7) > distance(1e-14) == 0


def test_fictitious_play_ends_the_cycle_of_simultaneous_best_responses():
    twins = {"all": {"count": 2, "cost": 1e-4, "strategy": "fictitious_play"}}
    result = run(four("equal_share", devices=twins, rounds=30, dynamics={"order": "simultaneous"}))
    assert by_round(result)[:3, 0].tolist() == [0, 464, 232]
    assert last(result) == pytest.approx([232, 232], abs=1)


def test_bandits_find_the_optimum():
    choices = by_round(run(solo("bandit", 200, count=30)))
    assert all(len(set(own)) == 11 for own in choices[:11].T)
    assert (choices[-50:] == 300).mean() > 0.95


def test_reciprocators_match_the_others_last_mean():
    changes = {"devices.all.strategy": {"name": "reciprocator", "share": 0.5}}
    choices = by_round(run(four("equal_share", "linear", changes, rounds=2)))
    assert choices[0, 0] == round((436 + 411 + 354) / 6)
    assert choices[1, 3] == round(choices[0, :3].mean() / 2)


def test_a_misreporter_lies_only_where_it_pays():
    changes = {"devices.all.strategy": ["misreporter"] + ["best_response"] * 3}
    result = run(four("realfm", "power", changes, rounds=12))
    assert last(result, "reported_cost")[0] == pytest.approx(5e-2)
    assert last(result, "utility")[0] == pytest.approx(247.8, abs=0.05)
    assert last(run(four("equal_share", "power", changes, rounds=2)), "reported_cost")[0] == 1e-2


def test_a_fakers_claim_is_rewarded_and_adds_nothing_to_a_curve():
    changes = {
        "devices.all.strategy": [{"name": "faker", "claim": 200_000}] + ["best_response"] * 3
    }
    result = run(four(overrides=changes))
    row = result.rounds.iloc[-1]
    assert (last(result, "claimed")[0], last(result)[0]) == (200_000, 0)
    assert row["accuracy"] == pytest.approx(0.95 - 2 / np.sqrt(last(result).sum()))
    assert row["expected_accuracy"] > row["accuracy"] == last(result, "utility")[0]
    assert last(result, "free_riding").tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    "mechanism", [{"name": "posted_price", "price": 9e-5}, "penalty", "cost_sharing"]
)
@pytest.mark.parametrize("payoff", ["linear", "power"])
def test_best_responses_to_the_rivals_are_global(mechanism, payoff):
    game = game_of(four(mechanism, payoff, {"devices.all.capacity": 20_000}))
    for choice in np.random.default_rng(0).choice([-1, 0, 30, 400, 6000], (10, 4)).astype(float):
        others = game.others(choice)
        best = np.maximum(brute_force(game, others).max(axis=0), game.truth.utility_alone)
        assert game.best_response(others)[1] == pytest.approx(best, rel=1e-12)


def test_logit_counts_staying_out_once_where_the_menu_lists_it():
    """When it is very hot, it takes the one offer as often as it stays out."""
    hot = {"count": 4000, "cost": 1, "payoff": "none"}
    hot["strategy"] = {"name": "logit", "temperature": 1e9}
    market = {"devices": {"all": hot}, "dynamics": {"order": "simultaneous"}, "rounds": 1}
    result = run(market | {"mechanism": {"name": "uniform", "budget": 1}})
    assert last(result, "joined").mean() == pytest.approx(0.5, abs=0.03)


def test_logit_tends_to_the_best_response_even_where_that_is_to_stay_out():
    def played(strategy):
        changes = {"joining_cost": [5, 0, 5, 0], "strategy": strategy, "capacity": 2000}
        return run(four("equal_share", overrides={"devices.all": changes})).agents

    cold, best = played({"name": "logit", "temperature": 1e-12}), played("best_response")
    assert cold[["joined", "claimed"]].equals(best[["joined", "claimed"]])
    assert cold["joined"].mean() == 0.5
