"""Draw the last three figures of docs/gallery/free-riding.md, and print their numbers."""

import warnings

from fedmarket import analysis
from fedmarket.sim import MarketWarning
from figures import compared, draw, show


def converging() -> None:
    cells = {name: {"mechanism": name} for name in ("realfm", "equal_share")}
    with compared("converging", cells) as (results, axes):
        for panel, column in zip(
            axes, ("shirker_share", "total_contribution", "accuracy"), strict=True
        ):
            analysis.plot_rounds(results, column, ax=panel)
        show(analysis.intervals(results, ["accuracy", "free_rider_share", "total_contribution"]))
        rounds = results.rounds
        show(
            analysis.intervals(rounds[rounds["round"] == 1], ["free_rider_share", "shirker_share"])
        )
        giving = rounds[rounds["total_contribution"] > 0]
        print(giving.groupby(["cell", "seed"])["round"].max().unstack())


def pay_by_value() -> None:
    cells = {
        "pay_by_value": {},
        "shared_pot": {"mechanism": {"name": "shared_pot", "pot": 6}},
        "by class": {"training.beliefs": "by_class"},
    }
    with compared("pay_by_value", cells) as (results, axes):
        agents = results.collect(lambda run: run.agents)
        for panel, group in zip(axes, ("clean", "random"), strict=False):
            own = agents[agents["group"] == group]
            draw(panel, own, "round", "contribution", "cell", f"samples per {group} device")
            panel.set_ylim(-4, 108)
        analysis.plot_rounds(results, "accuracy", ax=axes[2])
        show(analysis.intervals(agents[agents["round"] > 10], "contribution", ["cell", "group"]))
        random = agents[agents["group"] == "random"]
        print(random.groupby(["cell", "round"])["contribution"].max().unstack().to_string())
        show(analysis.intervals(results, "accuracy"))


def whitewashing() -> None:
    cells = {
        "cheats come back": {},
        "cheats stay": {"events": []},
        "plain auction": {"events": [], "mechanism": {"name": "auction", "budget": 5}},
        "low start": {"mechanism.start": 0.1},
    }
    with compared("whitewashing", cells) as (results, axes):
        agents = results.collect(lambda run: run.agents)
        cheats = agents[(agents["group"] == "cheats") & (agents["cell"] != "low start")]
        returning = agents[agents["cell"] == "cheats come back"]
        draw(axes[0], returning, "round", "reputation", "group", "reputation")
        draw(axes[1], cheats, "round", "payment", "cell", "payment per cheat")
        rounds = results.rounds
        draw(
            axes[2], rounds[rounds["cell"] != "low start"], "round", "accuracy", "cell", "accuracy"
        )
        earned = (
            agents[agents["group"] == "cheats"]
            .groupby(["cell", "seed"])[["payment", "joined"]]
            .sum()
            / 3
        )
        show(analysis.intervals(earned.reset_index(), ["payment", "joined"]))
        show(analysis.intervals(results, "accuracy"))
        show(analysis.paired_differences(results, "plain auction", "accuracy"))
        never = (
            ~agents[agents["group"] == "honest"].groupby(["cell", "seed", "device"])["joined"].any()
        )
        print("honest devices that never win:", never.groupby("cell").mean())


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    converging()
    pay_by_value()
    whitewashing()
