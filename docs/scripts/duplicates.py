"""Print the error rates of the detector `duplicates` in docs/gallery/cheating.md."""

import warnings

import pandas as pd
from fedmarket.sim import MarketWarning, run

SEEDS = 10
CASES = {
    "100 each, IID": (100, {}),
    "100 each, Dirichlet 0.5": (100, {"partition": "dirichlet"}),
    "100 each, of about two classes": (100, {"partition": "shards"}),
    "100 each, IID, with one local step": (100, {"local_steps": 1, "batch_size": 4}),
}
"""Each device's samples of digits, and the training."""


def devices(samples: int, training: dict, seed: int) -> pd.DataFrame:
    """Twelve owners, of which the first also appears under two more names."""
    giving = {"name": "fixed", "contribution": samples}
    scenario = {
        "seed": seed,
        "rounds": 1,
        "devices": {"all": {"count": 12, "cost": 1e-4, "capacity": samples, "strategy": giving}},
        "device": {0: {"names": 3, "copies": True}},
        "mechanism": "equal_share",
        "detector": "duplicates",
        "curve": {"form": "sqrt", "a_opt": 0.95, "k": 1},  # nobody plans, so skip calibration
        "training": {"dataset": "digits"} | training,
    }
    return run(scenario).agents


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    for name, case in CASES.items():
        rows = pd.concat(devices(*case, seed) for seed in range(SEEDS))
        flagged = rows.groupby(rows["alias_of"].notna())["flagged"].mean()
        print(f"| {name} | {flagged[True]:.0%} | {flagged[False]:.0%} |", flush=True)
