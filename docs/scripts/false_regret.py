"""Print how often the audit by training finds regret where there is none.

It first finds an equilibrium of a small market by training every choice of every device. Then it
audits that play 40 times, each with other luck. It reaches into the audit to do so.
"""

import warnings
from dataclasses import replace

import numpy as np
from fedmarket.agents import STAY_OUT
from fedmarket.agents.random_streams import RandomStreams
from fedmarket.analysis import Run
from fedmarket.sim import MarketWarning, run
from fedmarket.sim.auditing.last_round import LastRound, last_round
from fedmarket.sim.auditing.measured_regret import REPLICATES, measure_regret
from fedmarket.sim.auditing.retraining import Retraining

DEVICES, CAPACITY = 4, 12
MARKET = {
    "rounds": 5,
    "devices": {"all": {"count": DEVICES, "cost": 0.012, "capacity": CAPACITY}},
    "mechanism": "equal_share",
    "training": {"partition": "shards", "model": "logistic", "communication_rounds": 5},
}
CHOICES = [STAY_OUT, *range(CAPACITY + 1)]
DRAWS, SEEDS = 200, range(1, 41)


def mean_utilities(played: Run, last: LastRound, row: int) -> np.ndarray:
    """What each choice brings a device, over many draws of luck."""
    replicates = map(Retraining(played, last).replicate, range(DRAWS))
    tries = [(row, amount) for amount in CHOICES]
    return np.mean([list(each.utilities(tries)) for each in replicates], axis=0)


def trained_equilibrium(played: Run) -> LastRound:
    """Devices take turns at their best choice by training, until none would move."""
    last, content = last_round(played), 0
    for row in list(range(DEVICES)) * 10:
        best = CHOICES[mean_utilities(played, last, row).argmax()]
        content = content + 1 if best == last.choice[row] else 1
        last = replace(last, choice=np.where(np.arange(DEVICES) == row, best, last.choice))
        if content == DEVICES:
            return last
    raise RuntimeError("best responses did not come to rest")


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    played = run(MARKET)
    rest = trained_equilibrium(played)
    audits = [
        measure_regret(
            played, replace(rest, streams=RandomStreams(seed)), np.arange(DEVICES), REPLICATES, None
        )
        for seed in SEEDS
    ]
    alarms = sum(each.fields()["measured_regret_low"] > 0 for each in audits)
    estimate = np.mean([each.fields()["measured_regret"] for each in audits])
    print(f"At {rest.choice.tolist()}, the lower bound is above 0 in {alarms} of {len(audits)}.")
    print(f"The estimate itself is {estimate:.4f} on average.")
