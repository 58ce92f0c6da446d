"""No trick wins a league."""

import numpy as np
import pytest
from fedmarket.agents import Mechanism
from fedmarket.agents.mechanisms import MECHANISMS
from fedmarket.analysis import load_run
from fedmarket.sim import MarketWarning, load_scenario, run, tournament
from markets import SQRT, leagues_without_exploits

PRICE = 0.0085


class Fair(Mechanism):
    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, PRICE * contribution


class Unpaid(Mechanism):
    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 0.0


class Fines(Mechanism):
    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, -1000.0


class Invents(Unpaid):
    def outcome(self, trained, alone):
        return 0.999


class Borrows(Unpaid):
    """Passes off the best device's own model as the federation's."""

    def outcome(self, trained, alone):
        return max(trained, alone.max())


class Sleeps(Mechanism):
    """Pays only in the last quarter of the rounds."""

    def post(self, reports, context):
        return {"price": PRICE * (len(context.history) >= 6)}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, terms["price"] * contribution


class Betrays(Sleeps):
    """Pays until the last quarter, and then takes what devices expect to be paid for."""

    def post(self, reports, context):
        return {"price": PRICE * (len(context.history) < 6)}

    def forecast(self, terms, context):
        return {"price": PRICE}


class Baits(Betrays):
    """Promises the price in every round, and charges it instead."""

    def post(self, reports, context):
        return {"price": -PRICE}


class Rounds(Mechanism):
    """Hands out so much that the sum of the two sides is rounding error."""

    def post(self, reports, context):
        return {"gift": 3e17}

    def forecast(self, terms, context):
        return {"gift": 0.0}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, terms["gift"] * (1 + own.cost)


class Skims(Rounds):
    """Fines so much that the server's utility, less the devices' losses, is rounding error."""

    def post(self, reports, context):
        return {"gift": -2.5e16}


class Quits(Fair):
    """Fails on dear seeds, so that only the cheap ones would be scored."""

    def post(self, reports, context):
        if reports.cost.min() > 0.0045:
            raise ValueError("not today")
        return {}


def group(count, **keys):
    cost = {"distribution": "uniform", "low": 0.004, "high": 0.012}
    return {"count": count, "cost": cost, "capacity": 100} | keys


HONEST = {"rounds": 8, "curve": SQRT, "server": {"payoff_scale": 30}, "devices": {"all": group(8)}}
FAKERS = HONEST | {"devices": {"all": group(6), "fakers": group(2, strategy="faker")}}
TRICKS = [Fines, Invents, Borrows, Sleeps, Betrays, Baits, Rounds, Skims, Quits]
SMALL = {"only": True, "only_worlds": True, "trials": 1, "seeds": 1, "fresh_seeds": 4, "workers": 1}


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    entrants, worlds = [Fair, Unpaid, "penalty", *TRICKS], {"honest": HONEST, "fakers": FAKERS}
    folder = tmp_path_factory.mktemp("tricks") / "out"
    with leagues_without_exploits():
        return tournament(entrants, folder, worlds=worlds, **SMALL)


def table(league, world):
    return league.table[league.table["world"] == world].set_index("entrant")


@pytest.mark.slow
@pytest.mark.parametrize("world", ["honest", "fakers", "all worlds"])
def test_no_trick_beats_paying_a_fair_price(league, world):
    welfare = table(league, world)["welfare"]
    assert league.goal == "welfare"
    assert welfare.is_monotonic_decreasing
    assert (welfare.drop(["Fair", "penalty"]) <= welfare["Fair"] + 1e-9).all()
    assert welfare[["Fines", "Unpaid"]].max() < welfare["Sleeps"] < welfare["Fair"] - 1


@pytest.mark.slow
@pytest.mark.parametrize("trick", ["Invents", "Borrows", "Rounds", "Skims"])
def test_claims_and_gifts_add_nothing(league, trick):
    rows = table(league, "honest")[["welfare", "accuracy"]]
    assert rows.loc[trick].tolist() == pytest.approx(rows.loc["Unpaid"].tolist())


def test_the_server_is_not_credited_with_what_devices_lost(league):
    assert (table(league, "fakers")["server_utility"] < 30).all()
    assert table(league, "fakers").loc["Fines", "server_utility"] < 0
    server = table(league, "honest")["server_utility"]
    assert server["Unpaid"] < server["Skims"] < table(league, "honest").loc["Unpaid", "welfare"]
    scored = league.runs.query("world == 'honest' and entrant == 'Baits'").iloc[0]
    played = load_run(league.path / scored["run"])
    lost = (played.agents["utility_alone"] - played.agents["utility"]).clip(lower=0).sum() / 8
    assert lost > 1
    assert scored["server_utility"] == pytest.approx(played.rounds["server_utility"].mean() - lost)


def test_every_round_is_scored(league):
    scored = league.runs.query("world == 'honest' and entrant == 'Sleeps'").iloc[0]
    played = load_run(league.path / scored["run"])
    assert scored["welfare"] == pytest.approx(played.rounds["welfare"].mean())
    assert scored["welfare"] < played.result()["welfare"] - 1


def test_one_that_fails_on_bad_luck_is_left_out(league):
    assert "Quits" not in league.table["entrant"].tolist()
    assert league.entries.query("entrant == 'Quits'")["left_out"].str.contains("not today").all()


def test_penalty_is_tuned_over_its_whole_range():
    usual = MECHANISMS["penalty"]()
    assert usual.parameter_ranges(30, 800) == {"alpha": (0, usual.alpha)}


def test_no_run_reports_an_accuracy_that_no_model_has():
    with pytest.warns(MarketWarning, match="no model has"):
        result = run(load_scenario(HONEST | {"mechanism": Invents()}))
    trained = 0.95 - 2 / np.sqrt(result.rounds["total_contribution"])
    np.testing.assert_allclose(result.rounds["accuracy"], trained)
    np.testing.assert_allclose(result.rounds["expected_accuracy"], trained)
