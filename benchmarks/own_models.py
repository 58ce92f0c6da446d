"""Time a market's round with a model for each of 100 devices, against one with a shared model.

    python benchmarks/own_models.py [--repeats N] [DATASET ...]

Every device best-responds to a price at which it gives all its samples. A round is timed whole,
from the posting to the log, with the default model and 20 communication rounds of 5 steps.
"""

import argparse
import statistics
import time
import warnings

from fedmarket.sim import Market, MarketWarning

DEVICES = 100
CAPACITY = {"digits": 12, "mnist": 100}
TRAININGS = {
    "fedavg": {},
    "finetune": {"personalise": "finetune"},
    "ditto": {"personalise": "ditto"},
    "sparse_rewards": {"algorithm": "sparse_rewards"},
    "median": {"algorithm": "median"},
    "krum": {"algorithm": "krum"},
}


def market_for(dataset: str, training: dict) -> Market:
    """One that has played a round, and so is calibrated."""
    devices = {"count": DEVICES, "cost": 1e-4, "capacity": CAPACITY[dataset]}
    market = Market(
        {
            "rounds": 1000,
            "devices": {"all": devices},
            "mechanism": {"name": "posted_price", "price": 1.0},
            "dynamics": {"order": "simultaneous"},
            "training": {"dataset": dataset, "calibration_federations": 4} | training,
        }
    )
    market.step()
    assert market.history[-1]["total_contribution"] == DEVICES * CAPACITY[dataset]
    return market


def seconds_of(market: Market) -> float:
    start = time.perf_counter()
    market.step()
    return time.perf_counter() - start


def report(dataset: str, repeats: int) -> None:
    markets = {name: market_for(dataset, each) for name, each in TRAININGS.items()}
    turns = [{name: seconds_of(each) for name, each in markets.items()} for _ in range(repeats)]
    seconds = {name: statistics.median(turn[name] for turn in turns) for name in markets}
    plain = seconds.pop("fedavg")
    ratios = " | ".join(f"{each / plain:.1f}×" for each in seconds.values())
    print(f"| {dataset} | {plain:.2f} s | {ratios} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=list(CAPACITY))
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    print("| data set |", " | ".join(f"`{name}`" for name in TRAININGS), "|")
    for each in arguments.datasets:
        report(each, arguments.repeats)
