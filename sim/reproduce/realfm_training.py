"""RealFM's own experiment: each device trains on its local optimum, alone and in FedAvg."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ...agents.random_streams import RandomStreams
from ...federated.assignment import Assignment
from ...federated.data.datasets import load_data
from ...federated.engines.learner import Learner
from ...federated.hardware import choose_hardware
from ...federated.models import RealFMCNN, ResNet18
from ...federated.optimizers import Adam
from ...federated.recipe import Recipe
from .inferred import incentivised_contribution
from .long_training import LongTraining, train_until
from .realfm import SCENARIOS, profiles, scenario_for

_NETWORKS = {"mnist": RealFMCNN(), "cifar10": ResNet18()}
_RECIPE = Recipe(1e-3, 128, Adam(), keep_optimizer_state=True)
_LOCAL_STEPS = 6


@dataclass(frozen=True)
class Experiment:
    """One data set and number of devices."""

    dataset: str
    devices: int
    epochs: int
    seeds: int
    alone: int
    """How many of the devices also train alone."""
    uniform_only: bool
    data: Path | None
    """Data that stands in for the data set."""

    def __str__(self) -> str:
        source = f"{self.dataset} settings on {self.data.name}" if self.data else self.dataset
        return (
            f"{source}, {self.devices} devices ({self.alone} also alone), epochs: {self.epochs}, "
            f"seeds: {self.seeds}"
        )

    def run(
        self, folder: Path, show: Callable[[float, str], None]
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Accuracy by epoch, and one row for each device that trained alone."""
        folder.mkdir(exist_ok=True)
        data, hardware = load_data(self.data or self.dataset), choose_hardware("auto")
        names = [name for name in SCENARIOS if not (self.uniform_only and SCENARIOS[name][1])]
        jobs = list(itertools.product(range(self.seeds), names))
        curves, rows = [], []
        for done, (seed, name) in enumerate(jobs):
            truth, streams = (
                profiles(scenario_for(self.dataset, self.devices, name, seed)),
                RandomStreams(seed),
            )
            # No sample is used twice, so a data set that is too small shrinks every share.
            fitting = min(len(data.y_train) / truth.local_optimum.sum(), 1)
            sizes = np.maximum(truth.local_optimum * fitting, 1).astype(int)
            pool = np.random.default_rng(streams.key("split")).permutation(len(data.y_train))
            shares = np.split(pool[: sizes.sum()], np.cumsum(sizes)[:-1])
            learner = Learner(
                _NETWORKS[self.dataset], data, _RECIPE, streams.key("model"), hardware
            )
            # The uniform scenarios have the same shares, so they share one training.
            stem = f"{self.dataset}-{self.devices}-{name if SCENARIOS[name][1] else 'U'}-{seed}"

            def report(epochs: float, what: str, done: int = done, stem: str = stem) -> None:
                show((done + epochs / self.epochs) / len(jobs), f"{stem}: {what}")

            together, *alone = self._train(
                learner, shares, streams.key("training"), folder / stem, report
            )
            labels = {
                "dataset": self.dataset,
                "devices": self.devices,
                "scenario": name,
                "seed": seed,
            }
            by_epoch = {"accuracy_together": together, "accuracy_alone": np.mean(alone, axis=0)}
            curves.append(pd.DataFrame(labels | {"epoch": np.arange(self.epochs) + 1} | by_epoch))
            ceiling = 1 - 1 / (2 * len(data.y_test))
            by_device = {
                "device": range(self.alone),
                "payoff": SCENARIOS[name][0],
                "payoff_scale": truth.payoff.scale[: self.alone],
                "cost": truth.cost[: self.alone],
                "local_optimum": sizes[: self.alone],
                "accuracy_alone": [min(each[-1], ceiling) for each in alone],
                "accuracy_together": min(together[-1], ceiling),
            }
            rows.append(pd.DataFrame(labels | by_device))
        devices = pd.concat(rows, ignore_index=True)
        devices["incentivised_contribution"] = incentivised_contribution(devices).astype(int)
        return pd.concat(curves, ignore_index=True), devices

    def _train(
        self,
        learner: Learner,
        shares: list[np.ndarray],
        seed: int,
        stem: Path,
        report: Callable[[float, str], None],
    ) -> list[list[float]]:
        """Accuracy by epoch of the federation, then of the devices alone."""
        assignments = {"together": Assignment.of(shares, _LOCAL_STEPS)}
        assignments |= {
            f"alone{n}": Assignment.of([shares[n]], _LOCAL_STEPS) for n in range(self.alone)
        }
        together, *alone = trainings = [
            LongTraining(learner, each, seed, Path(f"{stem}-{name}.npz"))
            for name, each in assignments.items()
        ]
        for epoch in train_until(self.epochs, [together]):
            report(epoch / 2, f"epoch {epoch} together")
        for epoch in train_until(self.epochs, alone):
            report((self.epochs + epoch) / 2, f"epoch {epoch} alone")
        return [each.accuracy[: self.epochs] for each in trainings]
