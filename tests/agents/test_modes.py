"""Choosing a mode with the amount, on a curve: against closed forms and brute force."""

import itertools

import numpy as np
import pytest
from fedmarket.agents import Choice, equilibrium
from fedmarket.agents.game.actions import Actions
from fedmarket.agents.solvers.planned_welfare import welfare_of
from fedmarket.sim import audit, load_scenario, run
from markets import SQRT, assert_sound, by_round, cheats, evaluated, game_of, last

MECHANISMS = [
    {"name": "equal_share"},
    {"name": "posted_price", "price": 0.004},
    {"name": "shared_pot", "pot": 0.4},
    {"name": "shared_pot", "pot": 0.4, "by": "rho"},
    {"name": "pay_by_value", "pot": 0.4},
    {"name": "cost_sharing"},
    {"name": "penalty"},
    {"name": "realfm", "profit_margin": 0.9, "payment": "paper"},
    {"name": "auction", "budget": 1.0},
]


def at_random(seed, mechanism, capacity=80, count=2, **keys):
    """Two groups, with four modes and with two, under a spot check."""
    draw = np.random.default_rng(seed).uniform

    def mode(**more):
        return {"rho": draw(0.1, 3), "fixed_cost": draw(0, 0.02), **more}

    def group(modes):
        traits = {"cost": draw(0.001, 0.005, count).tolist(), "privacy_cost": draw(0, 0.05)}
        return {"count": count, "capacity": capacity, "modes": modes, **traits}

    many = {
        "open": mode(),
        "private": mode(worth=draw(0.3, 1)),
        "sloppy": mode(care=draw(0.2, 0.9), cost_factor=draw(0.2, 0.9)),
        "forged": mode(forgery="plain"),
    }
    few = {"sloppy": mode(care=draw(), cost_factor=draw()), "open": mode()}
    document = {
        "rounds": 6,
        "devices": {"many": group(many), "few": group(few) | {"falls_back": seed % 2 == 0}},
        "mechanism": mechanism,
        "curve": SQRT,
        "detector": {"name": "spot_check", "chance": draw(0, 0.6), "fine": draw(0, 0.3)},
    }
    return load_scenario(document | keys)


def every_choice(game, others):
    """The utility of [modes, amounts from −1, devices]. What is not on offer is worth −∞."""
    amounts = np.arange(-1, game.truth.capacity.max() + 1)[:, None] + 0 * game.truth.capacity
    values = []
    for in_mode, has_it in game.each_mode():
        allowed = np.array([in_mode.options.nearest(each) for each in amounts]) == amounts
        values.append(np.where(allowed & has_it, in_mode.value(amounts, others), -np.inf))
    return np.array(values)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "mechanism", MECHANISMS, ids=lambda each: "-".join(map(str, each.values()))
)
def test_the_best_choice_and_the_regret_are_those_of_brute_force(mechanism, seed):
    scenario = at_random(seed, mechanism, rounds=1, dynamics={"order": "simultaneous"})
    result, game = run(scenario), game_of(scenario)
    assert_sound(result)
    names = [game.truth.modes.names(row) for row in range(4)]
    mode = [
        own.index(each) if each else 0
        for own, each in zip(names, last(result, "mode"), strict=True)
    ]
    amount = np.where(last(result, "joined"), last(result, "claimed"), -1).astype(int)
    others = game.in_modes(np.array(mode)).others(amount.astype(float))
    values, (best, value) = every_choice(game, others), game.best_choice(others)
    np.testing.assert_allclose(value, values.max(axis=(0, 1)), atol=1e-9)
    np.testing.assert_allclose(values[best.mode, best.amount.astype(int) + 1, range(4)], value)
    played = values[mode, amount + 1, range(4)]
    np.testing.assert_allclose(last(result, "regret"), value - played, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_utilities_are_those_of_the_formula_written_out(seed):
    scenario = at_random(2 * seed, {"name": "shared_pot", "pot": 0.4})
    game, group, check = game_of(scenario), scenario.devices["many"], scenario.detector
    others = game.in_modes(np.array([0, 3, 1, 1])).others(np.array([-1.0, 50, 30, 20]))
    curve, claims = scenario.curve.curve(), 50 + 50 * (1 - check.chance)
    for number, mode in enumerate(group.modes.values()):
        collected, caught = (0, check.chance) if mode.forgery else (40, 0)
        cost = group.cost[0] * collected * mode.cost_factor + mode.fixed_cost
        cost += group.privacy_cost * mode.rho * (collected > 0)
        spared = curve(50 + collected * (mode.worth or mode.care)) + 0.4 * 40 / (40 + claims)
        expected = (1 - caught) * spared - caught * check.fine - cost
        assert game.in_modes(number).value(np.full(4, 40.0), others)[0] == pytest.approx(expected)


@pytest.mark.parametrize("fine", [0, 0.5, 3])
@pytest.mark.parametrize(("beyond", "mode"), [(-1e-6, "forged"), (0, "honest"), (1e-6, "honest")])
def test_forging_pays_exactly_below_the_closed_form(fine, beyond, mode):
    result = run(cheats(1 / (2 + fine) + beyond, fine, rounds=1))
    assert set(last(result, "mode")) == {mode}
    assert set(last(result, "claimed")) == {100}
    assert set(last(result)) == {100 if mode == "honest" else 0}
    assert not last(result, "regret").any()


def test_forgers_are_caught_and_fined_as_often_as_announced():
    result = run(cheats(0.2, 1.5, {"devices.all.count": 2000}, dynamics={"order": "simultaneous"}))
    agents = result.agents
    assert agents["flagged"].mean() == pytest.approx(0.2, abs=0.02)
    assert (agents["payment"] == np.where(agents["flagged"], -1.5, 2)).all()
    np.testing.assert_allclose(agents["expected_utility"], 0.8 * 2 - 0.2 * 1.5)
    assert (agents["flag_chance"] == 0.2).all()
    assert (result.rounds["forged_share"] == 1).all()


def test_the_pot_by_privacy_budget_has_the_known_equilibrium():
    modes = {name: {"rho": rho / 11} for name, rho in (("a", 28), ("b", 12), ("c", 4))}
    group = {"count": 4, "cost": 1e-12, "capacity": 50, "payoff": "none", "modes": modes}
    scenario = load_scenario(
        {
            "devices": {"all": group | {"privacy_cost": [1, 2, 2.5, 4]}},
            "mechanism": {"name": "shared_pot", "pot": 11, "by": "rho"},
            "curve": SQRT,
            "rounds": 8,
        }
    )
    rest = equilibrium(game_of(scenario), Choice(np.array([50, 50, 50, -1]), ["a", "b", "c", "a"]))
    assert (rest.amount.tolist(), rest.mode.tolist()) == ([50, 50, 50, -1], [0, 1, 2, 0])
    result = run(scenario)
    assert last(result, "mode").tolist() == ["a", "b", "c", ""]
    np.testing.assert_allclose(last(result, "payment"), [7, 3, 1, 0])
    np.testing.assert_allclose(last(result, "utility"), [49 / 11, 9 / 11, 1 / 11, 0], atol=1e-9)
    assert not last(result, "regret").any()


def test_a_tie_goes_to_the_earlier_mode_and_then_to_the_smaller_amount():
    changes = {"devices.all.modes": {"forged": "none", "same": {}}, "mechanism.price": 0.01}
    result = run(cheats(0, 0, changes))
    assert (set(last(result, "mode")), set(last(result, "claimed"))) == ({"honest"}, {0})


@pytest.mark.parametrize("seed", range(3))
def test_the_solver_rests_where_brute_force_finds_no_gain(seed):
    game = game_of(at_random(seed, {"name": "shared_pot", "pot": 0.4}))
    rest = equilibrium(game, Choice(0))
    values = every_choice(game, game.in_modes(rest.mode).others(rest.amount))
    at_rest = values[rest.mode, rest.amount.astype(int) + 1, range(4)]
    np.testing.assert_allclose(at_rest, values.max(axis=(0, 1)), atol=1e-12)


@pytest.mark.parametrize(
    ("mechanism", "term"), [(MECHANISMS[1], "price"), *((each, "pot") for each in MECHANISMS[2:4])]
)
def test_terms_tried_as_a_batch_agree_with_the_solver(mechanism, term):
    game, values = game_of(at_random(1, mechanism)), mechanism[term] * np.array([0, 0.3, 1, 4])
    fast, plain = evaluated(game, term, values, True), evaluated(game, term, values)
    np.testing.assert_allclose(fast.utility, plain.utility, rtol=1e-9)
    assert np.ptp(plain.utility) > 0


def test_a_server_that_looks_ahead_takes_devices_for_honest():
    keys = {"mechanism": "posted_price", "server": {"payoff": "linear", "payoff_scale": 50}}
    tempted = run(cheats(0.1, 0, **keys))
    honest = run(cheats(0.1, 0, {"devices.all.modes.forged": "none"}, **keys))
    np.testing.assert_allclose(tempted.rounds["price"], honest.rounds["price"])
    assert (set(last(tempted, "mode")), set(last(honest))) == ({"forged"}, {100})


def test_a_server_that_looks_ahead_counts_on_no_mode_that_nobody_has():
    keys = {"mechanism": "posted_price", "server": {"payoff": "linear", "payoff_scale": 100}}
    modes = {"honest": {"fixed_cost": 5}, "forged": {"rho": 1}}
    result = run(cheats(1, 0, {"devices.all.modes": modes}, rounds=1, **keys))
    assert result.rounds["price"][0] == pytest.approx(0.06, rel=1e-3)


@pytest.mark.parametrize("mode", [{"fixed_cost": 0.5}, {"rho": 0.5}, {"cost_factor": 5e5}], ids=str)
def test_the_best_price_covers_a_mode_that_costs_far_more_than_its_samples(mode):
    keys = {"mechanism": "posted_price", "server": {"payoff": "linear", "payoff_scale": 100}}
    group = {"cost": 1e-8, "modes": {"honest": mode, "forged": "none"}}
    group |= {"privacy_cost": 1} if "rho" in mode else {}
    result = run(cheats(1, 0, {"devices.all": group}, rounds=1, detector="none", **keys))
    assert result.rounds["price"][0] == pytest.approx(0.005, rel=1e-3)


def test_the_planner_may_use_a_mode_that_only_saves_a_fixed_cost():
    changes = {"devices.all.payoff": "linear", "devices.all.modes.honest.fixed_cost": 0.5}
    found = audit(run(cheats(0, 0, changes | {"devices.all.cost": 1e-3}, mechanism="equal_share")))
    assert found.best_welfare >= found.welfare - 1e-9 > 0


def test_fictitious_play_starts_again_when_flags_are_foreseen_once_more():
    group = {"count": 2, "payoff": "linear", "cost": 1e-3, "modes": "none"}
    events = [{"round": 3 + fine, "detector": {"fine": fine}} for fine in (0, 1)]
    changes = {"devices.all": group | {"strategy": ["fictitious_play", "faker"]}}
    result = run(cheats(0.1, 1, changes, mechanism="equal_share", events=events, rounds=6))
    assert (last(result)[0], last(result, "regret")[0]) == (100, 0)


def test_costs_are_shared_only_with_a_partner_that_is_not_flagged():
    game = game_of(cheats(0.25, 0, {"devices.all.count": 2}, mechanism="cost_sharing"))
    others = game.in_modes(["honest", "forged"]).others(np.array([100.0, 20]))
    paid = 0.75 * 0.5 * (1 - 0.2)
    assert game.value(np.full(2, 100.0), others)[0] == pytest.approx(paid - 1)


def test_a_device_that_takes_no_care_shirks():
    modes = {"forged": "none", "sloppy": {"care": 0, "cost_factor": 0}}
    assert run(cheats(0, 0, {"devices.all.modes": modes})).result()["free_rider_share"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_the_planner_finds_the_best_modes_and_amounts(seed):
    scenario = at_random(2 * seed, "equal_share", 40, 1, server={"payoff": "linear"})
    found, game = audit(run(scenario)), game_of(scenario)
    plans = np.array(list(itertools.product(range(41), repeat=2)), dtype=float)
    modes = itertools.product(range(4), range(2))
    best = {each: welfare_of(game.in_modes(np.array(each)), plans).max() for each in modes}
    assert found.best_welfare == pytest.approx(max(best.values()))
    assert found.best_welfare >= found.welfare
    assert found.best_modes.keys() == {device for device, m in found.best_plan.items() if m}


@pytest.mark.parametrize("chance", [0.05, 0.9])
@pytest.mark.parametrize(
    "strategy",
    [
        "fictitious_play",
        "misreporter",
        {"name": "logit", "temperature": 0.001},
        {"name": "bandit", "arms": 2},
    ],
    ids=str,
)
def test_every_strategy_that_maximises_or_learns_finds_the_better_mode(strategy, chance):
    changes = {"devices.all.strategy": strategy, "dynamics.order": "simultaneous"}
    rounds = 60 if "bandit" in str(strategy) else 2
    modes = by_round(run(cheats(chance, 0, changes, rounds=rounds)), "mode")[rounds // 2 :]
    assert (modes == ("forged" if chance < 0.5 else "honest")).mean() > 0.85


def test_logit_weighs_modes_by_their_utility():
    changes = {"devices.all.strategy": {"name": "logit", "temperature": 1, "points": 2}}
    changes |= {"devices.all.count": 8000, "dynamics.order": "simultaneous"}
    agents = run(cheats(0.25, 0, changes, rounds=1)).agents
    shares = agents.groupby(["mode", "claimed"]).size() / len(agents)
    weights = np.exp([0, 1.5, 0, 1])
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.02)


def test_whoever_stays_out_is_in_the_first_mode():
    assert Actions.of(np.array([-1.0, 0, 5]), 2).mode.tolist() == [0, 2, 2]
