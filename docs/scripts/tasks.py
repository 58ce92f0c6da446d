"""Print the tables of docs/gallery/checks.md.

    python docs/scripts/tasks.py beliefs
    python docs/scripts/tasks.py pooled heart-disease.csv randhie.csv

The first has the beliefs' errors, as `beliefs.py` measures them. The second sets a federation in
which all give all beside scikit-learn, fitted to the same rows and tested on the same rows.
"""

import sys
import warnings
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import pandas as pd
import torch
from beliefs import Wandering
from fedmarket.sim import Market, MarketWarning, load_scenario, run
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from torch import nn


def letters() -> dict[str, Any]:
    """Python's language reference, in passages of 24 characters."""
    text = " ".join(" ".join(topics.values()).split()).encode("ascii", "ignore")
    ids = np.frombuffer(text[: 1400 * 24], np.uint8).reshape(-1, 24)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


class Trigrams(nn.Module):
    """Predicts a character from the two before it."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.embed, self.out = nn.Embedding(classes, 16), nn.Linear(32, classes)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        last = self.embed(tokens)
        return self.out(torch.cat([last, nn.functional.pad(last, (0, 0, 1, 0))[:, :-1]], dim=2))


SCORES = {
    "`auc`, digits": {"metric": "auc"},
    "`macro_f1`, digits": {"metric": "macro_f1"},
    "`r2`, Friedman's function": {
        "task": "regression",
        "dataset": make_friedman1(1800, noise=1.0, random_state=0),
    },
    "`likelihood`, characters": {
        "task": "next_token",
        "dataset": letters,
        "model": Trigrams,
        "learning_rate": 2.0,
        "communication_rounds": 4,
    },
}
HELD = {
    "IID": {},
    "Dirichlet 0.2": {"training.partition": {"name": "dirichlet", "alpha": 0.2}},
    "qualities 1 to 0.1": {"devices.all.quality": np.linspace(1, 0.1, 8).tolist()},
}


def misses(training: dict[str, Any], held: str, beliefs: str, seed: int, rounds: int = 40) -> Any:
    """The mean squared error of the belief, and the score's variance over the rounds."""
    devices = {"count": 8, "cost": 0.002, "capacity": 100, "strategy": Wandering()}
    keys = {"seed": seed, "rounds": rounds, "mechanism": "equal_share", "devices": {"all": devices}}
    keys["training"] = training | {"beliefs": beliefs, "individual_curves": 1}
    log = run(load_scenario(keys, HELD[held])).rounds.query("total_claimed > 0")
    return (log.eval("expected_accuracy - accuracy") ** 2).mean(), log["accuracy"].var()


def belief_rows() -> Any:
    """Root mean square errors in points, beside how much the score itself varies."""
    for name, training in SCORES.items():
        for held in HELD:
            if training.get("task") == "next_token" and "Dirichlet" in held:
                continue  # passages have no classes
            (pooled, spread), (by_class, _) = (
                100 * np.sqrt(np.mean([misses(training, held, it, s) for s in range(3)], axis=0))
                for it in ("pooled", "by_class")
            )
            figures = {"pooled": pooled, "by class": by_class, "the score's own spread": spread}
            yield {"score": name, "devices hold": held} | {
                k: f"{v:#.2g}" if v < 1 else f"{v:.1f}" for k, v in figures.items()
            }


def beside_pooled(training: dict[str, Any], seed: int) -> tuple[float, float]:
    """The federation's score, and that of scikit-learn."""
    has_owners = "owner" in training["dataset"]
    group = {"owners": "all"} if has_owners else {"count": 4}
    devices = {"all": group | {"cost": 0.0001, "strategy": {"name": "fixed", "contribution": 1e6}}}
    curve = {"form": "sqrt", "a_opt": 0.9, "k": 1}  # which spares the calibration
    keys = {"seed": seed, "rounds": 1, "mechanism": "equal_share", "devices": devices}
    market = Market(keys | {"training": training, "curve": curve})
    ours, trainer = run(market).result()["accuracy"], market.core.state.source.trainer
    data, rows = trainer.match.data, np.concatenate(list(trainer.shares.values()))
    x, y = data.x_train[rows].numpy(), data.y_train[rows].numpy()
    if training.get("task") == "regression":
        return ours, r2_score(data.y_test, LinearRegression().fit(x, y).predict(data.x_test))
    chances = LogisticRegression(max_iter=1000).fit(x, y).predict_proba(data.x_test)
    chances = chances[:, 1] if len(data.labels) == 2 else chances
    return ours, roc_auc_score(data.y_test, chances, multi_class="ovr")


def pooled_rows(heart: str, visits: str) -> Any:
    """Means over ten seeds, and the 95% interval of the difference."""
    label, patients = "heart_disease_status", pd.read_csv(heart)
    table = {"label": label, "owner": "dataset_location", "ignore": ["id"]}
    ill = patients.assign(**{label: patients[label] > 0})
    auc, r2 = {"metric": "auc", "model": "logistic"}, {"task": "regression", "model": "linear"}
    cases = {
        "heart disease, ill or not": auc | {"dataset": table | {"file": ill}},
        "heart disease, five grades": auc | {"dataset": table | {"file": heart}},
        "diabetes": r2 | {"dataset": "diabetes"},
        "RAND's visits": r2 | {"dataset": {"file": visits, "label": "mdvis"}},
    }
    for name, training in cases.items():
        ours, theirs = np.transpose([beside_pooled(training, seed) for seed in range(10)])
        gap = (
            f"{np.mean(ours - theirs):+.3f} ± {2.262 * np.std(ours - theirs, ddof=1) / 10**0.5:.3f}"
        )
        means = {"federated": f"{ours.mean():.3f}", "scikit-learn": f"{theirs.mean():.3f}"}
        yield {"data": name, **means, "difference": gap}


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    rows = belief_rows() if sys.argv[1] == "beliefs" else pooled_rows(*sys.argv[2:])
    for number, row in enumerate(rows):
        for cells in ([row, ["---"] * len(row)] if number == 0 else []) + [row.values()]:
            print("|", " | ".join(cells), "|", flush=True)
