"""The answers and figures of docs/gallery/competition.md.

python docs/scripts/competition.py [prices] [sorting] [leaving] [sabotage]
"""

import itertools
import sys
import warnings

import numpy as np
import pandas as pd
from fedmarket import analysis
from fedmarket.analysis import Run
from fedmarket.sim import Market, MarketWarning, load_scenario, run
from figures import compared, draw, show

SEEDS = 10


def prices() -> None:
    cells = {"two servers": {}, "one server": {"events": []}}
    with compared("second_server", cells, SEEDS) as (sweep, axes):
        rounds = sweep.rounds.eval("price = payments / total_contribution")
        for panel, column in zip(axes, ("price", "accuracy", "server_utility"), strict=True):
            draw(panel, rounds, "round", column, "cell", column.replace("server_", "servers' "))
        runs = sweep.finished.eval("price = payments / total_contribution")
        measures = ["price", "total_contribution", "accuracy", "server_utility", "device_utility"]
        show(analysis.intervals(runs, [*measures, "welfare"]))


def likeness(played: Run) -> pd.DataFrame:
    """The mean cosine between two owners' mixes of labels: in one federation, and anywhere."""
    holdings = Market(played.path).open_round().game.truth.holdings
    mixes = holdings.label_mix / np.linalg.norm(holdings.label_mix, axis=1, keepdims=True)
    rows = played.read_agents(rounds=played.window[-1:])
    where = rows["server" if "server" in rows else "joined"].to_numpy()
    cosines, pairs = mixes @ mixes.T, ~np.eye(len(rows), dtype=bool)
    together = pairs & (where[:, None] == where) & rows["joined"].to_numpy()
    figures = {"within": cosines[together].mean(), "anywhere": cosines[pairs].mean()}
    figures["excess"] = figures["within"] - figures["anywhere"]
    figures |= {"federations": len(set(where[rows["joined"]]))}
    means = played.read_agents(["accuracy", "accuracy_alone"], played.window).mean()
    return pd.DataFrame([figures | {"own": means["accuracy"], "alone": means["accuracy_alone"]}])


def sorting() -> None:
    opened = {f"servers.{name}.entry": "open" for name in "abc"}
    cells = {"three by consent": {}, "three open": opened, "one for all": {"servers": "none"}}
    with compared("like_with_like", cells, SEEDS, panels=2) as (sweep, axes):
        table = sweep.collect(likeness)
        show(
            analysis.intervals(
                table, ["federations", "within", "anywhere", "excess", "own", "alone"]
            )
        )
        show(analysis.paired_differences(table, "one for all", "own"))
        for panel, (labels, played) in zip(
            axes, [it for it in sweep.runs() if it[0]["seed"] == 0], strict=False
        ):
            analysis.plot_who_went_where(played, panel).set_title(labels["cell"], fontsize="medium")


def leaving() -> None:
    with compared("rivals", {"all": {}}, 2 * SEEDS, panels=2) as (sweep, axes):
        devices = analysis.by_device(sweep).rename(columns={"devices.large.rivalry": "rivalry"})
        by_group = devices.groupby(["rivalry", "seed", "group"], as_index=False)
        table = by_group[["joined", "accuracy"]].mean()
        values = table["rivalry"].unique().tolist()
        for panel, column, label in zip(
            axes, ("joined", "accuracy"), ("share joined", "accuracy"), strict=True
        ):
            draw(panel, table, "rivalry", column, "group", label)
            panel.set_xscale("symlog", linthresh=0.1, linscale=0.6)
            panel.set_xticks(values, [f"{each:g}" for each in values])
            panel.set(xlabel="the large firm's rivalry", xlim=(-0.01, 4))
        axes[0].set_ylim(0, 1.05)
        large = table[table["group"] == "large"]
        show(large.groupby("rivalry", as_index=False)["joined"].agg(lambda it: (it > 0.5).sum()))
        show(analysis.intervals(table, "accuracy", ["group", "rivalry"]))


def conduct(played: Run) -> pd.DataFrame:
    rows = played.read_agents(["joined", "mode", "accuracy", "utility"])
    rows = rows.assign(sabotaging=rows["mode"] == "sabotage")
    return rows.groupby("round", as_index=False)[
        ["joined", "sabotaging", "accuracy", "utility"]
    ].mean()


def sabotage() -> None:
    median = {"training.algorithm": "median"}
    cells = {"mean": {}, "median": median}
    cells["mean, no rivalry"] = {"devices.all.rivalry": 0}
    with compared("sabotage", cells, SEEDS) as (sweep, axes):
        table = sweep.collect(conduct)
        labels = {
            "sabotaging": "share sabotaging",
            "joined": "share joined",
            "accuracy": "devices' accuracy",
        }
        for panel, (column, label) in zip(axes, labels.items(), strict=True):
            draw(panel, table, "round", column, "cell", label)
        late = (
            table[table["round"] > 6]
            .groupby(["cell", "seed"], as_index=False)
            .mean(numeric_only=True)
        )
        show(analysis.intervals(late, ["sabotaging", "joined", "accuracy", "utility"]))
        errors = sweep.rounds.groupby("cell", as_index=False)["belief_error"].mean()
        show(errors)
    for algorithm, count in itertools.product(("fedavg", "median"), (1, 3, 7)):
        modes = ["sabotage"] * count + ["honest"] * (7 - count)
        scripts = [
            {"name": "script", "actions": [{"contribution": 40, "mode": it}]} for it in modes
        ]
        keys = {"rounds": 1, "devices.all.strategy": scripts, "training.algorithm": algorithm}
        runs = (run(load_scenario("sabotage", keys | {"seed": seed})) for seed in range(SEEDS))
        print(
            f"{algorithm}, {count} made to: {np.mean([it.result()['accuracy'] for it in runs]):.3f}"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    for name in sys.argv[1:] or ("prices", "sorting", "leaving", "sabotage"):
        globals()[name]()
