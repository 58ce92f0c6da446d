"""What a search is after, and which of its trials serve that best."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..errors import ScenarioError

Figures = Mapping[str, float]
"""Numbers of a run or a trial, by column."""
_ROUNDING = 1e-12
_LIMIT = re.compile(r"\s*([^<>=]+?)\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


@dataclass(frozen=True)
class Constraint:
    """A bound on a column's mean over the seeds."""

    column: str
    sign: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> Self:
        """From text such as `below_alone_share<=0.05`."""
        if not (found := _LIMIT.fullmatch(str(text))):
            raise ScenarioError(
                f"{text!r} must be a column, one of <=, >=, < and >, and a number, as in "
                "below_alone_share<=0.05; give each constraint by itself, and in a shell quote it"
            )
        return cls(found[1], found[2], float(found[3]))

    def excess(self, figures: Figures) -> float:
        """Above 0 if it is broken, and infinite if there is no figure."""
        figure = figures.get(self.column, math.nan)
        beyond = figure - self.bound if "<" in self.sign else self.bound - figure
        slack = _ROUNDING * max(abs(self.bound), 1)  # a mean of three times 0.1 is above 0.1
        return math.inf if math.isnan(beyond) else beyond + (-slack if "=" in self.sign else slack)

    def __str__(self) -> str:
        return f"{self.column} {self.sign} {self.bound:.15g}"


@dataclass(frozen=True)
class Goals:
    """One or two columns to push, within constraints."""

    directions: dict[str, str]
    """By column: "maximise" or "minimise"."""
    constraints: list[Constraint]

    @classmethod
    def of(
        cls,
        maximise: str | Iterable[str] = (),
        minimise: str | Iterable[str] = (),
        subject_to: str | Iterable[str] = (),
    ) -> Self:
        """From what a user gave: each is one text, or several."""
        goals = [(column, "maximise") for column in _several(maximise)]
        goals += [(column, "minimise") for column in _several(minimise)]
        if not 1 <= len(goals) == len(dict(goals)) <= 2:
            raise ScenarioError(
                "name one column to maximise or minimise, such as server_utility, or two different "
                "ones; any others can be constraints"
            )
        return cls(dict(goals), [Constraint.parse(each) for each in _several(subject_to)])

    @property
    def columns(self) -> list[str]:
        """All that a trial is judged by."""
        return list(dict.fromkeys([*self.directions, *(it.column for it in self.constraints)]))

    def scores(self, figures: Figures) -> list[float]:
        """For each goal, a number of which more is better. It is NaN if there is no figure."""
        return [
            figures.get(column, math.nan) * (1 if direction == "maximise" else -1)
            for column, direction in self.directions.items()
        ]

    def violation(self, figures: Figures) -> float:
        """By how much the constraints are broken, in all."""
        return sum(max(each.excess(figures), 0.0) for each in self.constraints)

    def ranked(self, trials: Sequence[Figures]) -> list[int]:
        """The trials that have figures for the goals, from the best. A tie goes to the earlier.

        Those that meet the constraints come first, by their goals in order. Then come the others,
        from the nearest.
        """
        scored = [at for at, each in enumerate(trials) if not np.isnan(self.scores(each)).any()]
        return sorted(
            scored,
            key=lambda at: (self.violation(trials[at]), [-it for it in self.scores(trials[at])]),
        )

    def winners(self, trials: Sequence[Figures]) -> list[int]:
        """The best trial, or with two goals the Pareto front, from the best on the first goal."""
        front: list[int] = []
        for at in self.ranked(trials):
            last_goal = self.scores(trials[at])[-1]
            if not front or (
                not self.violation(trials[at]) and last_goal > self.scores(trials[front[-1]])[-1]
            ):
                front.append(at)
        return front


def _several(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())
