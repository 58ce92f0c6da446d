"""Time `consortium` against retraining each coalition in a plain PyTorch loop.

    python benchmarks/consortium.py [--owners N] [--seeds N]

Both take the same steps, and score each member by its AUC. The plain loop is timed on every
`--every`-th coalition of one seed, and scaled up by the number of members that it trained.
`consortium` is timed whole, with its workers' start, its payments and its page.
"""

import argparse
import copy
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from fedmarket.sim import consortium
from sklearn.metrics import roc_auc_score
from torch import nn

ROWS, COLUMNS = 200, 20
ROUNDS, STEPS, BATCH, RATE = 60, 5, 64, 0.1
MODELS = {
    "logistic": lambda: nn.Linear(COLUMNS, 2),
    "mlp": lambda: nn.Sequential(nn.Linear(COLUMNS, 64), nn.ReLU(), nn.Linear(64, 2)),
}


def table(owners: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    x = random.normal(size=(owners * ROWS, COLUMNS))
    y = x.sum(axis=1) / 2 + random.logistic(size=len(x)) > 0
    names = np.repeat([f"owner {each}" for each in range(owners)], ROWS)
    return pd.DataFrame(x).add_prefix("x").assign(y=y, owner=names)


def plain(rows: pd.DataFrame, members: tuple[str, ...], model: str) -> list[float]:
    """One coalition's scores, as a short script would get them."""
    parts = [rows[rows["owner"] == name] for name in members]
    x = [torch.tensor(each.filter(like="x").to_numpy(), dtype=torch.float32) for each in parts]
    y = [torch.tensor(each["y"].to_numpy(), dtype=torch.int64) for each in parts]
    known = ROWS * 4 // 5
    spread, mean = torch.std_mean(torch.cat([each[:known] for each in x]), dim=0)
    x = [(each - mean) / spread for each in x]
    shared = MODELS[model]()
    local = copy.deepcopy(shared)
    optimizer = torch.optim.SGD(local.parameters(), RATE)
    for _ in range(ROUNDS):
        total = {name: torch.zeros_like(each) for name, each in shared.state_dict().items()}
        for inputs, labels in zip(x, y, strict=True):
            local.load_state_dict(shared.state_dict())
            for batch in torch.randint(known, (STEPS, BATCH)):
                optimizer.zero_grad()
                nn.functional.cross_entropy(local(inputs[batch]), labels[batch]).backward()
                optimizer.step()
            for name, each in local.state_dict().items():
                total[name] += each / len(members)
        shared.load_state_dict(total)
    with torch.no_grad():
        tested = zip((shared(each[known:]).softmax(1)[:, 1] for each in x), y, strict=True)
        return [float(roc_auc_score(labels[known:], chances)) for chances, labels in tested]


def time_plain(rows: pd.DataFrame, model: str, every: int) -> tuple[float, float]:
    """The seconds for one seed, and the mean score with everyone."""
    names = rows["owner"].unique().tolist()
    coalitions = [it for size in range(len(names), 0, -1) for it in combinations(names, size)]
    plain(rows, coalitions[-1], model)
    start, timed = time.perf_counter(), coalitions[::every]
    scores = [plain(rows, each, model) for each in timed]
    scale = sum(map(len, coalitions)) / sum(map(len, timed))
    return (time.perf_counter() - start) * scale, float(np.mean(scores[0]))


def time_ours(file: Path, model: str, seeds: int, workers: int) -> tuple[float, float]:
    """The seconds for all the seeds, and the mean score with everyone."""
    start, out = time.perf_counter(), file.with_name(f"{model}-{workers}")
    keys = {"model": model, "metric": "auc", "seeds": seeds, "workers": workers}
    found = consortium(file, out, owner="owner", label="y", coalitions=4095, **keys)
    return time.perf_counter() - start, float(found.owners["together"].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in ("--owners", 8), ("--seeds", 20), ("--every", 2):
        parser.add_argument(flag, type=int, default=default)
    asked = parser.parse_args()
    rows, cores = table(asked.owners), torch.get_num_threads()
    torch.set_num_threads(1)  # more threads slow such small steps down
    print(f"model, seconds of the plain loop, of 1 core, of {cores}; ratios; AUC of each")
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(file := Path(folder, "owners.csv"), index=False)
        for model in MODELS:
            slow, theirs = time_plain(rows, model, asked.every)
            (one, ours), (all_, _) = (time_ours(file, model, asked.seeds, it) for it in (1, cores))
            slow *= asked.seeds
            print(
                f"{model:9} {slow:6.0f} {one:6.1f} {all_:6.1f}   {slow / one:5.1f}× "
                f"{slow / all_:5.1f}×   {theirs:.3f} {ours:.3f}"
            )


if __name__ == "__main__":
    main()
