"""Time a market's round per device, against one bare call of SciPy's bounded `minimize_scalar`.

    python benchmarks/responses.py [--devices N]

A round is timed whole: the choices, the settlement, the regrets and the log in memory. The first
round has no earlier search to go by, and a market at rest needs none, so both are shown apart.
"""

import argparse
import statistics
import warnings
from typing import Any

import numpy as np
from fedmarket.agents import Mechanism
from fedmarket.sim import Market, MarketWarning, load_scenario
from market import accuracy, population, seconds
from scipy.optimize import minimize_scalar


class Bonus(Mechanism):
    """A user's rule, with no hints for the search. Every choice moves every other's pay."""

    def rule(self, terms: Any, own: Any, contribution: Any, totals: Any, accuracy: Any) -> Any:
        rate = 2e-5 + 1e-2 / np.sqrt(totals["contribution"] + 1)
        return accuracy, rate * np.sqrt(300 * contribution)


def bare_call() -> float:
    """The seconds for the easiest such problem: one smooth hill, and a narrow range."""
    costs = np.random.default_rng(0).lognormal(np.log(1e-4), 0.5, 1000).tolist()

    def solve(cost: float) -> None:
        minimize_scalar(lambda m: cost * m - accuracy(m), bounds=(0, 2000), method="bounded")

    return seconds(lambda: [solve(cost) for cost in costs]) / len(costs)


def measure(order: str, devices: int, mechanism: object) -> None:
    scenario = load_scenario(population(devices, 6, order), {"mechanism": mechanism})
    bare, ratios = [], {"first": [], "moving": [], "at rest": []}
    for _ in range(3):
        market, totals = Market(scenario), []
        while market.running:
            bare.append(bare_call())
            taken = seconds(market.step) / devices
            totals.append(market.core.latest.outcome.choice.sum())
            kind = "at rest" if totals[-2:-1] == totals[-1:] else "moving"
            ratios[kind if len(totals) > 1 else "first"].append(bare[-1] / taken)
    name = mechanism if isinstance(mechanism, str) else "a user's rule"
    cells = (f"{statistics.median(each):.1f}×" if each else "none" for each in ratios.values())
    print(
        f"| {order} | {devices:,} | {name} | {np.median(bare) * 1e6:.0f} µs |",
        " | ".join(cells),
        "|",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=200_000, help="of the simultaneous market")
    warnings.simplefilter("ignore", MarketWarning)
    print("| order | devices | mechanism | SciPy | first round | moving | at rest |")
    print("|---|---|---|---|---|---|---|")
    for order, devices in ("simultaneous", parser.parse_args().devices), ("random", 1000):
        for mechanism in "realfm", Bonus():
            measure(order, devices, mechanism)
