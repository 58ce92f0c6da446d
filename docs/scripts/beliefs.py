"""Print the table of the beliefs' errors in docs/gallery/checks.md.

    python docs/scripts/beliefs.py [DATASET ...]

In every round the devices form a new random federation. Each belief predicts it before it is
trained, so no prediction is of a federation that the belief was fitted to.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from fedmarket.agents import STAY_OUT, Situation, Strategy
from fedmarket.sim import MarketWarning, load_scenario, run

DATA = {
    "IID": {},
    "two shards each": {"training.partition": "shards"},
    "Dirichlet 0.2": {"training.partition": {"name": "dirichlet", "alpha": 0.2}},
    "qualities 1 to 0.1": {"devices.all.quality": np.linspace(1, 0.1, 8).tolist()},
}
SEEDS, ROUNDS = range(3), 40


class Wandering(Strategy):
    """Joins in 7 rounds out of 10, with anything from a thirtieth of its capacity to all of it."""

    def choose(self, situation: Situation) -> np.ndarray:
        size = situation.game.truth.capacity / 30 ** situation.random("size")
        return np.where(situation.random("joins") < 0.7, size, STAY_OUT)


def misses(
    dataset: str, data: str, beliefs: str, seed: int, rounds: int = ROUNDS
) -> tuple[float, float]:
    """The mean squared error on the common test set, and on the devices' own label mixes."""
    devices = {"count": 8, "cost": 0.002, "capacity": 100, "tests_on": "own"}
    scenario = {
        "seed": seed,
        "rounds": rounds,
        "devices": {"all": devices | {"strategy": Wandering()}},
        "mechanism": "equal_share",
        "training": {"dataset": dataset, "beliefs": beliefs},
    }
    result = run(load_scenario(scenario, DATA[data]))
    common = result.rounds.eval("expected_accuracy - accuracy")
    own = result.agents.eval("expected_model_accuracy - model_accuracy")
    return (common**2).mean(), (own**2).mean()


def row(dataset: str, data: str) -> dict[str, str]:
    """Root mean square errors in points of accuracy, and their ratio."""
    pooled, by_class = (
        100 * np.sqrt(np.mean([misses(dataset, data, beliefs, seed) for seed in SEEDS], axis=0))
        for beliefs in ("pooled", "by_class")
    )
    return {
        "data set": dataset,
        "devices hold": data,
        "pooled": f"{pooled[0]:.1f}",
        "by class": f"{by_class[0]:.1f}",
        "ratio": f"{by_class[0] / pooled[0]:.2f}",
        "own mix: pooled": f"{pooled[1]:.1f}",
        "own mix: by class": f"{by_class[1]:.1f}",
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    datasets = sys.argv[1:] or ["digits", "mnist"]
    table = pd.DataFrame([row(dataset, data) for dataset in datasets for data in DATA])
    for cells in [table.columns, ["---"] * table.shape[1], *table.to_numpy()]:
        print("|", " | ".join(cells), "|")
