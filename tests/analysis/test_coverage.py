"""Intervals and verdicts keep their stated rates, in simulations where the truth is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fedmarket import analysis
from fedmarket.analysis.metrics.standings import MEASURES, standings
from fedmarket.sim import load_scenario, run
from markets import EVERYTHING, QUICK, SQRT


def equal_cells(cells, random, lead=0.0):
    """Eight seeds, whose luck all cells share. The cells' own noise differs in size."""
    noise = random.normal(size=(cells, 8)) * random.uniform(0.5, 2, (cells, 1))
    values = noise + 5 * random.normal(size=8)
    values[0] += lead
    names = np.repeat([f"cell {number}" for number in range(cells)], 8)
    seeds = np.tile(range(8), cells)
    return pd.DataFrame({"cell": names, "seed": seeds, "welfare": values.ravel()})


def ranked(runs):
    summary = runs.assign(status="finished", accuracy=0.5)
    return analysis.best(analysis.Sweep(Path(), [], summary, {}), "welfare")


@pytest.mark.slow
@pytest.mark.parametrize("cells", [2, 7, 10, 30])
def test_equal_cells_are_seldom_told_apart_and_the_winners_interval_covers(cells):
    random = np.random.default_rng(cells)
    tables = [ranked(equal_cells(cells, random)) for _ in range(100)]
    # At a true rate of 5%, more than 10 of 100 happen once in 90 tries.
    assert sum((table["verdict"] == "worse").any() for table in tables) <= 10
    assert sum(table["low"][0] <= 0 <= table["high"][0] for table in tables) >= 90


def test_a_real_lead_is_still_found():
    table = ranked(equal_cells(10, np.random.default_rng(0), lead=8))
    assert table["verdict"].tolist() == ["best", *["worse"] * 9]


@pytest.mark.slow
def test_equal_entrants_all_tie_in_19_leagues_of_20():
    random, apart = np.random.default_rng(0), 0
    for _ in range(40):
        runs = equal_cells(7, random).rename(columns={"cell": "entrant"}).assign(world="one")
        runs = runs.assign(**dict.fromkeys(MEASURES[1:], 0.0))
        apart += (standings(runs, ["one"], "welfare")[1]["verdict"] != "tie").any()
    assert apart <= 5


@pytest.mark.slow
def test_the_accuracy_on_coin_flips_is_covered():
    devices = {"all": {"count": 4, "cost": 1e-4, "strategy": EVERYTHING}}
    market = {"rounds": 1, "devices": devices, "mechanism": "equal_share", "curve": SQRT}
    covered = 0
    for number in range(20):
        random = np.random.default_rng(number)
        data = {"x": random.normal(size=(600, 10)), "y": random.integers(2, size=600)}
        scenario = load_scenario(market | {"training": QUICK | {"dataset": data}})
        runs = [run(load_scenario(scenario, {"seed": seed})).rounds for seed in range(8)]
        table = pd.concat(runs).assign(seed=range(8), cell="")
        found = analysis.intervals(table, ["accuracy", "server_utility"])
        covered += (found["low"] <= 0.5) & (found["high"] >= 0.5)
        assert (found["high"] - found["low"] < 0.2).all()
    assert (covered >= 17).all()


def test_no_number_of_seeds_makes_up_for_few_rows():
    runs = pd.DataFrame({"cell": "a", "seed": range(50), "accuracy": 0.8, "welfare": 0.8})
    for by in "cell", []:
        found = analysis.intervals(runs.assign(welfare_data_error=0.5), ["accuracy", "welfare"], by)
        assert (found["high"] - found["mean"]).tolist() == pytest.approx([0, 0.98], abs=1e-4)
