"""From a tournament's scored runs to its league. Entrants are compared on the same seeds."""

from collections.abc import Iterator, Sequence
from string import ascii_lowercase
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from ..store.leagues import ALL_WORLDS
from ..store.runs import Run
from .comparisons import level_for_pairs, paired_differences, verdict_of
from .measures import has_collapsed

MEASURES = (
    "welfare",
    "server_utility",
    "device_utility",
    "accuracy",
    "free_rider_share",
    "max_misreport_gain",
    "below_alone_share",
)
"""What every league shows."""
EXPLOITS = (
    "exploitability",
    "max_regret",
    "max_misreport_gain",
    "max_group_gain",
    "max_split_gain",
    "max_copy_gain",
    "max_plan_gain",
)
"""The audit's figures in a league: the largest gain, and that of each kind of exploit."""
_PAIRS = ["world", "entrant", "rival", "measure", "mean", "seeds", "low", "high", "verdict"]
_TABLE = ["world", "entrant", "best_place", "worst_place", "ties", "gap", "gap_low", "gap_high"]


def league_figures(run: Run) -> dict[str, Any]:
    """What a run counts for in a league: its means over all its rounds, and whether it collapsed.

    The server is not credited with what it took from joined devices that they would have had alone.
    """
    means = run.rounds.drop(columns="round").mean(numeric_only=True)
    # That is its utility less `loss_below_alone`, but huge fines would round those two.
    means["server_utility"] = (
        means["welfare"] - means["device_utility_alone"] - means["gain_above_alone"]
    )
    return {**means, "collapsed": float(has_collapsed(run))}


def measures_for(goal: str) -> list[str]:
    """The goal, and then the others."""
    return list(dict.fromkeys([goal, *MEASURES, *EXPLOITS]))


def standings(
    runs: pd.DataFrame, worlds: Sequence[str], goal: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The league's table, and its pairs. `runs` has a row for each world, entrant and seed."""
    measures = [name for name in measures_for(goal) if name in runs]
    by_world = {world: runs.loc[runs["world"] == world] for world in worlds}
    if len(worlds) > 1:
        by_world = {ALL_WORLDS: _over_the_worlds(runs, len(worlds), measures)} | by_world
    table, pairs = [], []
    for world, own in by_world.items():
        compared = list(_compared(own, measures))
        pairs += [{"world": world} | pair for pair in compared]
        table += [{"world": world} | row for row in _ranked(own, compared, measures)]
    return pd.DataFrame(table, columns=[*_TABLE, *measures]), pd.DataFrame(pairs, columns=_PAIRS)


def _over_the_worlds(runs: pd.DataFrame, worlds: int, measures: list[str]) -> pd.DataFrame:
    """Each seed's mean over the worlds, for the entrants that played in all of them.

    The worlds share their seeds, so a seed, and not a run, is the independent draw.
    """
    is_everywhere = runs.groupby("entrant")["world"].transform("nunique") == worlds
    return _means(runs.loc[is_everywhere], ["entrant", "seed"], measures).reset_index()


def _means(runs: pd.DataFrame, by: list[str], measures: list[str]) -> pd.DataFrame:
    """A gain that some run has not tested has no mean, since that run may have had the largest."""
    groups = runs.groupby(by, sort=False)[measures]
    return groups.mean().where(groups.count().eq(groups.size(), axis=0))


def _compared(runs: pd.DataFrame, measures: list[str]) -> Iterator[dict[Any, Any]]:
    """A difference counts if its interval leaves out 0, and it is more than rounding.

    The intervals of all the pairs in one measure hold at once, with 95%.
    """
    entrants = runs["entrant"].unique()
    level = level_for_pairs(len(entrants))
    sizes = runs[measures].abs().groupby(runs["entrant"]).max().to_dict()
    for rival in entrants if len(entrants) > 1 else ():
        found = paired_differences(runs, rival, measures, by="entrant", level=level)
        for pair in found.to_dict("records"):
            size = sizes[pair["measure"]]
            largest = max(size[rival], size[pair["entrant"]])
            verdict = verdict_of(pair["low"], pair["high"], largest)
            yield pair | {"rival": rival, "verdict": verdict}


def _ranked(
    runs: pd.DataFrame, pairs: list[dict[Any, Any]], measures: list[str]
) -> Iterator[dict[str, Any]]:
    goal = measures[0]
    means = _means(runs, ["entrant"], measures)
    means = means.sort_values(goal, ascending=False, kind="stable")
    order = means.index.tolist()
    on_goal = {(it["entrant"], it["rival"]): it for it in pairs if it["measure"] == goal}
    letters = _tie_letters(order, [key for key, it in on_goal.items() if it["verdict"] == "tie"])
    for entrant in order:
        verdicts = [on_goal[entrant, rival]["verdict"] for rival in order if rival != entrant]
        behind = on_goal.get((entrant, order[0]), dict.fromkeys(("mean", "low", "high"), np.nan))
        yield {
            "entrant": entrant,
            "best_place": 1 + verdicts.count("lower"),
            "worst_place": len(order) - verdicts.count("higher"),
            "ties": letters[entrant],
            "gap": behind["mean"],
            "gap_low": behind["low"],
            "gap_high": behind["high"],
            **means.loc[entrant].to_dict(),
        }


def _tie_letters(order: list[str], ties: list[tuple[str, str]]) -> dict[str, str]:
    """Two entrants share a letter exactly if they are tied. Ties need not be transitive."""
    graph = nx.Graph([(order.index(first), order.index(second)) for first, second in ties])
    groups = sorted(sorted(group) for group in nx.find_cliques(graph))
    names = [ascii_lowercase[at % 26] + str(at // 26 or "") for at in range(len(groups))]
    return {
        entrant: " ".join(name for name, group in zip(names, groups, strict=True) if at in group)
        for at, entrant in enumerate(order)
    }
