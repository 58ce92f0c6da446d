"""One setting of a search, and what its runs gave."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .space import Point


@dataclass
class Ending:
    """How a run ended: with an error, or with figures."""

    error: str = ""
    figures: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)


@dataclass
class Trial:
    """A setting, and its runs that have ended."""

    number: int
    point: Point
    labels: dict[str, Any]
    endings: dict[int, Ending] = field(default_factory=dict)
    """How each seed's run ended."""
    has_failed: bool = False
    """Whether an earlier call saw it fail, and may have proposed later trials without it."""

    def run_name(self, seed: int | str) -> str:
        """The folder of one of its runs."""
        return f"trial-{self.number:03}-seed-{seed}"

    def ended(self, seeds: range) -> list[Ending]:
        """The endings of those of these seeds' runs that have ended."""
        return [self.endings[seed] for seed in seeds if seed in self.endings]

    def error(self, seeds: range) -> str:
        """The error of the first run that failed, or ""."""
        return next((each.error for each in self.ended(seeds) if each.error), "")

    def means(self, seeds: range) -> dict[str, float]:
        """A figure that any seed lacks is NaN: leaving out the bad runs would flatter a setting."""
        ended = self.ended(seeds)
        if len(ended) < len(seeds):
            return {}
        names = dict.fromkeys(name for each in ended for name in each.figures)
        return {
            name: float(np.mean([each.figures.get(name, np.nan) for each in ended]))
            for name in names
        }

    def status(self, seeds: range) -> str:
        """One of "finished", "failed" and "pending"."""
        if self.error(seeds):
            return "failed"
        return "finished" if len(self.ended(seeds)) == len(seeds) else "pending"
