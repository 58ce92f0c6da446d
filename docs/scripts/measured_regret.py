"""Print the figures on the audit by training in docs/reference/beliefs.md.

python docs/scripts/measured_regret.py [markets | planner]
"""

import sys
import warnings

from fedmarket.sim import MarketWarning, Scenario, audit, load_scenario, run

EIGHT = {"count": 8, "cost": 0.002, "capacity": 100}
MARKETS = {
    "two shards each, `equal_share`": {
        "rounds": 20,
        "devices": {"all": EIGHT},
        "mechanism": "equal_share",
        "training": {"partition": "shards"},
        "dynamics": {"order": "sequential"},
    },
    "four with 90% random labels, Stackelberg price": {
        "rounds": 10,
        "devices": {"all": EIGHT | {"quality": [1] * 4 + [0.1] * 4}},
        "mechanism": "posted_price",
        "server": {"payoff_scale": 100},
        "training": {"dataset": "digits"},
        "dynamics": {"order": "sequential"},
    },
}


def markets() -> None:
    """Regret in both markets under both beliefs: as the log has it, and as training measures it."""
    print("| market | beliefs | samples | accuracy | logged regret | measured regret |")
    print("|---|---|---|---|---|---|")
    for name, market in MARKETS.items():
        for beliefs in "pooled", "by_class":
            played = run(load_scenario(market, {"training.beliefs": beliefs}))
            result, found = played.result(), audit(played, train=True)
            print(
                f"| {name} | `{beliefs}` | {result['total_contribution']:.0f} "
                f"| {result['accuracy']:.3f} | {found.max_regret:.3f} "
                f"| {found.measured_regret:.3f} ({found.measured_regret_low:.3f} to "
                f"{found.measured_regret_high:.3f}) |"
            )


def fixed(market: Scenario | dict, contributions: list[float], **keys: object) -> Scenario:
    """The market under `equal_share`, with every device held to a contribution."""
    strategies = [{"name": "fixed", "contribution": each} for each in contributions]
    changes = {"mechanism": "equal_share", "devices.all.strategy": strategies}
    return load_scenario(market, changes | keys)


def planner(seeds: int = 5) -> None:
    """The measured welfare of the planner's plan in the noisy market, and of taking all."""
    market = list(MARKETS.values())[1]
    for seed in range(seeds):
        everything = run(fixed(market, [100] * 8, seed=seed, rounds=4))
        plan = list(audit(everything).best_plan.values())
        planned = run(fixed(market, plan, seed=seed, rounds=4))
        welfare = (f"{each.rounds['welfare'].mean():.1f}" for each in (planned, everything))
        print(f"seed {seed}: plan {plan}; welfare", " against ".join(welfare))


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    for name in sys.argv[1:] or ["markets", "planner"]:
        {"markets": markets, "planner": planner}[name]()
