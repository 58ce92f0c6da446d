"""Draw the figures of the gallery on time, and print its numbers.

Name some parts to run only those.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from fedmarket import analysis
from fedmarket.analysis.plots.style import COLOURS, finish
from fedmarket.sim import Market, MarketWarning, audit, load_scenario, run
from figures import IMAGES, compared, draw, show
from matplotlib.figure import Figure

DEADLINES = (0.4, 0.7, 1, 1.5, 2.5, 4.5, 8, 13)


def deadline() -> None:
    cells = {str(each): {"server.deadline": each} for each in DEADLINES}
    with compared("deadline", cells, seeds=8) as (results, axes):

        def labelled(table: pd.DataFrame) -> pd.DataFrame:
            return table.assign(deadline=table["cell"].astype(str).astype(float), all="")

        summary = labelled(results.summary)
        draw(axes[0], summary, "deadline", "server_utility", "all", "server's utility")
        draw(axes[1], summary, "deadline", "accuracy", "all", "accuracy")
        agents = results.collect(lambda each: each.agents[each.agents["round"].isin(each.window)])
        given = labelled(agents).groupby(["group", "deadline", "seed"])["contribution"].mean()
        draw(axes[2], given.reset_index(), "deadline", "contribution", "group", "samples given")
        for panel in axes:
            panel.set(xscale="log", xlabel="deadline, in seconds")
            panel.set_xticks(DEADLINES, map(str, DEADLINES))
            panel.minorticks_off()
        axes[2].legend(fontsize="small", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
        # The price is fixed, so a cheaper second changes nothing but the server's bill.
        summary["patient"] = summary["server_utility"] + (0.5 - 0.05) * summary["duration"]
        shown = ["server_utility", "patient", "accuracy", "duration"]
        show(analysis.intervals(summary, shown, ["deadline"]))
        show(analysis.paired_differences(summary, 2.5, "server_utility", "deadline"))
        print(given.groupby(["deadline", "group"]).mean().unstack())


def agreement() -> None:
    figure = Figure((10, 2.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    amounts, key = np.arange(40, 201), "devices.silos.strategy.contribution"
    audits = (audit(run(load_scenario("agreement", {key: int(m), "rounds": 2}))) for m in amounts)
    needed = pd.Series([each.discount_needed for each in audits], amounts)
    left.plot(needed[needed < 1], color=COLOURS[0])
    left.fill_between(amounts, 1, where=needed > 1, color="0.9", label="no patience will do")
    finish(left, "samples that each agrees to give", "discount factor needed", legend=True)
    left.set(xlim=(40, 200), ylim=(0, 1))
    print(needed[needed < 1].iloc[[0, -1]], needed.idxmin(), needed.min(), needed[100])

    market = Market(load_scenario("agreement"))
    while market.running:
        with market.open_round() as opened:
            opened.choose({0: 0} if opened.number >= 4 else {})
    broken, kept = run(market).agents, run("agreement").agents
    gain = (broken["utility"] - kept["utility"]).to_numpy().reshape(-1, 8)
    for colour, device in enumerate((0, 5, 7)):
        rounds = np.arange(len(gain)) + 1
        right.plot(rounds, gain[:, device], ".-", color=COLOURS[colour], label=f"silo {device}")
    finish(right, "round; silo 0 gives nothing from round 4", "utility, less the agreed one", True)
    right.legend(fontsize="small", frameon=False, loc="lower left")
    print(gain[[3, -1]].round(4), broken["contribution"].tail(8).tolist())
    figure.savefig(IMAGES / "agreement.png", dpi=80)


def beliefs() -> None:
    """The belief as calibrated, against the mean of six trainings."""
    group = {"count": 12, "cost": 0.001, "capacity": 100}
    group["strategy"] = {"name": "fixed", "contribution": 100}
    patterns = {
        "half": {"devices.all.availability": 0.5},
        "a tenth": {"devices.all.availability": 0.1},
        "mixed": {"devices.all.availability": [1, 0.5, 0.1, 0.05] * 3},
        "cohort": {"server.cohort": 2},
        "unbiased": {"devices.all.availability": 0.2, "server.unbiased_weights": True},
    }
    for partition in "iid", {"name": "dirichlet", "alpha": 0.2}:
        training = {"dataset": "digits", "model": "logistic", "partition": partition}
        base = {"rounds": 6, "devices": {"all": group}, "mechanism": "equal_share"}
        for name, changes in patterns.items():
            runs = [
                run(load_scenario(base | {"training": training, "seed": seed}, changes)).rounds
                for seed in range(3)
            ]
            off = [each["expected_accuracy"][0] - each["accuracy"].mean() for each in runs]
            spread = np.mean([each["accuracy"].std() for each in runs])
            print(partition, name, f"off by {np.abs(off).mean():.3f}, spread {spread:.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    for part in sys.argv[1:] or ("deadline", "agreement", "beliefs"):
        globals()[part]()
