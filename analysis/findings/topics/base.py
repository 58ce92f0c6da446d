"""A topic: what one feature of a market adds to any account of a run."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import ClassVar, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from ...metrics import coverage
from ...metrics.words import amount, counted, listing, some_rounds
from ...store.runs import Run


class Drawing(NamedTuple):
    """A plot that suits a run."""

    caption: str
    draw: Callable[..., Axes]
    """Takes the run, and `ax`."""
    of_devices: bool = True
    """Whether it reads all of `agents`, which a large log rules out."""
    of_sweeps: bool = False
    """Whether it also takes a sweep, and is worth showing for one."""


class Topic:
    """One feature of one run. A subclass overrides what it has to tell."""

    columns: ClassVar[tuple[str, ...]] = ()
    """Those of `rounds` by which cells are compared, where they are not all 0."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def applies(self) -> bool:
        """Whether the run has the feature."""
        return True

    def sentences(self) -> Iterator[str]:
        """What came of it."""
        return iter(())

    def drawings(self) -> Iterator[Drawing]:
        """Its plots."""
        return iter(())

    def figures(self) -> dict[str, float]:
        """Figures from `agents`, by which a sweep's cells are compared."""
        return {}

    @cached_property
    def result(self) -> pd.Series:
        """The run's result."""
        return self.run.result()

    def logs(self, column: str) -> bool:
        """Whether `agents` has one of the market's optional columns."""
        return coverage.logs(self.run, column)

    def late_rows(self, *columns: str) -> pd.DataFrame:
        """The last rounds of `agents`, with these columns, each device's group and any name."""
        named = ["name"] * self.logs("name")
        return self.run.read_agents(["group", *named, *columns], coverage.recent_rounds(self.run))

    def readable_rounds(self) -> list[int]:
        """All the rounds, or the last ones of a large log."""
        is_large = coverage.is_large(self.run)
        return coverage.recent_rounds(self.run) if is_large else self.run.rounds["round"].tolist()

    def at_the_end(self, rows: pd.DataFrame) -> str:
        """How a sentence on `late_rows` begins. It names their rounds, if the window has more."""
        is_whole = rows["round"].nunique() == len(self.run.window)
        return ("At the end" if is_whole else f"In {some_rounds(rows['round'])}") + self.in_sample

    @cached_property
    def in_sample(self) -> str:
        """The words that mark a figure of a sample, if the log keeps only one."""
        sample = coverage.sample_in_words(self.run)
        return f", in {sample}" if sample else ""

    def by_whom(self, rows: pd.DataFrame) -> str:
        """The devices of some rows, as the end of a sentence on the whole market."""
        if (devices := rows.drop_duplicates("device")).empty:
            return "."
        if sample := coverage.sample_in_words(self.run):
            return f". Of {sample}, that was by {named(devices)}."
        when = " in the logged rounds" if coverage.thinning_in_words(self.run) else ""
        return f", by {named(devices)}{when}."

    def mean_by_group(self, rows: pd.DataFrame, means: dict, noun: str) -> Iterator[str]:
        """A sentence on the `group_means` of some `late_rows`, if there are any."""
        if means:
            each = listing(f"{amount(mean)} in {name}" for name, mean in means.items())
            yield f"{self.at_the_end(rows)}, the mean {noun} was {each}."


def named(devices: pd.DataFrame) -> str:
    """Rows of `agents`, one for each device: by name if all have one, or else counted by group."""
    if "name" in devices and devices["name"].fillna("").astype(bool).all():
        return listing(devices["name"].unique())
    sizes = devices.groupby("group", sort=False).size().items()
    return listing(f"{counted(size, 'device')} in {group}" for group, size in sizes)


def group_means(rows: pd.DataFrame, column: str) -> dict:
    """A column's mean in each group that has any."""
    return rows.groupby("group", sort=False)[column].mean().dropna().to_dict()
