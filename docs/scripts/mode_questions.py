"""Draw the figures of the gallery on modes, and print its numbers.

Name some parts to run only those.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from fedmarket import analysis
from fedmarket.agents import STAY_OUT, Choice, Device
from fedmarket.analysis.plots.style import COLOURS, finish
from fedmarket.sim import Market, MarketWarning, load_scenario, run
from figures import IMAGES, compared, draw, show
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def in_window(results: analysis.Sweep) -> pd.DataFrame:
    return results.collect(lambda each: each.agents[each.agents["round"].isin(each.window)])


def draw_modes(axes: Axes, agents: pd.DataFrame, by: str, modes: list[str], label: str) -> None:
    """A bar for each value of `by`, divided among the modes."""
    shares = pd.crosstab(agents[by], agents["mode"].replace("", "stays out"), normalize="index")
    shares = shares.reindex(index=agents[by].unique(), columns=[*modes, "stays out"], fill_value=0)
    colours = [*COLOURS[: len(modes)], "0.85"]
    shares.plot.bar(ax=axes, stacked=True, color=colours, rot=0, width=0.8)
    finish(axes, label, "share of devices")
    axes.legend(fontsize="small", edgecolor="none", loc="center left", bbox_to_anchor=(1, 0.5))
    print(shares.round(2).to_string())


def privacy_pot() -> None:
    pots = (0.2, 1, 5, 25)
    cells = {
        f"{by} {pot}": {"mechanism.by": by, "mechanism.pot": pot}
        for by in ("rho", "samples")
        for pot in pots
    }
    with compared("privacy_pot", cells, panels=2) as (results, axes):

        def labelled(table: pd.DataFrame) -> pd.DataFrame:
            parts = table["cell"].astype(str).str.split(expand=True)
            return table.assign(by="by " + parts[0], pot=parts[1].astype(float))

        draw(axes[0], labelled(results.summary), "pot", "accuracy", "by", "accuracy")
        axes[0].set_xscale("log")
        axes[0].set_xticks(pots, map(str, pots))
        agents = labelled(in_window(results))
        modes = ["secretive", "private", "relaxed", "open"]
        draw_modes(axes[1], agents[agents["by"] == "by rho"], "pot", modes, "pot, shared by rho")
        show(analysis.intervals(results, ["accuracy", "belief_error", "server_utility"]))


def spot_checks() -> None:
    chances, fines = np.arange(0.0125, 0.6, 0.025), np.arange(0, 8.1, 0.4)
    figure = Figure((10, 2.8), layout="constrained")
    axes = figure.subplots(1, 2)
    strategies = {
        "best_response": "best_response",
        "bandit": {"name": "bandit", "arms": 2, "recency": 0},
    }
    for panel, (name, strategy) in zip(axes, strategies.items(), strict=True):
        changes = {"events": [], "devices.phones.strategy": strategy}
        changes |= {"rounds": 60 if name == "bandit" else 2, "dynamics.order": "simultaneous"}
        forging = [[forgers(changes, chance, fine) for chance in chances] for fine in fines]
        cells = panel.pcolormesh(chances, fines, forging, cmap="Oranges", vmin=0, vmax=1)
        smooth = np.linspace(-0.2, 8.2, 100)
        panel.plot(1 / (2 + smooth), smooth, color="black", label="1 / (2 + fine)")
        finish(panel, "chance of a check", "fine", legend=True).set_title(name, fontsize="medium")
        pays = chances < 1 / (2 + fines[:, None])
        print(name, pays.size, [np.array(forging)[side].mean().round(3) for side in (pays, ~pays)])
    figure.colorbar(cells, label="share of devices that forge")
    figure.savefig(IMAGES / "spot_checks.png", dpi=80)


def forgers(changes: dict, chance: float, fine: float) -> float:
    detector = {"detector.chance": float(chance), "detector.fine": float(fine)}
    result = run(load_scenario("spot_checks", changes | detector))
    late = result.agents[result.agents["round"].isin(result.window)]
    return (late["claimed"] > late["contribution"]).mean()


def rational_cheats() -> None:
    cells = {"none": {"detector": "none"}}
    cells |= {
        name: {"detector": {"name": name, "fine": 1}} for name in ("cosine", "novelty", "shapley")
    }
    with compared("rational_cheats", cells, panels=2) as (results, axes):
        agents = in_window(results)
        tempted = agents[agents["group"] == "tempted"]
        draw_modes(
            axes[0], tempted, "cell", ["honest", "sloppy", "plain", "noise", "delta"], "detector"
        )
        means = agents.groupby(["cell", "group"], sort=False)["utility"].mean().unstack()
        means.plot.bar(ax=axes[1], color=["0.6", "0.2"], rot=0)
        finish(axes[1], "detector", "utility per round", legend=True)
        print(means.round(2), agents.groupby(["cell", "group"])["flagged"].mean().astype(float))
        show(analysis.intervals(results, "accuracy"))


def beliefs() -> None:
    """The belief against training, for random modes and amounts in each of 20 rounds."""
    for preset, group in ("privacy_pot", "phones"), ("rational_cheats", "tempted"):
        misses, accuracies = [], []
        for seed in range(3):
            changes = {"seed": seed, "mechanism": "equal_share", "detector": "none", "rounds": 20}
            market = Market(load_scenario(preset, changes))
            random, modes = np.random.default_rng(seed), list(market.settings.devices[group].modes)
            for _ in range(20):
                opened = market.open_round()
                given = {
                    each.number: Choice(
                        random.integers(1, each.capacity) if random.random() < 0.8 else STAY_OUT,
                        random.choice(modes) if each.group == group else 0,
                    )
                    for each in market.agents_by_type[Device]
                }
                opened.choose(given)
                opened.train()
                numbers = [[*modes, ""].index(each) % len(modes) for each in opened.modes]
                expected = opened.game.in_modes(np.array(numbers)).expected(opened.choices)[0]
                misses.append(expected - opened.accuracy)
                accuracies.append(opened.accuracy)
                opened.settle()
                opened.close()
        print(f"{preset}: off by {np.abs(misses).mean():.3f}, too high by {np.mean(misses):.3f}")
        print(f"  accuracies from {min(accuracies):.2f} to {max(accuracies):.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    for part in sys.argv[1:] or ("privacy_pot", "spot_checks", "rational_cheats", "beliefs"):
        globals()[part]()
