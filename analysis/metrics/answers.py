"""A search's answer in a few sentences."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ..store.designs import Design
from ..store.folder import has_ended
from .labels import readable
from .measures import Measures
from .words import with_interval

_MOST_WINNERS = 12


def design_findings(design: Design) -> list[str]:
    """The question, the best settings, and how they did on fresh seeds."""
    asked = design.manifest["question"]
    lines = [question_in_words(design)]
    if not has_ended(design.manifest):
        return [*lines, "The search has not come to its end, so it has no answer yet."]
    if design.best.empty:
        return [*lines, "No setting has figures on the fresh seeds."]
    winners = list(design.best.groupby("trial", sort=False))
    if len(asked["goals"]) > 1:
        lines.append(f"The Pareto front has {len(winners)} of the {len(design.trials)} trials.")
    for trial, rows in winners[:_MOST_WINNERS]:
        setting = setting_in_words(rows.iloc[0].to_dict(), design.keys)
        lines.append(f"{_title(design, trial)}: {setting}")
        shown = judged_by(design) if winners[1:] else shown_measures(design)
        figures = rows.set_index("measure").to_dict("index")
        lines += [
            f"  {name}: {with_interval(figures[name], name)}" for name in shown if name in figures
        ]
    if winners[_MOST_WINNERS:]:
        lines.append(f"The page has the other {len(winners) - _MOST_WINNERS}.")
    return [*lines, method_in_words(design)]


def question_in_words(design: Design) -> str:
    """The goals, the constraints and the ranges."""
    asked = design.manifest["question"]
    goals = " and ".join(f"{direction} {name}" for name, direction in asked["goals"].items())
    limits = f", subject to {' and '.join(asked['subject_to'])}" if asked["subject_to"] else ""
    over = "; ".join(f"{key} {axis_in_words(axis)}" for key, axis in asked["over"].items())
    return f"Asked to {goals}{limits}, over {over}."


def method_in_words(design: Design) -> str:
    """Which seeds chose, and which gave the figures."""
    asked = design.manifest["question"]
    rounds = (
        "all its rounds, and the server's utility is less what joined devices lost against alone"
        if "scored" in asked
        else "the last quarter of its last stretch of rounds"
    )
    return (
        f"{len(design.trials)} trials were judged on {seeds_in_words(asked)}. The figures are "
        f"means over {seeds_in_words(asked, fresh=True)}, which had no say in the choice, with 95% "
        f"intervals. A run's figure is its mean over {rounds}."
    )


def seeds_in_words(asked: Mapping[str, Any], fresh: bool = False) -> str:
    """The seeds of the trials, or the fresh ones that follow them."""
    first = asked["seed"] + (asked["seeds"] if fresh else 0)
    count = asked["fresh_seeds" if fresh else "seeds"]
    if count == 1:
        return f"seed {first}"
    return f"{count} {'fresh ' * fresh}seeds ({first} to {first + count - 1})"


def judged_by(design: Design) -> list[str]:
    """The columns of the goals and the constraints."""
    asked = design.manifest["question"]
    bounded = (text.rsplit(" ", 2)[0] for text in asked["subject_to"])
    return list(dict.fromkeys([*asked["goals"], *bounded]))


def shown_measures(design: Design) -> list[str]:
    """A search's goals and constraints, and a few measures of its kind of market."""
    trials = design.trials
    own = Measures.among(trials, trained="accuracy" in trials and bool(trials["accuracy"].any()))
    return list(dict.fromkeys([*judged_by(design), own.outcome, *own.sides, "free_rider_share"]))


def setting_in_words(row: Mapping[Any, Any], keys: Iterable[str]) -> str:
    """The keys that apply to a trial, with their values."""
    return ", ".join(f"{key} = {as_set(row[key])}" for key in keys if pd.notna(row[key]))


def as_set(value: Any) -> str:
    """A key's value, with all its digits."""
    return (
        "" if pd.isna(value) else f"{value:.12g}" if isinstance(value, float) else readable(value)
    )


def _title(design: Design, trial: Any) -> str:
    if not design.trials["feasible"].iloc[trial]:
        return f"Nearest to the constraints (trial {trial})"
    is_single = len(design.manifest["question"]["goals"]) == 1
    return f"Best (trial {trial})" if is_single else f"Trial {trial}"


def axis_in_words(axis: Mapping[str, Any]) -> str:
    """A key's range or list, from a manifest."""
    if "values" in axis:
        return f"among {', '.join(map(as_set, axis['values']))}"
    scale = " on a log scale" if axis["scale"] == "log" else ""
    return f"from {axis['low']:g} to {axis['high']:g}{scale}"
