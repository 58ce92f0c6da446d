"""The contract paper: its Figures 2 to 4, and its claim put to real training."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ...analysis.metrics.student import t_margin
from ...analysis.plots.style import finish, pen
from ..market.runner import run
from ..scenario.loading import load_scenario
from ..scenario.scenario import Scenario
from .output import Claim, Output, verdict

DEVICES = 1000
GRIDS = {
    "2x5": ((1, 2), (5, 4, 3, 2, 1)),
    "5x2": ((1, 2, 3, 4, 5), (5, 4)),
    "5x5": ((1, 2, 3, 4, 5), (5, 4, 3, 2, 1)),
}
"""Costs and qualities."""
_OPTIMAL_PAYMENT = 0.2 * 10_000 ** (2 / 3)
"""What the contract spends at the paper's weights, 20 and 0.005."""
_TRAINED_BUDGETS = (1, 10, 50)
_TRAINING = {
    "algorithm": "fednova",
    "learning_rate": 0.05,
    "batch_size": 10,
    "communication_rounds": 50,
}


def scenario_for(grid: Sequence[Sequence[float]], mechanism: Any, seed: int = 0) -> Scenario:
    """1,000 devices, each of a type drawn uniformly from the grid."""
    types = list(itertools.product(*grid))
    counts = np.random.default_rng(seed).multinomial(DEVICES, [1 / len(types)] * len(types))
    groups = {
        f"type_{number}": {"count": count, "cost": cost, "quality": quality, "payoff": "none"}
        for number, ((cost, quality), count) in enumerate(zip(types, counts, strict=True))
    }
    plan = {"seed": seed, "rounds": 1, "dynamics": {"order": "simultaneous"}}
    return load_scenario(plan | {"devices": groups, "mechanism": mechanism})


def spending(budget: float) -> dict[str, dict[str, Any]]:
    """Both mechanisms, set to pay this much in all. A contract's payment goes as α2^(−2/3)."""
    weight = 0.005 * (_OPTIMAL_PAYMENT / budget) ** 1.5
    return {
        "contract": {"name": "contract", "payment_weight": weight},
        "uniform": {"name": "uniform", "budget": budget},
    }


def theory(out: Output) -> list[Claim]:
    """Draw the figures by playing the market, and check the claims."""
    errors = _figure_2(out).pivot(
        index=["grid", "budget"], columns="mechanism", values="model_error"
    )
    ratio = errors["uniform"] / errors["contract"]
    by_cost = _sensitivity(
        out,
        "figure3_unit_cost",
        "unit cost θ1",
        np.linspace(0.2, 1.8, 9),
        lambda v: ((v, 2), GRIDS["2x5"][1]),
    )
    by_quality = _sensitivity(
        out,
        "figure4_contribution_weight",
        "contribution weight γ1",
        np.linspace(5, 13, 9),
        lambda v: ((1, 2), (v, 4, 3, 2, 1)),
    )
    complete, screened, accepting = (
        _play(scenario_for(GRIDS["2x5"], {"name": "contract"} | keys))["server_cost"]
        for keys in ({"information": "complete"}, {}, {"tie_break": "accept"})
    )
    grid, formula = "1,000 devices, grid 2x5", 3 * (20**2 * 0.005 / (4 * 5)) ** (1 / 3)

    condition = "" if np.isclose(accepting, complete) else " only if indifferent devices decline"

    def span(table: pd.DataFrame, column: str) -> str:
        return f"{table[column].iloc[0]:.3f} to {table[column].iloc[-1]:.3f}"

    return [
        Claim(
            "At equal payment, the contract has less model error than uniform FL",
            "Figure 2",
            f"uniform's error is {ratio.min():.2f} to {ratio.max():.2f} times as large",
            "1,000 devices, three grids, the paper's error formula",
            verdict(ratio.min() > 1),
        ),
        Claim(
            "The server's least cost has a closed form",
            f"{formula:.5f} (Corollary 1)",
            f"{complete:.5f}",
            grid,
            verdict(np.isclose(complete, formula)),
        ),
        Claim(
            "Private information costs the server nothing",
            "Theorem 2",
            f"{screened:.5f} if indifferent devices decline, {accepting:.5f} if they accept",
            grid,
            verdict(np.isclose(screened, complete)) + condition,
        ),
        Claim(
            "A higher unit cost means fewer updates and a higher server cost",
            "Figure 3",
            f"updates {span(by_cost, 'updates')}, cost {span(by_cost, 'server_cost')}",
            f"{grid}, θ1 from 0.2 to 1.8",
            verdict(
                by_cost["updates"].is_monotonic_decreasing
                and by_cost["server_cost"].is_monotonic_increasing
            ),
        ),
        Claim(
            "A higher quality means fewer updates and a lower server cost",
            "Figure 4",
            f"updates {span(by_quality, 'updates')}, cost {span(by_quality, 'server_cost')}",
            f"{grid}, γ1 from 5 to 13",
            verdict(
                by_quality["updates"].is_monotonic_decreasing
                and by_quality["server_cost"].is_monotonic_decreasing
            ),
        ),
    ]


def training(
    out: Output, dataset: str, seeds: int, show: Callable[[float, str], None]
) -> list[Claim]:
    """Train under both mechanisms at equal total payment, on the same luck."""
    jobs, rows = list(itertools.product(GRIDS, _TRAINED_BUDGETS, range(seeds))), []
    for done, (grid, multiple, seed) in enumerate(jobs):
        for name, mechanism in spending(multiple * _OPTIMAL_PAYMENT).items():
            label = f"{grid}-{multiple}x-{name}-{seed}"
            show(done / len(jobs), label)
            scenario = scenario_for(GRIDS[grid], mechanism, seed)
            scenario = load_scenario(scenario, {"training": _TRAINING | {"dataset": dataset}})
            row = run(scenario, out.path / "runs" / label, resume=True).result()
            kept = row[
                ["payments", "participants", "total_contribution", "model_error", "accuracy"]
            ]
            rows.append(
                {"grid": grid, "multiple": multiple, "seed": seed, "mechanism": name, **kept}
            )
    table, figure = pd.DataFrame(rows), Figure((11, 3.6), layout="constrained")
    for axes, grid in zip(figure.subplots(1, 3, sharey=True), GRIDS, strict=True):
        for number, (name, own) in enumerate(table[table["grid"] == grid].groupby("mechanism")):
            means = own.groupby("multiple")[["payments", "accuracy"]].mean()
            axes.plot(means["payments"], means["accuracy"], label=name, **pen(number))
            axes.plot(own["payments"], own["accuracy"], ".", color=pen(number)["color"])
        axes.set(xscale="log", title=f"grid {grid}")
        finish(axes, "total payment", "test accuracy", legend=True)
    out.figure("trained", figure, table)

    pairs = table.pivot(index=["multiple", "grid", "seed"], columns="mechanism", values="accuracy")
    claims = []
    for multiple in _TRAINED_BUDGETS:
        lead = (pairs["contract"] - pairs["uniform"]).loc[multiple].groupby("grid")
        margin = t_margin(lead.sem(), seeds)
        wins = [grid for grid in GRIDS if lead.mean()[grid] > margin[grid]]
        ours = []
        for grid in GRIDS:
            spread = f" ± {100 * margin[grid]:.1f}" if seeds > 1 else ""
            ours.append(f"{100 * lead.mean()[grid]:+.1f}{spread} on {grid}")
        partly = f"holds on {' and '.join(wins)} only" if wins else "is not shown"
        claims.append(
            Claim(
                f"At {multiple} times the optimal payment, the contract trains a better model",
                "not tested",
                f"its lead in points, with 95% intervals: {', '.join(ours)}",
                f"{dataset}, MLP of 64, FedNova, 50 communication rounds, seeds: {seeds}",
                verdict(len(wins) == len(GRIDS), partly),
            )
        )
    return claims


def _play(scenario: Scenario) -> pd.Series:
    return run(scenario).result()


def _figure_2(out: Output) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "grid": grid,
            "budget": budget,
            "mechanism": name,
            **_play(scenario_for(GRIDS[grid], mechanism))[["payments", "model_error"]],
        }
        for grid, budget in itertools.product(GRIDS, np.geomspace(10, 1000, 15))
        for name, mechanism in spending(budget).items()
    )
    figure = Figure((5.5, 3.8), layout="constrained")
    axes = figure.subplots()
    lines = {"contract, any grid": ("contract", "2x5")} | {
        f"uniform, {g}": ("uniform", g) for g in GRIDS
    }
    for number, (label, (name, grid)) in enumerate(lines.items()):
        own = table[(table["mechanism"] == name) & (table["grid"] == grid)]
        axes.plot(own["payments"], own["model_error"], label=label, **pen(number))
    finish(axes, "total payment", "model error", legend=True)
    out.figure("figure2_error_and_payment", figure, table)
    return table


def _sensitivity(
    out: Output, name: str, label: str, values: np.ndarray, grid: Callable[[float], Any]
) -> pd.DataFrame:
    results = pd.DataFrame([_play(scenario_for(grid(value), "contract")) for value in values])
    updates = results["total_contribution"] / results["participants"]
    table = pd.DataFrame(
        {"value": values, "server_cost": results["server_cost"], "updates": updates}
    )
    figure = Figure((8, 3.2), layout="constrained")
    names = {"server_cost": "server's cost", "updates": "local updates of type (1,1)"}
    for number, (axes, column) in enumerate(zip(figure.subplots(1, 2), names, strict=True)):
        axes.plot(values, table[column], marker="o", **pen(number))
        finish(axes, label, names[column])
    out.figure(name, figure, table)
    return table
