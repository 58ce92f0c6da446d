"""Count what a GPU would be asked to do in one communication round. It needs no GPU.

    python benchmarks/operations.py

Meta tensors hold no data, and take the engines and chunks of a 16 GB card. A view launches nothing,
so it counts only where that is said. A wait is a value that the host reads.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from counting import Counter
from fedavg import WORKLOADS, Workload

from federated import detectors, valuations
from federated.assignment import Assignment
from federated.data import Data
from federated.engines.learner import Learner
from federated.federation import Federation
from federated.models import CNN, MLP
from federated.optimizers import Adam
from federated.recipe import Recipe
from federated.scoring.validation import Validation
from federated.watchers import Appraisal, Screening

FEATURES = {
    "none": {},
    "Adam, kept": {"optimizer": Adam(), "keep_optimizer_state": True},
    "privacy": {"private": True},
    "cosine": {"watcher": (Screening, detectors.Cosine())},
    "novelty": {"watcher": (Screening, detectors.Novelty())},
    "shapley, detector": {"watcher": (Screening, detectors.Shapley())},
    "shapley, values": {"watcher": (Appraisal, valuations.Shapley())},
    "leave_one_out": {"watcher": (Appraisal, valuations.LeaveOneOut())},
}


def count(
    load: Workload, private: bool = False, watcher: tuple | None = None, **recipe: object
) -> tuple[Counter, int]:
    """The second communication round, and the steps of its longest device."""
    sizes, x, y = load.sizes(), torch.randn(100, *load.shape), torch.arange(100) % 10
    data = Data(x, y, x, y, tuple(range(10)))
    settings = replace(Recipe(0.02, load.batch_size), **recipe)
    learner = Learner(load.model, data, settings, 0, torch.device("meta"))
    order = Assignment.of([np.arange(n) % 100 for n in sizes], np.ceil(sizes / load.batch_size))
    if private:
        order = replace(order, rho=np.ones(len(sizes)), clip=np.ones(len(sizes)))
    federation, observe = Federation(learner, order, load.rounds, 0), None
    with Counter():
        if watcher:
            validation = Validation(learner, np.arange(100))
            observe = watcher[0](watcher[1], len(sizes), validation, 0).observe
        federation.communicate(observe)
    with Counter() as counter:
        federation.communicate(observe)
    return counter, int(order.steps.max())


def report() -> None:
    print("| workload | even | steps | uneven | steps | per step, uneven over even | with views |")
    print("|---|---|---|---|---|---|---|")
    for name in "crowd", "classic", "silo":
        (even, few), (uneven, many) = (count(WORKLOADS[name + end]) for end in ("", "-uneven"))
        ratio, with_views = (
            getattr(uneven, kind) / many / (getattr(even, kind) / few)
            for kind in ("launches", "operations")
        )
        print(
            f"| {name} | {even.launches:,} | {few} | {uneven.launches:,} | {many} | {ratio:.2f} "
            f"| {with_views:.2f} |"
        )
    print("\n| feature | mlp, 12 devices | 120 | waits | cnn, 12 devices | 120 | waits |")
    print("|---|---|---|---|---|---|---|")
    for name, keys in FEATURES.items():
        cells = []
        for model in MLP(), CNN():
            few, many = (count(Workload(n, 30, model, 10, (1, 8, 8)), **keys)[0] for n in (12, 120))
            cells += [few.launches, many.launches, many.waits]
        print(f"| {name} |", " | ".join(f"{each:,}" for each in cells), "|", flush=True)


if __name__ == "__main__":
    report()
