"""What-ifs that are played side by side, against the same played one at a time."""

import tracemalloc

import features
import numpy as np
import pytest
from fedmarket.agents import (
    BEST_RESPONSE,
    STAY_OUT,
    Action,
    MarketError,
    Mechanism,
    Menu,
    Range,
    Strategy,
)
from fedmarket.agents.game import stack
from fedmarket.agents.mechanisms import PostedPrice
from fedmarket.sim import load_scenario
from fedmarket.sim.engine import what_ifs as engine
from fedmarket.sim.engine.lifecycle import started
from fedmarket.sim.engine.steps import advance
from fedmarket.sim.engine.transition import begin, calibrate, play_round
from fedmarket.sim.engine.what_ifs import Plans, one_at_a_time, what_ifs

MARKET = {
    "rounds": 9,
    "devices": {
        "all": {
            "count": 5,
            "cost": {"distribution": "uniform", "low": 0.002, "high": 0.012},
            "capacity": [100, 60, 900, 100, 30],
        }
    },
    "mechanism": {"name": "shared_pot", "pot": 3},
    "server": {"payoff_scale": 30},
    "curve": {"form": "sqrt", "a_opt": 0.95, "k": 1},
}
MODES = {
    "devices.all.modes": {
        "honest": {},
        "sloppy": {"care": 0.5, "cost_factor": 0.4},
        "forged": {"forgery": "plain"},
    },
    "detector": {"name": "spot_check", "chance": 0.4, "fine": 0.5},
}
TIME = {
    "devices.all.speed": [100, 20, 300, 50, 80],
    "devices.all.availability": 0.7,
    "server": {"deadline": 1.5, "cohort": 2, "time_cost": 0.3},
}


class Trust(Mechanism):
    """Its one term is an array, which it indexes as the manual says."""

    elementwise_terms = True

    def first_memory(self):
        return {"trust": 0.2}

    def post(self, reports, context):
        return {"trust": context.memory["trust"]}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 0.02 * terms["trust"][own.row] * contribution

    def remember(self, memory, own, outcome):
        return {"trust": (memory["trust"] + outcome.contribution / own.capacity) / 2}


class MeanTrust(Trust):
    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 0.02 * np.mean(terms["trust"]) * contribution


class FirstTrust(Trust):
    elementwise_terms = True  # wrongly

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 0.02 * terms["trust"][0 * own.row] * contribution


class Wary(Trust):
    """It looks at what it is given, and uses its terms and totals as dictionaries."""

    needs_values = True

    def rule(self, terms, own, contribution, totals, accuracy):
        trust, totals = (terms | {})["trust"], totals.copy()
        rate = trust[own.row] if isinstance(trust, np.ndarray) else 0
        return accuracy, 0.02 * rate * contribution / np.maximum(totals["devices"], 1)


class Forgiving(Trust):
    def post(self, reports, context):
        try:
            return {"trust": context.memory["trust"] + context.history[-1]["regretful"]}
        except Exception:
            return {"trust": context.memory["trust"]}


class Closure(Trust):
    """Reads the memory only once its terms are in use."""

    def post(self, reports, context):
        return {"trust": lambda row: context.memory["trust"][row]}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 0.02 * terms["trust"](own.row) * contribution


class Largest(PostedPrice):
    """On arrays of prices, this would take the largest of all the markets'."""

    def post(self, reports, context):
        return {"price": 1e-4 * context.last_choices.clip(0).sum() ** 0.5, "floor": 1e-3}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, max(np.max(terms["price"]), terms["floor"]) * contribution


class Adaptive(Mechanism):
    columns = ("price",)
    elementwise_terms = True
    column: str = "total_contribution"

    def post(self, reports, context):
        last = context.history[-1] if context.history else {"price": 0.004}
        return {"price": last["price"] * (1 + 0.5 / (1 + last.get(self.column, 1)) ** 0.3)}

    def options(self, terms, own):
        return Range(0, 1e5 * terms["price"])

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, terms["price"] * contribution


class Picky(Mechanism):
    """Its deadline, its keys and whom it selects all go by the last round."""

    def post(self, reports, context):
        given = context.last_outcome.contribution
        return {"deadline": 1.0 + (given.sum() > 150), **({"bonus": 0.1} if given[0] else {})}

    def select(self, terms, reports, context):
        return context.last_outcome.contribution < 80

    def options(self, terms, own):
        return Menu([20, 50, 90, STAY_OUT])

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 0.01 * contribution + terms.get("bonus", 0)


class Half(Strategy):
    def choose(self, situation):
        return situation.game.context.last_choices[0].clip(0) / 2


def random_plans(state, runs=7, rounds=3, modes=1):
    """Two devices have wishes and lies, which each leaves out now and then."""
    random, devices = np.random.default_rng(0), state.population["device"]
    shape, is_planned = (runs, rounds, len(devices)), np.arange(len(devices)) < 2
    amount = random.choice([np.nan, BEST_RESPONSE, STAY_OUT, 0, 25, 60, 100], shape)
    lie = random.choice([np.nan, np.nan, 0.5, 2], shape)
    amount, mode = np.where(is_planned, amount, np.nan), random.integers(modes, size=shape)
    action = Action(amount, mode, {"cost": lie}, random.random(shape) < 0.2)
    return Plans(range(len(devices)), action, draws=3)


def opened(scenario, after=0):
    state = started(scenario)
    for _ in range(after):
        state = play_round(state)[0]
    return calibrate(begin(state))


def assert_twins(scenario, monkeypatch, stacks=True, modes=1, after=1):
    state = opened(scenario, after)
    plans, alone = random_plans(state, modes=modes), []
    plain = one_at_a_time(state, plans)
    monkeypatch.setattr(engine, "advance", lambda *given: alone.append(1) or advance(*given))
    fast = what_ifs(state, plans)
    assert stacks == (not alone)
    for name, values in (plain.rounds | plain.agents).items():
        found = (fast.rounds | fast.agents)[name]
        np.testing.assert_allclose(found, values, rtol=1e-9, atol=1e-12, err_msg=name)
    return plain


MECHANISMS = [
    "equal_share",
    "penalty",
    "cost_sharing",
    {"name": "realfm", "profit_margin": 0.9},
    {"name": "posted_price", "price": 0.006},
    {"name": "posted_price", "price": "learn", "start_price": 0.003},
    {"name": "shared_pot", "pot": 3},
    {"name": "pay_by_value", "pot": 3},
    {"name": "auction", "budget": 2},
    {"name": "reputation_auction", "budget": 2},
]


@pytest.mark.parametrize("more", [{}, MODES | TIME], ids=["plain", "modes and time"])
@pytest.mark.parametrize("mechanism", MECHANISMS, ids=str)
def test_built_in_mechanisms_stack(mechanism, more, monkeypatch):
    scenario = load_scenario(load_scenario(MARKET, {"mechanism": mechanism}), more)
    plain = assert_twins(scenario, monkeypatch, modes=3 if more else 1)
    assert len(np.unique(plain.agents["utility"].sum(axis=(1, 2)))) > 2


@pytest.mark.parametrize("order", ["random", "sequential", "simultaneous"])
@pytest.mark.parametrize("more", [{}, MODES], ids=["plain", "modes"])
def test_built_in_strategies_stack_in_every_order(order, more, monkeypatch):
    grim = {"name": "grim_trigger", "contribution": 25}
    kinds = ["bandit", "fictitious_play", "logit", "reciprocator", grim, "faker", "fixed"]
    changes = {"devices.all.count": 7, "devices.all.capacity": 100, "devices.all.strategy": kinds}
    changes |= more | {"dynamics": {"order": order, "revision_rate": 0.7}}
    assert_twins(load_scenario(MARKET, changes), monkeypatch, modes=3 if more else 1)


@pytest.mark.parametrize(
    ("mechanism", "stacks"),
    [
        *((each(), True) for each in (Trust, MeanTrust, FirstTrust, Largest, Adaptive, Picky)),
        (Adaptive(column="max_regret"), False),
        (Wary(), True),
        (Forgiving(), False),
        (Closure(), False),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_users_mechanism_cannot_misread_the_terms_of_a_stack(mechanism, stacks, monkeypatch):
    more = {"devices.all.speed": 60} if isinstance(mechanism, Picky) else {}
    assert_twins(load_scenario(MARKET, {"mechanism": mechanism, **more}), monkeypatch, stacks)


@pytest.mark.parametrize(
    "changes",
    [
        {"devices.all.strategy": Half()},
        {"mechanism": "local"},
        {"mechanism": {"name": "realfm", "profit_margin": 0.9, "rate_forecast": "last_round"}},
    ],
    ids=lambda each: next(iter(each)),
)
def test_what_does_not_stack_is_played_one_at_a_time(changes, monkeypatch):
    assert_twins(load_scenario(MARKET, changes), monkeypatch, stacks=False)


@pytest.mark.parametrize(
    "changes",
    [
        {"turnover": {"rate": 0.9}},
        {"imitation": {"rate": 1, "mutation": 1}},
        {"events": [{"round": 2, "mechanism": {"pot": 9}}]},
    ],
    ids=lambda each: next(iter(each)),
)
def test_nobody_foresees_a_change_to_the_market(changes):
    steady = load_scenario(MARKET, {"devices.all.strategy": ["fixed", *["best_response"] * 4]})
    plans = random_plans(opened(steady))
    usual, found = (what_ifs(opened(load_scenario(steady, it)), plans) for it in ({}, changes))
    assert (found.agents["utility"] == usual.agents["utility"]).all()


@pytest.mark.parametrize(
    "changes",
    [
        {"devices.all.strategy": "misreporter", "mechanism": {"name": "auction", "budget": 2}},
        {"devices.all.strategy": {"name": "planner", "horizon": 2}},
        {"devices.all.names": [1, 2, 1, 3, 1], "devices.all.copies": [False] * 3 + [True] * 2},
    ],
    ids=["misreporters", "planners", "names"],
)
def test_devices_that_act_before_the_server_posts_stack(changes, monkeypatch):
    assert_twins(load_scenario(MARKET, changes), monkeypatch)


@pytest.mark.parametrize(
    ("names", "stacks"),
    [
        (["own tests", "by class", "pay by value"], True),
        (["privacy cost", "pot by privacy"], True),
        (["careless mode", "forging mode", "novelty", "availability", "reputation"], True),
        (["careless mode", "novelty", "availability", "cohort"], False),
        (["contract", "latency"], True),
        (["deliver"], True),
        (["continues"], False),
    ],
    ids=str,
)
def test_calibrated_beliefs_stack(names, stacks, monkeypatch, tmp_path):
    assert_twins(
        features.scenario_with(names, features.table_of_owners(tmp_path)), monkeypatch, stacks
    )


def test_a_server_that_looks_ahead_does_so_in_each_market(monkeypatch):
    changes = {"mechanism": "posted_price", "events": [{"round": 2, "server": {"payoff_scale": 9}}]}
    assert (
        len(np.unique(assert_twins(load_scenario(MARKET, changes), monkeypatch).rounds["payments"]))
        > 5
    )


def test_a_plan_earns_what_its_arithmetic_says():
    device = {"count": 1, "cost": 0.01, "capacity": 100, "payoff": "none"}
    scenario = load_scenario(MARKET | {"devices": {"all": device}, "mechanism": Trust()})
    found = what_ifs(opened(scenario), Plans([0], Action([[[100]] * 3, [[100], [0], [50]]])))
    trust = np.array([[0.2, 0.6, 0.8], [0.2, 0.6, 0.3]])
    expected = (0.02 * trust - 0.01) * [[100, 100, 100], [100, 0, 50]]
    np.testing.assert_allclose(found.agents["utility"][..., 0], expected, atol=1e-12)


def test_memory_does_not_grow_with_the_batch_and_nor_do_results_change(monkeypatch):
    state, peaks = opened(load_scenario(MARKET)), []
    amount = np.random.default_rng(0).integers(100, size=(400, 2, 1))
    whole = what_ifs(state, Plans([0], Action(amount)))
    monkeypatch.setattr(stack, "_MOST_NUMBERS", 5 * 40)
    for runs in (40, 400):
        tracemalloc.start()
        found = what_ifs(state, Plans([0], Action(amount[:runs])))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (found.agents["utility"] == whole.agents["utility"][:runs]).all()
    assert peaks[1] < 1.5 * peaks[0]


def test_a_fault_of_a_mechanism_is_reported_as_in_a_plain_round():
    class Broken(Trust):
        def rule(self, terms, own, contribution, totals, accuracy):
            return accuracy, np.where(terms["trust"][own.row] > 0.5, np.nan, contribution)

    state = opened(load_scenario(MARKET, {"mechanism": Broken()}))
    with pytest.raises(MarketError, match="Broken returned NaN"):
        what_ifs(state, random_plans(state))
