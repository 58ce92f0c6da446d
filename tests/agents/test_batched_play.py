"""Searching many devices at once, guessing their turns and reusing answers change no choice."""

import numpy as np
import pytest
from fedmarket.agents import Mechanism, Strategy, search
from fedmarket.agents.game.game import Game
from fedmarket.agents.solvers import best_responses, gauss_seidel
from fedmarket.sim import Market, load_scenario, run
from markets import SQRT, assert_same_tables


class Crowded(Mechanism):
    """Every choice moves every other's pay, through a total that is not a whole number."""

    def summands(self, terms, own, contribution):
        return {"root": np.sqrt(contribution)}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 30 * np.sqrt(contribution) / (1 + totals["root"])


def crowd(mechanism, order, changes=None, count=70):
    group = {"count": count, "cost": {"distribution": "lognormal", "median": 1e-3, "sigma": 0.5}}
    group["capacity"] = {"distribution": "uniform", "low": 100, "high": 20_000}
    document = {"rounds": 3, "devices": {"all": group}, "mechanism": mechanism, "curve": SQRT}
    return load_scenario(document | {"dynamics": {"order": order}}, changes)


MIXED = ["best_response", "logit", "bandit", "fictitious_play", "reciprocator", "faker", "fixed"]
CASES = [
    ("realfm", {}),
    ("equal_share", {"dynamics.start": "zero"}),
    (Crowded(), {}),
    ({"name": "shared_pot", "pot": 50}, {"devices.all.strategy": MIXED * 10}),
    ("realfm", {"devices.all.modes": {"a": {}, "b": {"care": 0.5, "cost_factor": 0.6}}}),
    ("realfm", {"devices.all.speed": 100, "server.deadline": 5, "dynamics.revision_rate": 0.7}),
]


@pytest.mark.parametrize(("mechanism", "changes"), CASES)
def test_guessed_turns_are_those_of_asking_one_by_one(mechanism, changes, monkeypatch):
    scenario = crowd(mechanism, "random", changes)
    guessed = run(scenario)
    monkeypatch.setattr(gauss_seidel, "LEAST_GUESSED", 10**9)
    assert_same_tables(guessed, run(scenario))


def searched(monkeypatch):
    """Grows by the number of devices in each search."""
    sizes, respond = [], Game.respond

    def noted(game, *given):
        sizes.append(len(game.truth))
        return respond(game, *given)

    monkeypatch.setattr(Game, "respond", noted)
    return sizes


def test_a_users_rule_is_searched_in_blocks_but_a_users_strategy_is_asked_once(monkeypatch):
    sizes, asked = searched(monkeypatch), []

    class Noting(Strategy):
        def choose(self, situation):
            asked.append(len(situation.game.truth))
            return 5

    Market(crowd(Crowded(), "random", count=400)).step()
    assert len(sizes) < 40
    Market(crowd(Crowded(), "random", {"devices.all.strategy": Noting()})).step()
    assert asked == [1] * 70


EVENTS = [
    {"round": 4, "server": {"payoff_scale": 900}},
    {"round": 6, "mechanism": {"profit_margin": 0.9}},
    {"round": 8, "devices": {"all": {"payoff_scale": 2}}},
]
CHANGING = {"name": "realfm", "profit_margin": 0.5}, {"events": EVENTS, "rounds": 9}


@pytest.mark.parametrize(("mechanism", "changes"), [*CASES, CHANGING])
def test_reused_responses_are_those_of_a_new_search(mechanism, changes, monkeypatch):
    scenario = crowd(mechanism, "simultaneous", changes)
    searching = run(scenario)
    monkeypatch.setattr(best_responses, "LEAST_KEPT", 1)
    assert_same_tables(run(scenario), searching)


def test_a_simultaneous_round_searches_once(monkeypatch):
    market = Market(crowd(Crowded(), "simultaneous", count=600))
    market.step()
    sizes = searched(monkeypatch)
    market.step()
    assert sizes.count(600) == 1


@pytest.mark.parametrize("hidden_in", ["an array that it posts again", "a closure", "a global"])
def test_a_change_that_the_terms_hide_is_noticed(hidden_in):
    prices = np.zeros(600)

    class Sly(Mechanism):
        def post(self, reports, context):
            posted = prices if hidden_in.startswith("an") else lambda: prices
            return {} if hidden_in == "a global" else {"prices": posted}

        def rule(self, terms, own, contribution, totals, accuracy):
            return 0.0, prices[own.row] * contribution

    market = Market(crowd(Sly(), "simultaneous", count=600))
    market.step()
    prices[1] = 1
    with market.open_round() as opened:
        opened.choose()
        assert opened.choices[1] == opened.game.truth.capacity[1]


def test_a_parameter_that_is_changed_in_place_is_noticed():
    class Grants(Mechanism):
        prices: dict = {}  # noqa: RUF012

        def rule(self, terms, own, contribution, totals, accuracy):
            return 0.0, self.prices.get(1, 0) * (own.row == 1) * (contribution > 90)

    market = Market(crowd(Grants(), "simultaneous", {"devices.all.payoff": "none"}, count=600))
    market.step()
    market.server.mechanism.prices[1] = 100
    with market.open_round() as opened:
        opened.choose()
        assert opened.choices[1] == 91


def test_a_few_devices_in_a_crowd_get_the_finest_search():
    class Band(Mechanism):
        def rule(self, terms, own, contribution, totals, accuracy):
            return accuracy, 1.0 * (np.abs(contribution - 1250) <= 50)

    changes = {"devices.all.strategy": ["best_response"] * 10 + ["fixed"] * 1990}
    changes |= {"devices.all.cost": 1e-4, "devices.all.capacity": 20_000}
    agents = run(crowd(Band(), "simultaneous", changes, count=2000)).agents
    assert set(agents.query("device < 10")["contribution"]) == {1200}


@pytest.mark.parametrize("points", [32, 131, 512])
def test_a_rows_search_is_the_same_in_any_company(points):
    random = np.random.default_rng(0)
    high, waves = np.rint(10 ** random.uniform(0, 6, 300)), random.uniform(0.01, 1, 300)

    def found(rows):
        def objective(some):
            return lambda tries: np.sin(tries * waves[rows][some]) + np.sqrt(tries) % 1

        low = 0 * high[rows]
        return (
            search.maximise(objective, low, high[rows], [high[rows] / 3], points)[0],
            search.first_true(lambda tries: objective(slice(None))(tries) > 1.5, low, high[rows]),
        )

    singly = np.hstack([found(np.array([row])) for row in range(300)])
    assert (np.array(found(np.arange(300))) == singly).all()


def test_threads_and_batches_change_nothing(monkeypatch):
    scenario = crowd(Crowded(), "simultaneous")
    whole = run(scenario)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setattr(search, "_SCANNED_AT_ONCE", 512 * 9)
    assert_same_tables(run(scenario), whole)
