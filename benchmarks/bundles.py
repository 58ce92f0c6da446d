"""Time 64 small federations on digits side by side, against one at a time.

    python benchmarks/bundles.py [--repeats N] [--hardware cuda]

Each has the default model and 20 communication rounds of 5 steps, as in a calibration. They are
timed whole, from their assignments to their last weights.
"""

import argparse
import statistics
import sys
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from fedavg import timed

from federated.assignment import Assignment
from federated.bundles import finish_small
from federated.data.datasets import load_data
from federated.engines.learner import Learner
from federated.federation import Federation
from federated.hardware import choose_hardware
from federated.models import MLP
from federated.recipe import Recipe

ROUNDS, STEPS = 20, 5


def measure(learner: Learner, devices: int, repeats: int, federations: int) -> str:
    random, rows = np.random.default_rng(0), len(learner.data.y_train)
    shares = [
        [random.choice(rows, size, replace=False) for size in random.integers(10, 90, devices)]
        for _ in range(federations)
    ]

    def train(at_once: int) -> torch.Tensor:
        """With 0, in the way of a market's own round."""
        each = [Federation(learner, Assignment.of(own, STEPS), ROUNDS, 0) for own in shares]
        for first in range(0, federations, at_once) if at_once else ():
            finish_small(each[first : first + at_once])
        return torch.stack([federation.finish().values for federation in each])

    turns = [[timed(lambda n=n: train(n)) for n in (0, federations)] for _ in range(repeats)]
    single, bundled = (statistics.median(turn[side][0] for turn in turns) for side in (0, 1))
    (_, plain), (_, weights) = turns[0]
    moved = (plain - learner.initial.values).norm(dim=1)
    gap = float(((weights - plain).norm(dim=1) / moved).median())
    return (
        f"| {devices} | {single:.2f} s | {bundled:.3f} s | {single / bundled:.1f}× | {gap:.0e} "
        f"| {'yes' if torch.equal(weights, train(3)) else 'no'} |"
    )


def report(hardware: torch.device, repeats: int, federations: int = 64) -> None:
    learner = Learner(MLP(), load_data("digits"), Recipe(), 0, hardware)
    print("| devices | one at a time | side by side | speed-up | differ by | same bits in threes |")
    print("|---|---|---|---|---|---|")
    for devices in 16, 8, 1:
        print(measure(learner, devices, repeats, federations), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--hardware", default="cpu", choices=["cpu", "cuda"])
    arguments = parser.parse_args()
    report(choose_hardware(arguments.hardware), arguments.repeats)
