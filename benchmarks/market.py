"""Time the market itself. Every figure is a ratio within one call.

python benchmarks/market.py [million] [scaling] [overhead] [detector] [sweep] [contract]
                            [stackelberg] [opening]
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import mesa
import numpy as np
from fedmarket.agents.mechanisms import menus
from fedmarket.sim import Market, MarketWarning, load_scenario, run
from scipy.optimize import minimize_scalar

A_OPT, K, CAPACITY = 0.95, 1.0, 1_000_000


def population(devices: int, rounds: int, order: str = "simultaneous") -> dict[str, Any]:
    cost = {"distribution": "lognormal", "median": 1e-4, "sigma": 0.5}
    return {
        "rounds": rounds,
        "devices": {"all": {"count": devices, "cost": cost}},
        "mechanism": "realfm",
        "dynamics": {"order": order},
        "curve": {"form": "sqrt", "a_opt": A_OPT, "k": K},
    }


def accuracy(samples: float) -> float:
    return max(A_OPT - 2 * (K / samples) ** 0.5, 0) if samples > 0 else 0


class UsualAgent(mesa.Agent):
    """The same realfm device, written the usual way."""

    def __init__(self, model: "UsualModel", cost: float) -> None:
        super().__init__(model)
        self.cost, self.optimum = cost, (K**0.5 / cost) ** (2 / 3)
        self.contribution, self.utility = self.optimum, 0.0

    def step(self) -> None:
        others, base = self.model.total - self.contribution, accuracy(self.optimum)

        def loss(samples: float) -> float:
            shaped = base + (self.cost + 1e-9) * (samples - self.optimum)
            given = min(shaped, accuracy(others + samples)) if samples > self.optimum else 0
            return self.cost * samples - max(given, accuracy(samples))

        best = minimize_scalar(loss, bounds=(0, CAPACITY), method="bounded")
        self.contribution, self.utility = best.x, -best.fun


class UsualModel(mesa.Model):
    def __init__(self, devices: int) -> None:
        super().__init__(rng=0)
        for cost in self.rng.lognormal(np.log(1e-4), 0.5, devices):
            UsualAgent(self, float(cost))
        logged = {name: name for name in ("cost", "contribution", "utility")}
        self.datacollector = mesa.DataCollector(agent_reporters=logged)

    def step(self) -> None:
        self.total = sum(self.agents.get("contribution"))
        self.agents.do("step")
        self.datacollector.collect(self)


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def logged(scenario: dict[str, Any]) -> tuple[float, np.ndarray, list[float]]:
    """A saved run's seconds in all, those of each round after the first, and its peaks in GB."""
    marks, peaks, status = [], [], Path("/proc/self/status")

    def mark(row: dict[str, Any]) -> None:
        marks.append(time.perf_counter())
        if status.exists():
            peaks.append(int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9)

    with tempfile.TemporaryDirectory() as folder:
        return seconds(lambda: run(scenario, folder, progress=mark)), np.diff(marks), peaks


def million() -> None:
    usual = UsualModel(10_000)
    before = seconds(usual.step)
    _, rounds, peaks = logged(population(1_000_000, 6))
    baseline, ours = (before + seconds(usual.step)) / 2 / 10_000, rounds.mean() / 1_000_000
    print(
        f"usual Mesa model {baseline * 1e6:.0f} µs per agent; "
        f"ours {ours * 1e6:.2f} µs per device: {baseline / ours:.0f}×"
    )
    print("peak GB after each round:", *(f"{peak:.2f}" for peak in peaks))


def scaling() -> None:
    sizes = (20_000, 3), (200_000, 3), (20_000, 30)
    turns = [[logged(population(*size))[0] for size in sizes] for _ in range(3)]
    base, devices, rounds = np.median(turns, axis=0)
    print(f"ten times the devices: {devices / base:.1f}×; the rounds: {rounds / base:.1f}×")


def federation(devices: int) -> dict[str, Any]:
    """A third of the devices at zero and a tenfold spread, on data of MNIST's shape."""
    import torch
    from torch.utils.data import TensorDataset

    y = torch.arange(70_000) % 10
    data = TensorDataset(torch.randn(70_000, 784) + 0.1 * torch.randn(10, 784)[y], y)
    capacity = {"distribution": "uniform", "low": 4800 // devices, "high": 48_000 // devices}
    group = {"count": devices - devices // 3, "cost": 2e-4, "capacity": capacity}
    idle = group | {"count": devices // 3, "strategy": {"name": "fixed", "contribution": 0}}
    return {
        "rounds": 5,
        "devices": {"giving": group, "idle": idle},
        "mechanism": "realfm",
        "training": {"dataset": data, "batch_size": 32},
    }


def round_and_training(scenario: Any) -> tuple[float, float]:
    """The mean seconds of a saved round after the first, and of the training in it."""
    from fedmarket.sim.environments.training import TrainingEnvironment

    spent, measure = [], TrainingEnvironment.measure

    def timed(*given: Any) -> Any:
        start, result = time.perf_counter(), measure(*given)
        spent.append(time.perf_counter() - start)
        return result

    with patch.object(TrainingEnvironment, "measure", timed):
        return logged(scenario)[1].mean(), np.mean(spent[1:])


def overhead() -> None:
    for devices in (16, 100):
        whole, training = round_and_training(federation(devices))
        print(f"{devices} devices: {whole:.2f} s a round, {1 - training / whole:.1%} not training")


def detector() -> None:
    everyone = {"count": 100, "cost": 2e-4, "strategy": {"name": "fixed", "contribution": 500}}
    curve = {"form": "sqrt", "a_opt": A_OPT, "k": K}
    scenario = federation(100) | {"devices": {"all": everyone}, "curve": curve}
    cosine = {"detector": {"name": "cosine", "threshold": -1}}  # so that nobody is dropped
    plain, watched = (round_and_training(scenario | keys)[1] for keys in ({}, cosine))
    print(f"cosine adds {watched / plain - 1:.0%} to the {plain:.2f} s that 100 devices train")


def sweep() -> None:
    def command(workers: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            words = [
                "sweep",
                "quickstart",
                "--seeds",
                "100",
                "--workers",
                str(workers),
                "--out",
                folder,
            ]
            subprocess.run(
                [sys.executable, "-m", "fedmarket.sim", *words], check=True, capture_output=True
            )

    one, two = seconds(lambda: command(1)), seconds(lambda: command(2))
    print(f"100 quickstarts: {one:.0f} s on one worker, {two:.0f} s on two: {one / two:.2f}×")


def contract() -> None:
    cost, quality = (each.ravel() for each in np.mgrid[1.0:6, 1.0:6])
    types = menus.Types(cost, quality, np.full(25, 1.0), np.full(25, 40.0))
    taken = seconds(lambda: menus.solve(types, 4000, 0.7, True))
    print(f"a menu for 25 types: {1000 * taken:.1f} ms")


def stackelberg() -> None:
    for count in (8, 1000, 10_000):
        keys = {"mechanism": "posted_price", "devices.all.capacity": 2000}
        scenario = load_scenario(population(count, 1), keys)
        fixed = load_scenario(scenario, {"mechanism.price": 1e-4})
        ahead, plain = (seconds(Market(each).step) for each in (scenario, fixed))
        print(
            f"{count:,} devices: a Stackelberg round takes {ahead:.2f} s, "
            f"{ahead / plain:.0f}× one at a fixed price"
        )


def opening() -> None:
    code = (
        "import sys, time; from fedmarket.analysis import load_run; "
        "start = time.perf_counter(); run = load_run(sys.argv[1]); run.rounds, run.agents; "
        "peak = open('/proc/self/status').read().split('VmHWM:')[1].split()[0]; "
        "print(time.perf_counter() - start, peak)"
    )
    changes = {"mechanism": "equal_share", "devices.all.strategy": "fixed"}
    with tempfile.TemporaryDirectory() as folder:
        playing = seconds(lambda: run(load_scenario(population(4, 10_000), changes), folder))
        files = sum(each.is_file() for each in Path(folder).rglob("*"))
        taken, peak = map(
            float, subprocess.check_output([sys.executable, "-c", code, folder]).split()
        )
    print(
        f"10,000 rounds of 4 devices: {files} files, opened in {taken:.2f} s, which is "
        f"{taken / playing:.2%} of playing them, with a peak of {peak / 1024:.0f} MB"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    Market(load_scenario(population(1, 1)))  # imports stay out of the timings
    print(f"{os.cpu_count()} cores")
    parts = {
        each.__name__: each
        for each in (
            million,
            scaling,
            overhead,
            detector,
            sweep,
            contract,
            stackelberg,
            opening,
        )
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
