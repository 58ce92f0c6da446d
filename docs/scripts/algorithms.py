"""Draw the figures of the gallery on models and averages, and print its numbers.

python docs/scripts/algorithms.py [sparse_rewards] [personal_models] [robust_averages] [beliefs]
"""

import sys
import tempfile
import warnings

import numpy as np
import pandas as pd
from beliefs import DATA, SEEDS, Wandering
from fedmarket import analysis
from fedmarket.analysis.plots.style import finish, pen
from fedmarket.sim import MarketWarning, audit, load_scenario, run, sweep
from figures import compared, draw, show
from joblib import Parallel, delayed

FEDAVG = {"training.algorithm": "fedavg"}
EVERYTHING = {"devices.all.strategy": {"name": "fixed", "contribution": 100}}


def at_the_end(results: analysis.Sweep) -> pd.DataFrame:
    return results.collect(lambda each: each.read_agents(None, each.window))


def sparse_rewards() -> None:
    cells = {"sparse rewards": {}, "one model": FEDAVG, "realfm": FEDAVG | {"mechanism": "realfm"}}
    with compared("sparse_rewards", cells) as (results, axes):
        columns = "free_rider_share", "total_contribution", "accuracy"
        for panel, column in zip(axes, columns, strict=True):
            analysis.plot_rounds(results, column, ax=panel)
        show(analysis.intervals(results, [*columns, "welfare", "own_belief_error"]))
        show(analysis.intervals(at_the_end(results), ["contribution", "local_optimum"], ["cell"]))
    sizes = [1, 2, 5, 20, 100]
    fixed = [{"name": "fixed", "contribution": each} for each in sizes]
    with tempfile.TemporaryDirectory() as folder:
        scenario = load_scenario("sparse_rewards", EVERYTHING | {"rounds": 1})
        one = [{"name": f"{it['contribution']}", "device.0.strategy": it} for it in fixed]
        agents = at_the_end(sweep(scenario, folder, cells=one))
        agents["first"] = agents["device"] == 0
        show(analysis.intervals(agents, "model_accuracy", ["cell", "first"]))
    for seed in range(3):
        result = run(load_scenario("sparse_rewards", {"seed": seed}))
        found = audit(result, train=True, group=0, names=0, horizon=0)
        low, high = found.measured_regret_low, found.measured_regret_high
        print(f"seed {seed}: measured regret {found.measured_regret:.3f} ({low:.3f} to {high:.3f})")


def personal_models() -> None:
    ways, alphas = ("none", "finetune", "ditto"), (2, 0.5, 0.2, 0.05)
    cells = {
        f"{way} {alpha}": {"training.personalise": way, "training.partition.alpha": alpha}
        for way in ways
        for alpha in alphas
    }
    with compared("personal_models", cells, panels=2) as (results, axes):
        agents = at_the_end(results)
        agents[["personalise", "alpha"]] = agents["cell"].str.split(expand=True)
        agents["alpha"], agents["joined"] = agents["alpha"].astype(float), 1.0 * agents["joined"]
        agents["gain"] = agents["utility"] - agents["utility_alone"]
        labels = "share that joins", "samples per device"
        for panel, column, label in zip(axes, ("joined", "contribution"), labels, strict=True):
            draw(panel, agents, "alpha", column, "personalise", label)
            panel.set_xscale("log")
            panel.set_xticks(alphas, [f"{each:g}" for each in alphas])
            panel.minorticks_off()
        axes[0].set_ylim(0, 1.05)
        show(analysis.intervals(agents, ["joined", "contribution", "gain"], ["cell"]))
        show(analysis.intervals(results, ["own_belief_error", "accuracy"]))


def robust_averages() -> None:
    ways = {
        "by the sample": {"mechanism": {"name": "shared_pot", "pot": 8}},
        "by Shapley value": {},
        "by agreement": {"valuation": "agreement"},
    }
    algorithms, groups = ("fedavg", "median"), ["honest", "plain", "noise", "delta"]
    cells = {
        f"{way}, {each}": keys | {"training.algorithm": each}
        for way, keys in ways.items()
        for each in algorithms
    }
    with compared("robust_averages", cells) as (results, axes):
        show(pay := analysis.intervals(at_the_end(results), "payment", ["cell", "group"]))
        show(analysis.intervals(results, ["accuracy", "total_contribution"]))
        pay = pay.set_index(["cell", "group"])
        for panel, way in zip(axes, ways, strict=True):
            for number, each in enumerate(algorithms):
                own = pay.loc[f"{way}, {each}"].loc[groups]
                spread = [own["mean"] - own["low"].clip(0), own["high"] - own["mean"]]
                places, colour = np.arange(4) + 0.4 * number - 0.2, pen(number)["color"]
                panel.bar(places, own["mean"], 0.4, yerr=spread, label=each, color=colour)
            finish(panel, "", "pay per device", legend=True).set_title(way, fontsize="medium")
            panel.set_xticks(range(4), groups)
            panel.set_ylim(0, 1.05 * pay["high"].max())


ALGORITHMS = "fedavg", "median", "trimmed_mean", "krum", "sparse_rewards"
TRAININGS: dict[str, dict] = {f"`{it}`": {"training.algorithm": it} for it in ALGORITHMS}
for way in "finetune", "ditto":
    TRAININGS[f"`{way}`"] = keys = {"training.personalise": way}
    TRAININGS[f"`{way}`, with no falling back"] = keys | {"devices.all.falls_back": False}
HOLDINGS = {name: DATA[name] for name in ("IID", "qualities 1 to 0.1", "Dirichlet 0.2")}
HOLDINGS["Dirichlet 0.2, own tests"] = DATA["Dirichlet 0.2"] | {"devices.all.tests_on": "own"}


def mean_square_miss(training: dict, holdings: dict, seed: int) -> float:
    """Of the model that each device which joins is handed, in a new federation in every round."""
    warnings.simplefilter("ignore", MarketWarning)
    devices = {"count": 8, "cost": 0.002, "capacity": 100, "strategy": Wandering()}
    keys = {"seed": seed, "rounds": 30, "mechanism": "equal_share", "training": {}}
    result = run(load_scenario(keys | {"devices": {"all": devices}}, training | holdings))
    joined = result.agents[result.agents["joined"]]
    expected = result.rounds.set_index("round")["expected_accuracy"][joined["round"]].to_numpy()
    return (
        (joined.get("expected_model_accuracy", expected) - joined["received_accuracy"]) ** 2
    ).mean()


def beliefs() -> None:
    print("| training |", " | ".join(HOLDINGS), "|")
    with Parallel(-1) as parallel:
        for name, training in TRAININGS.items():
            asked = [(training, each, seed) for each in HOLDINGS.values() for seed in SEEDS]
            squares = parallel(delayed(mean_square_miss)(*each) for each in asked)
            errors = 100 * np.sqrt(np.reshape(squares, (len(HOLDINGS), -1)).mean(axis=1))
            print(f"| {name} |", " | ".join(f"{each:.1f}" for each in errors), "|", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    for part in sys.argv[1:] or ("sparse_rewards", "personal_models", "robust_averages", "beliefs"):
        globals()[part]()
