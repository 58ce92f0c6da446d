"""How often a consortium's intervals and advice are right, on invented tables of four owners.

    python docs/scripts/consortium.py [TABLES]

The truth is what models that train on all of a table's rows score on 20,000 new rows an owner. To
save time, training takes 12 communication rounds, at three times the usual rate.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from fedmarket.sim import consortium

SIZES, COLUMNS = {"a": 400, "b": 200, "c": 120, "d": 80}, 15
CUTS = {"accuracy": 0.0, "balanced_accuracy": 1.0, "auc": 1.0, "r2": None}
"""A label says whether a noisy sum is above the cut. With none, it is the sum itself."""
FIGURES = ("alone", "together", "gain", "effect", "value", "payment")


def owners(random: np.random.Generator, sizes: dict[str, int], metric: str, scrambled: str) -> Any:
    data = {}
    for name, size in sizes.items():
        x = random.normal(size=(size, COLUMNS))
        y = x.sum(axis=1) / np.sqrt(COLUMNS) + 0.6 * random.normal(size=size)
        y = random.permutation(y) if name == scrambled else y
        data[name] = x, y if CUTS[metric] is None else y > CUTS[metric]
    return data


def trial(metric: str, scrambled: str, seed: int) -> dict[str, float]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    random, task = np.random.default_rng(seed), "regression" if metric == "r2" else "classification"
    rate = 0.06 if metric == "r2" else 0.3
    keys = {"training.communication_rounds": 12, "training.learning_rate": rate}
    ask = partial(consortium, task=task, metric=metric, overrides=keys)
    found = ask(data := owners(random, SIZES, metric, scrambled)).owners.set_index("name")
    if scrambled:
        is_last = found["value"].idxmin() == scrambled
        return {"left out": found["left_out"][scrambled], "last": is_last}
    true = ask((data, owners(random, dict.fromkeys(SIZES, 20_000), metric, "")), seeds=4).owners
    covered = {
        it: true.set_index("name")[it].between(found[f"{it}_low"], found[f"{it}_high"]).mean()
        for it in FIGURES
    }
    return covered | {"kept together": found["federation"].nunique() == 1}


if __name__ == "__main__":
    seeds, rows = range(int(sys.argv[1]) if sys.argv[1:] else 50), {}
    with ProcessPoolExecutor() as pool:
        for metric in CUTS:
            trials = (pool.map(partial(trial, metric, each), seeds) for each in ("", "b"))
            rows[metric] = pd.concat([pd.DataFrame(list(each)).mean() for each in trials])
    print((100 * pd.DataFrame(rows).T).round().to_string())
