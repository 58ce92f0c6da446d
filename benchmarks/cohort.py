"""Time a federation that samples 100 of 10,000 devices, against a federation of 100.

    python benchmarks/cohort.py [WORKLOAD ...] [--repeats N]

Each is timed whole, from the devices' arrays to the last of 20 communication rounds, with the
draws and the timekeeping. Every device makes one pass over its samples in each that it attends.
"""

import argparse
import statistics
import time

import numpy as np
import torch
from fedmarket.agents.devices.participation import Participation
from fedmarket.agents.devices.timing import Clock
from fedmarket.agents.random_streams import RandomStreams
from fedmarket.federated.assignment import Assignment
from fedmarket.federated.data import Data
from fedmarket.federated.engines.learner import Learner
from fedmarket.federated.engines.threads import one_thread_each
from fedmarket.federated.federation import Federation
from fedmarket.federated.models import MLP, Logistic
from fedmarket.federated.recipe import Recipe
from fedmarket.sim.environments.timekeeping import Timekeeper

DEVICES, COHORT, ROUNDS, ROWS = 10_000, 100, 20, 60_000
WORKLOADS = {  # the model, the width of its input, a device's samples, and the batch size
    "tiny": (Logistic(), 64, 6, 6),
    "small": (MLP((64,)), 784, 6, 6),
    "crowd": (MLP((64,)), 784, 60, 10),
    "classic": (MLP((200, 200)), 784, 600, 32),
}


def plain(learner: Learner, assignment: Assignment) -> None:
    Federation(learner, assignment, ROUNDS, 0).finish()


def sampled(learner: Learner, assignment: Assignment) -> None:
    participation = Participation(
        device=assignment.device,
        chance=np.full(DEVICES, 0.8),
        wait=np.linspace(1, 2, DEVICES),
        is_late=np.zeros(DEVICES, dtype=bool),
        clock=Clock(cohort=COHORT, unbiased_weights=True),
    )
    timekeeper = Timekeeper(participation, np.arange(DEVICES), RandomStreams(0))
    federation = Federation(learner, timekeeper.scheduled(assignment), ROUNDS, 0)
    with one_thread_each():
        for number in range(ROUNDS):
            timekeeper.note(number, federation.communicate())
    assert timekeeper.sheet.uploads.sum() == COHORT * ROUNDS


def measure(name: str, repeats: int) -> None:
    model, width, samples, batch = WORKLOADS[name]
    random = np.random.default_rng(0)
    x = torch.from_numpy(random.standard_normal((ROWS, width), dtype=np.float32))
    y = x[:, :10].argmax(dim=1)
    learner = Learner(model, Data(x, y, x[:10], y[:10], tuple(range(10))), Recipe(0.02, batch))
    shares = list(random.integers(ROWS, size=(DEVICES, samples)))  # some rows are held twice
    steps, seconds = -(-samples // batch), {plain: [], sampled: []}
    for _ in range(repeats + 1):
        for contestant, count in (plain, COHORT), (sampled, DEVICES):
            assignment, start = Assignment.of(shares[:count], steps), time.perf_counter()
            contestant(learner, assignment)
            seconds[contestant].append((time.perf_counter() - start) / ROUNDS)
    few, many = (statistics.median(each[1:]) * 1000 for each in seconds.values())
    print(f"{name:8} {few:8.2f} ms for 100, {many:8.2f} ms for 100 of 10,000: {many / few:.2f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    for workload in arguments.workloads:
        measure(workload, arguments.repeats)
