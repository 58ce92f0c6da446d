"""Markets that buy local updates."""

import itertools

import numpy as np
import pytest
from fedmarket.agents.mechanisms import menus
from fedmarket.sim import Market, ScenarioError, load_scenario, run
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import last
from scipy.optimize import minimize

RATIO = 20 / 0.005


def market(types, mechanism="contract", **keys):
    groups = {
        f"type{number}": {"cost": cost, "quality": quality, "count": count, "payoff": "none"} | keys
        for number, (cost, quality, count) in enumerate(types)
    }
    return {
        "rounds": 1,
        "devices": groups,
        "mechanism": mechanism,
        "dynamics": {"order": "simultaneous"},
    }


@st.composite
def grids(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    full = np.array(list(itertools.product(random.uniform(0.5, 4, 3), random.uniform(1, 5, 3))))
    cost, quality = full[random.permutation(9)[: draw(st.integers(1, 7))]].T
    capacity = np.where(random.random(len(cost)) < 0.4, random.integers(1, 12, len(cost)), 1e6)
    return menus.Types(cost, quality, capacity, random.integers(1, 20, len(cost)).astype(float))


def cost_of(types, updates, payments, returns):
    effective = types.quality * types.count @ np.maximum(updates, 1e-300) ** returns
    return 20 / np.sqrt(effective) + 0.005 * types.count @ payments


def test_the_papers_numbers():
    result = run("contract")
    row, agents = result.rounds.iloc[-1], result.agents.query("round == 4")
    assert (row["model_error"], row["server_cost"]) == pytest.approx((0.046416, 1.39248), rel=1e-5)
    assert set(agents.query("joined")["group"]) == {"cost1_quality5"}
    assert agents.query("joined")[["contribution", "payment"]].to_numpy() == pytest.approx(
        0.92832, rel=1e-5
    )
    assert (row["participants"], row["free_rider_share"], row["max_regret"]) == (100, 0, 0)
    assert not result.rounds.isna().any().any()


def test_indifferent_devices_that_accept_are_paid_for_poor_updates():
    row = run(load_scenario("contract", {"mechanism.tie_break": "accept"})).result()
    assert row["participants"] == 500
    assert row["server_cost"] == pytest.approx(
        20 / np.sqrt(1500 * 0.92832) + 2.5 * 0.92832, rel=1e-5
    )


def test_the_rent_that_lemma_4_misses():
    types = [(1, 1, 100), (2, 5, 100), (2, 1, 100)]
    result = run(market(types))
    assert last(result, "payment")[::100] == pytest.approx([0.6934, 0.6934, 0], abs=1e-4)
    assert last(result)[::100] == pytest.approx([0.3467, 0.3467, 0], abs=1e-4)
    informed = run(market(types, {"name": "contract", "information": "complete"}))
    assert last(informed, "joined")[::100].tolist() == [False, True, False]
    assert informed.rounds["server_cost"][0] == pytest.approx(3 * (400 * 0.005 * 2 / 20) ** (1 / 3))


@pytest.mark.parametrize("screening", [True, False])
def test_the_solver_agrees_with_the_closed_form(screening):
    cost, quality = np.array(list(itertools.product(range(1, 6), range(5, 0, -1))), dtype=float).T
    types = menus.Types(cost, quality, np.full(25, 1e6), np.arange(25.0) + 30)
    assert menus.solve(types, RATIO, 1, screening) == pytest.approx(
        menus.closed_form(types, RATIO), rel=1e-9
    )


def slack(types, updates, payments, screening):
    """Each IR constraint's slack and, with screening, each IC constraint's."""
    gains = payments - types.cost[:, None] * updates
    tempted = (gains.diagonal()[:, None] - gains)[~np.eye(len(updates), dtype=bool)]
    return np.append(gains.diagonal(), tempted if screening else [])


def least_payments(types, updates, screening):
    """From the bare costs, raise each payment until its type envies no other."""
    payments = types.cost * updates
    for _ in range(len(updates) if screening else 0):
        best_gain = (payments - types.cost[:, None] * updates).max(axis=1)
        payments = types.cost * updates + best_gain
    return payments


def rival_updates(types, start, returns, screening):
    """Where SciPy's general solver ends, made exactly feasible. It may have stopped early."""
    count = len(start)
    found = minimize(
        lambda point: cost_of(types, point[:count], point[count:], returns),
        np.append(start, least_payments(types, start, screening)),
        method="SLSQP",
        bounds=[(1e-9, most) for most in types.capacity] + [(0, None)] * count,
        constraints={"type": "ineq", "fun": lambda x: slack(types, *np.split(x, 2), screening)},
        options={"ftol": 1e-12, "maxiter": 500},
    )
    updates = np.clip(np.nan_to_num(found.x[:count]), 0, types.capacity)
    if screening:  # no type may work more than a cheaper one
        cheaper = types.cost < types.cost[:, None]
        updates = np.minimum(updates, np.where(cheaper, updates, np.inf).min(axis=1))
    return updates


@settings(max_examples=settings().max_examples * 2 // 5)
@given(grids(), st.sampled_from([1, 1, 0.9, 0.5]), st.booleans())
def test_menus_are_feasible_and_no_general_solver_beats_them(types, returns, screening):
    updates = menus.solve(types, RATIO, returns, screening)
    payments = menus.payments(types, updates) if screening else types.cost * updates
    assert slack(types, updates, payments, screening).min() > -1e-10
    assert ((updates >= 0) & (updates <= types.capacity)).all()
    assert payments == pytest.approx(least_payments(types, updates, screening))

    # The program is convex, so a menu that is not the best can be improved from where it stands.
    for start in (np.full(len(updates), 0.5), updates):
        rival = rival_updates(types, start, returns, screening)
        rival_cost = cost_of(types, rival, least_payments(types, rival, screening), returns)
        assert cost_of(types, updates, payments, returns) <= rival_cost * (1 + 1e-7)


@pytest.mark.parametrize("screening", [True, False])
def test_the_general_solver_does_beat_a_menu_that_is_slightly_off(screening):
    types = menus.Types(*np.array([[1, 2, 3], [1, 4, 5], [1e6] * 3, [5, 9, 2]], dtype=float))
    off = 1.01 * menus.solve(types, RATIO, 0.9, screening)
    off_cost, rival_cost = (
        cost_of(types, updates, least_payments(types, updates, screening), 0.9)
        for updates in (off, rival_updates(types, off, 0.9, screening))
    )
    assert rival_cost < off_cost * (1 - 1e-6)


def test_devices_take_their_own_items_under_capacities_and_diminishing_returns():
    types = [(cost, quality, 3) for cost in (1, 2, 3) for quality in (1, 4)]
    game = Market(market(types, {"name": "contract", "returns": 0.7}, capacity=[4, 9, 30]))
    game.step()
    assert (
        game.core.latest.outcome.effort.collected.tolist()
        == game.core.latest.outcome.game.terms["assigned"].tolist()
    )
    assert game.core.latest.outcome.settlement.utility.min() > -1e-12


def test_uniform_spends_its_budget_evenly():
    result = run(market([(1, 5, 10), (3, 1, 10)], {"name": "uniform", "budget": 20}))
    assert set(last(result)) == {0.5}
    assert result.rounds["payments"][0] == pytest.approx(20)
    assert result.rounds["model_error"][0] == pytest.approx(30**-0.5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"devices.type0.payoff": "linear"}, 'set payoff = "none"'),
        ({"devices.type0.cost": 0}, "cost of 0"),
        ({"devices.type0.capacity": 0}, "nothing to buy"),
        ({"devices.type0.strategy": "fixed"}, "only offers set items"),
        ({"mechanism.returns": 1.5}, "mechanism.returns"),
        (
            {"mechanism": {"name": "uniform", "budget": 99}, "devices.type0.capacity": 1},
            "more than the capacity",
        ),
        (
            {
                "curve": {"form": "sqrt", "a_opt": 0.9, "k": 1},
                "events": [{"round": 1, "mechanism": "local"}],
            },
            "buys samples",
        ),
    ],
)
def test_impossible_settings_name_their_cause(changes, message):
    with pytest.raises(ScenarioError, match=message):
        Market(load_scenario(market([(1, 1, 3)]), changes))


def test_signed_updates_drive_training_and_adverse_selection_costs_money(monkeypatch):
    played = Market("adverse_selection")
    trainer, orders = played.core.state.source.trainer, []
    start = trainer.federation
    monkeypatch.setattr(
        trainer, "federation", lambda *given: orders.append(given[0]) or start(*given)
    )
    played.run_model()
    updates = (80 * 5 / 2) ** (2 / 3) / 20
    assert orders[0].steps == pytest.approx([updates] * 4)
    assert orders[0].steps_before(20)[0] == int(20 * updates)
    before, after = played.history[0], played.history[-1]
    assert after["payments"] == pytest.approx(5 * before["payments"])
    assert before["accuracy"] > 0.7


def test_an_empty_menu_is_refused_with_its_cause():
    group = {"count": 2, "cost": [0.3, 1], "capacity": [0, 5], "payoff": "none"}
    with pytest.raises(ScenarioError, match=r"device 0 has a capacity of 0.*menu is empty"):
        Market(load_scenario({"devices": {"all": group}, "mechanism": "contract"}))
