"""A run's stretches between changes of the rules, and the rounds that stand for each."""

import math
from typing import Any

import pandas as pd


def turning_points(scenario: dict[str, Any], manifest: dict[str, Any]) -> list[int]:
    """The rounds in which an event, or something that Python did, begins."""
    changes = [*scenario.get("events", []), *manifest.get("interventions", [])]
    return sorted({change["round"] for change in changes})


def stretches(rounds: pd.DataFrame, starts: list[int]) -> list[pd.DataFrame]:
    """The rows of `rounds`, cut before each of these rounds."""
    stretch = pd.Index(starts).searchsorted(rounds["round"], side="right")
    return [rows for _, rows in rounds.groupby(stretch)] or [rounds]


def last_quarter(rounds: pd.DataFrame) -> pd.DataFrame:
    """The last quarter of the rows, rounded up."""
    return rounds.tail(math.ceil(len(rounds) / 4))


def spoken_rounds(first: int, last: int) -> str:
    """Some rounds in words, as in "rounds 27 to 30"."""
    return f"round {first}" if first == last else f"rounds {first} to {last}"
