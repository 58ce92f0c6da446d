"""Time the work that tries many things: looking ahead, audits, what-ifs and reports.

python benchmarks/waits.py [ahead] [audits] [rollouts] [reports]
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from fedmarket.agents import STAY_OUT, Action, Mechanism
from fedmarket.sim import Market, MarketWarning, audit, load_scenario, report, run, sweep
from fedmarket.sim.engine.lifecycle import started
from fedmarket.sim.engine.transition import begin, calibrate
from fedmarket.sim.engine.what_ifs import Plans, one_at_a_time, what_ifs

MODES = {
    "devices.all.modes": {
        "careful": {},
        "sloppy": {"care": 0.6, "cost_factor": 0.5},
        "lean": {"worth": 0.8, "cost_factor": 0.7, "fixed_cost": 0.001},
    }
}
TIME = {
    "devices.all.speed": {"distribution": "uniform", "low": 50, "high": 400},
    "devices.all.availability": 0.8,
    "server.deadline": 2.0,
    "server.cohort": 5,
}
KINDS = {
    "modes": MODES,
    "time": TIME,
    "modes and time": MODES | TIME,
    "modes and time at a cost": MODES | TIME | {"server.time_cost": 0.5},
}


class Trust(Mechanism):
    def first_memory(self) -> dict[str, float]:
        return {"trust": 0.5}

    def post(self, reports: Any, context: Any) -> Any:
        return {"trust": context.memory["trust"]}

    def rule(self, terms: Any, own: Any, contribution: Any, totals: Any, accuracy: Any) -> Any:
        return accuracy, 2e-3 * terms["trust"][own.row] * contribution

    def remember(self, memory: Any, own: Any, outcome: Any) -> Any:
        return {"trust": (memory["trust"] + outcome.contribution / own.capacity) / 2}


class ElementwiseTrust(Trust):
    elementwise_terms = True


def market(devices: int, mechanism: Any, more: dict[str, Any], rounds: int = 1) -> Any:
    cost = {"distribution": "lognormal", "median": 1e-3, "sigma": 0.5}
    keys = {
        "rounds": rounds,
        "devices": {"all": {"count": devices, "cost": cost, "capacity": 500}},
        "mechanism": mechanism,
        "server": {"payoff_scale": 100},
        "curve": {"form": "sqrt", "a_opt": 0.95, "k": 1.0},
    }
    return load_scenario(load_scenario(keys), more)


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ahead() -> None:
    """The first round, in which the server has no earlier choices to start from."""
    for mechanism in ("posted_price", "shared_pot"):
        for devices in (20, 200, 2000):
            plain, full = (
                seconds(Market(market(devices, mechanism, more)).step)
                for more in ({}, MODES | TIME)
            )
            print(
                f"{mechanism}, {devices:,} devices: {plain:.2f} s a round, and {full:.2f} s with "
                f"modes and time: {full / plain:.1f}×"
            )


def audits() -> None:
    sizes, price = (25, 50, 100, 250, 257, 500, 1000, 2500), {"name": "posted_price", "price": 1e-3}
    for kind, more in KINDS.items():
        runs = [run(market(devices, price, more, rounds=3)) for devices in sizes]
        taken = [seconds(lambda each=each: audit(each)) for each in runs]
        worst = max(each / min(taken[at + 1 :]) for at, each in enumerate(taken[:-1]))
        listed = ", ".join(f"{n:,} in {each:.2f} s" for n, each in zip(sizes, taken, strict=True))
        print(f"audits with {kind}: {listed}. At most {worst:.2f}× a larger market")


def rollouts() -> None:
    """In each run, two of the devices give random amounts, and the other six best-respond."""
    amounts = np.random.default_rng(0).integers(501, size=(1000, 10, 2))
    markets = {
        "a fixed pot": ({"name": "shared_pot", "pot": 3}, {}),
        "a fixed pot, modes and time": ({"name": "shared_pot", "pot": 3}, MODES | TIME),
        "realfm": ({"name": "realfm", "profit_margin": 0.9}, {}),
        "reputation_auction": ({"name": "reputation_auction", "budget": 3}, {}),
        "a user's mechanism with a memory": (Trust(), {}),
        "the same, with elementwise_terms": (ElementwiseTrust(), {}),
    }
    for name, (mechanism, more) in markets.items():
        state = calibrate(begin(started(market(8, mechanism, more))))
        takes_it = amounts if "auction" not in name else np.where(amounts < 250, STAY_OUT, 500)
        plans = Plans([0, 1], Action(takes_it))
        fast, plain = (seconds(partial(it, state, plans)) for it in (what_ifs, one_at_a_time))
        print(f"{name}: {fast:.2f} s, and {plain:.1f} s one at a time: {plain / fast:.0f}×")


def reports() -> None:
    cost, quality = ({"distribution": "uniform", "low": 1, "high": high} for high in (2, 5))
    devices = {"all": {"count": 20, "cost": cost, "quality": quality, "payoff": "none"}}
    contract = {"rounds": 4, "devices": devices, "mechanism": "contract"}
    study = Path(__file__).parents[1] / "docs" / "study" / "hospitals.toml"
    sweeps = {
        "4 contracts": (
            contract,
            {"vary": {"mechanism.returns": [0.5, 0.7, 0.9, 1]}, "workers": 1},
        ),
        "the worked study": (load_scenario(study, {"seed": 100}), {"seeds": 12}),
    }
    for name, (scenario, options) in sweeps.items():
        with tempfile.TemporaryDirectory() as folder:
            out, page = Path(folder, "sweep"), Path(folder, "report.html")
            playing = seconds(lambda: sweep(scenario, out, **options))  # noqa: B023
            first, again = (seconds(lambda: report(out, page)) for _ in range(2))  # noqa: B023
        print(
            f"{name}: played in {playing:.1f} s and reported in {first:.1f} s, or {again:.1f} s "
            f"once audited. The audits take {(first - again) / playing:.2f}× the play"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    audit(run(market(2, "equal_share", MODES | TIME)))  # imports stay out of the timings
    parts = {each.__name__: each for each in (ahead, audits, rollouts, reports)}
    for name in sys.argv[1:] or parts:
        parts[name]()
