"""Print the table of hits and false alarms in docs/gallery/cheating.md. Needs MNIST."""

import itertools
import warnings

import pandas as pd
from fedmarket.analysis import detection
from fedmarket.sim import MarketWarning, load_scenario, run

SEEDS = 5
FORGERIES = ("plain", "noise", "delta")
MNIST = {"dataset": "mnist", "batch_size": 32, "validation_size": 1000}
DATA = {
    "MNIST, IID": (2500, MNIST),
    "MNIST, Dirichlet 0.5": (2500, MNIST | {"partition": {"name": "dirichlet", "alpha": 0.5}}),
    "digits, IID": (60, {"dataset": "digits"}),
}
"""Each device's samples, and the training."""
WAYS = {
    "afresh": {"rounds": 1, "training.communication_rounds": 5},  # no detector reads more
    "continues": {"rounds": 12, "training.continues": True, "training.communication_rounds": 2},
}


def flagged(detector: str, forgery: str, data: str, way: str, seed: int) -> pd.DataFrame:
    samples, training = DATA[data]
    device = {"cost": 1e-4, "capacity": samples}
    honest = device | {"count": 16, "strategy": {"name": "fixed", "contribution": samples}}
    fakers = device | {"count": 4, "strategy": {"name": "faker", "forgery": forgery}}
    scenario = {
        "seed": seed,
        "devices": {"honest": honest, "fakers": fakers},
        "mechanism": "equal_share",
        "events": [{"round": 10 if way == "continues" else 1, "detector": detector}],
        "curve": {"form": "sqrt", "a_opt": 0.95, "k": 1},  # nobody plans, so skip calibration
        "training": training,
    }
    return detection(run(load_scenario(scenario, WAYS[way])))


def row(way: str, detector: str, data: str) -> str:
    """The share flagged of each kind of forger, and of the honest beside any of them."""
    runs = pd.concat(
        flagged(detector, forgery, data, way, seed).assign(forgery=forgery)
        for forgery, seed in itertools.product(FORGERIES, range(SEEDS))
    )
    hits = runs[runs["forged"]].groupby("forgery")["flagged"].mean()[list(FORGERIES)]
    shares = [f"{each:.0%}" for each in (*hits, runs[~runs["forged"]]["flagged"].mean())]
    return f"| {way} | `{detector}` | {data} | {' | '.join(shares)} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    for case in itertools.product(WAYS, ("cosine", "novelty", "shapley"), DATA):
        print(row(*case), flush=True)
