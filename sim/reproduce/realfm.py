"""RealFM in theory: its Figures 2 and 6, and the equilibria of its scenarios."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ...agents.competition.either import equilibrium
from ...agents.devices.profiles import Profiles
from ...analysis.plots.style import finish, pen
from ..market.market import Market
from ..market.runner import run
from ..scenario.loading import load_scenario
from ..scenario.scenario import Scenario
from .output import Claim, Output, verdict

SIZES = {("mnist", 16): 3500, ("mnist", 8): 7000, ("cifar10", 16): 3000, ("cifar10", 8): 5500}
"""Each device's local optimum, by data set and number of devices."""
SCENARIOS = {
    "U-LP": ("linear", False, False),
    "U-NLP": ("power", False, False),
    "NU-C-LP": ("linear", True, False),
    "NU-C-NLP": ("power", True, False),
    "NU-PC": ("power", True, True),
}
"""The payoff, and whether costs and payoff scales differ among the devices."""
SEEDS = 3
EPOCHS = {"mnist": 50, "cifar10": 100}
_FIGURE_6_COSTS = {"linear": (1e-5, 1e-4, 1e-2), "power": (1e-3, 5e-3, 1e-1)}


def scenario_for(dataset: str, devices: int, name: str, seed: int) -> Scenario:
    """One of the paper's scenarios, on its accuracy curve."""
    payoff, uneven_costs, uneven_scales = SCENARIOS[name]
    group = {"count": devices, "payoff": payoff, "local_optimum": SIZES[dataset, devices]}
    scenario = load_scenario(f"realfm_{dataset}", {"devices.all": group, "seed": seed})
    cost = float(profiles(scenario).cost[0])
    spread = {"distribution": "normal", "mean": cost, "sd": 0.05 * cost}
    changes: dict[str, Any] = {"cost": spread if uneven_costs else cost}
    if uneven_scales:
        changes["payoff_scale"] = {"distribution": "uniform", "low": 0.9, "high": 1.1}
    return load_scenario(scenario, {"devices.all": changes})


def profiles(scenario: Any) -> Profiles:
    """A scenario's devices before they play."""
    return Market(scenario).core.state.truth


def theory(out: Output) -> list[Claim]:
    """Draw what needs no training, and check the claims that rest on it."""
    optima, table = _figure_2(out), _equilibria(out)
    _figure_6(out)
    power, linear = (
        optima[optima["payoff"] == each]["local_optimum"].to_numpy() for each in ("power", "linear")
    )
    market = table[table["mechanism"] == "realfm"]
    gain = market["contribution"] / market["local_optimum"]
    settings = "the paper's curves; 8 and 16 devices; 5 scenarios; 3 seeds"
    return [
        Claim(
            "The power payoff makes a device collect more than the linear one",
            "Figure 2",
            f"at least as much at {np.mean(power >= linear):.0%} of the costs",
            "bound curve, a_opt 0.95, k from 1 to 100",
            verdict((power >= linear).all()),
        ),
        Claim(
            "At equilibrium, devices give more than alone and nobody free-rides",
            "Theorem 4",
            f"{gain.min():.1f} to {gain.max():.1f} times the local optimum; "
            f"free-riders {market['free_rider_share'].max():.0%}; "
            f"largest regret {market['max_regret'].max():.2g}",
            settings,
            verdict(gain.min() > 1 and market["free_rider_share"].max() == 0)
            + " with honest reports and no capacity",
        ),
        Claim(
            "No device is worse off than alone",
            "Theorem 4",
            f"{market['below_alone_share'].max():.0%} are",
            settings,
            verdict(market["below_alone_share"].max() == 0) + " when accuracy follows the curve",
        ),
        _uniqueness(),
        _money(),
    ]


def _uniqueness() -> Claim:
    curve = {"form": "sqrt", "a_opt": 0.95, "k": 10}
    market = Market(
        {"devices": {"all": {"count": 50, "cost": 5e-3}}, "mechanism": "realfm", "curve": curve}
    )
    market.step()
    assert market.core.latest
    choice = equilibrium(market.core.latest.outcome.game, 150)
    assert choice is not None
    stuck = market.history[0]
    two = stuck["max_regret"] == 0 and choice.sum() != stuck["total_contribution"]
    return Claim(
        "The equilibrium is unique",
        "Theorem 4",
        f"play rests at {stuck['total_contribution'] / 50:.0f} samples each, "
        f"and at {choice[0]:.0f}",
        "50 linear devices, cost 0.005, sqrt curve, a_opt 0.95, k 10",
        verdict(not two),
    )


def _money() -> Claim:
    """The paper's devices use the model that they are given. Ours may use their own."""
    margins = 1, 0.9999, 0.999

    def totals(falls_back: bool) -> list[float]:
        changes = {"mechanism": "realfm", "devices.all.falls_back": falls_back}
        changes |= {"server.payoff": "power", "server.payoff_scale": 1}
        base = load_scenario("cost_sharing", changes)
        results = (run(load_scenario(base, {"mechanism.profit_margin": each})) for each in margins)
        return [each.result()["total_contribution"] for each in results]

    def spoken(samples: list[float]) -> str:
        return " / ".join(f"{each:,.0f}" for each in samples)

    bound, free = totals(falls_back=False), totals(falls_back=True)
    unless = "" if free == sorted(free) else " only if devices cannot use their own model"
    return Claim(
        "Sharing the server's profit brings no less data",
        "devices use the model that they are given",
        f"{spoken(bound)} samples if they must, and {spoken(free)} if they may use their own",
        f"preset cost_sharing under realfm, power server; margins {' / '.join(map(str, margins))}",
        f"holds{unless}" if bound == sorted(bound) else verdict(False),
    )


def _alone(payoff: str, costs: Any, k: float) -> Profiles:
    group = {"count": len(costs), "cost": costs, "payoff": payoff, "capacity": 10**9}
    curve = {"form": "bound", "a_opt": 0.95, "k": k}
    return profiles({"devices": {"all": group}, "mechanism": "local", "curve": curve})


def _figure_2(out: Output) -> pd.DataFrame:
    figure, costs, parts = Figure((9, 3.6), layout="constrained"), np.geomspace(1e-7, 1e-1, 121), []
    for axes, payoff in zip(figure.subplots(1, 2, sharey=True), ("linear", "power"), strict=True):
        for number, k in enumerate((1, 10, 100)):
            optimum = _alone(payoff, costs, k).local_optimum
            parts.append(
                pd.DataFrame({"payoff": payoff, "k": k, "cost": costs, "local_optimum": optimum})
            )
            axes.plot(costs, optimum, label=f"k = {k}", **pen(number))
        axes.set(xscale="log", title=f"{payoff} payoff")
        axes.set_yscale("symlog", linthresh=100)
        finish(axes, "marginal cost", "local optimum (samples)", legend=True)
    out.figure("figure2_local_optimum", figure, numbers := pd.concat(parts))
    return numbers


def _figure_6(out: Output) -> None:
    figure, parts = Figure((10, 5.4), layout="constrained"), []
    for row, (payoff, costs) in zip(figure.subplots(2, 3), _FIGURE_6_COSTS.items(), strict=True):
        for axes, cost in zip(row, costs, strict=True):
            device = _alone(payoff, [cost], 1)
            best = device.local_optimum[0]
            samples = np.unique(np.rint(np.linspace(0, max(4 * best, 300), 300)))
            utility = device.alone(samples)
            parts.append(
                pd.DataFrame(
                    {"payoff": payoff, "cost": cost, "samples": samples, "utility": utility}
                )
            )
            axes.plot(samples, utility, **pen(0))
            axes.plot(
                best,
                device.utility_alone[0],
                "o",
                label=f"optimum: {best:,.0f}",
                color=pen(1)["color"],
            )
            axes.set_title(f"{payoff} payoff, cost {cost:g}", fontsize="medium")
            axes.locator_params(axis="x", nbins=4)
            finish(axes, "samples", "utility alone", legend=True)
    out.figure("figure6_utility", figure, pd.concat(parts))


def _equilibria(out: Output) -> pd.DataFrame:
    rows = []
    for (dataset, devices), name in itertools.product(SIZES, SCENARIOS):
        uniform = not SCENARIOS[name][1]
        for seed, mechanism in itertools.product(
            range(1 if uniform else SEEDS), ("local", "realfm")
        ):
            changes = {"mechanism": mechanism} | ({"rounds": 1} if mechanism == "local" else {})
            result = run(load_scenario(scenario_for(dataset, devices, name, seed), changes))
            last, means = result.agents.tail(devices), result.result()
            kept = (
                "accuracy",
                "server_utility",
                "free_rider_share",
                "max_regret",
                "below_alone_share",
            )
            rows.append(
                {
                    "dataset": dataset,
                    "devices": devices,
                    "scenario": name,
                    "seed": seed,
                    "mechanism": mechanism,
                }
                | {
                    key: last[key].mean()
                    for key in ("cost", "local_optimum", "contribution", "utility")
                }
                | {key: means[key] for key in kept}
            )
    table = pd.DataFrame(rows)
    figure = Figure((10, 6), layout="constrained")
    for axes, (dataset, devices) in zip(figure.subplots(2, 2).flat, SIZES, strict=True):
        chosen = table.query(
            "dataset == @dataset and devices == @devices and mechanism == 'realfm'"
        )
        means = chosen.groupby("scenario", sort=False)[["local_optimum", "contribution"]].mean()
        for place, (column, label) in enumerate(zip(means, ("local", "realfm"), strict=True)):
            axes.bar(
                np.arange(5) + 0.4 * place - 0.2,
                means[column],
                0.4,
                label=label,
                color=pen(place)["color"],
            )
        axes.set(
            xticks=range(5),
            xticklabels=means.index,
            title=f"{dataset}, {devices} devices",
            ymargin=0.25,
        )
        finish(axes, "", "samples per device", legend=True)
    out.figure("equilibria", figure, table)
    return table
