"""Print the table of hits and false alarms in docs/free-riding.md. Needs MNIST."""

import itertools
import warnings

import pandas as pd
from fedmarket.analysis import detection
from fedmarket.sim import MarketWarning, run

SEEDS = 5
MNIST = {"dataset": "mnist", "batch_size": 32, "validation_size": 1000}
DATA = {
    "MNIST, IID": (2500, MNIST),
    "MNIST, Dirichlet 0.5": (2500, MNIST | {"partition": {"name": "dirichlet", "alpha": 0.5}}),
    "digits, IID": (60, {"dataset": "digits"}),
}
"""Each device's samples, and the training."""


def flagged(detector: str, forgery: str, data: str, seed: int) -> pd.DataFrame:
    samples, training = DATA[data]
    device = {"cost": 1e-4, "capacity": samples}
    honest = device | {"count": 16, "strategy": {"name": "fixed", "contribution": samples}}
    fakers = device | {"count": 4, "strategy": {"name": "faker", "forgery": forgery}}
    scenario = {
        "seed": seed,
        "rounds": 1,
        "devices": {"honest": honest, "fakers": fakers},
        "mechanism": "equal_share",
        "detector": detector,
        "curve": {"form": "sqrt", "a_opt": 0.95, "k": 1},  # nobody plans, so skip calibration
        "training": training,
    }
    return detection(run(scenario))


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    print("| detector | data | forgery | fakers flagged | honest flagged |\n|---|---|---|---|---|")
    for detector, data, forgery in itertools.product(
        ("cosine", "shapley"), DATA, ("plain", "noise", "delta")
    ):
        runs = pd.concat(flagged(detector, forgery, data, seed) for seed in range(SEEDS))
        shares = runs.groupby("forged")["flagged"].mean()
        print(
            f"| `{detector}` | {data} | `{forgery}` | {shares[True]:.0%} | {shares[False]:.0%} |",
            flush=True,
        )
