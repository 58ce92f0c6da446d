"""Devices that come and go, and strategies that spread."""

from collections.abc import Iterator

import pandas as pd

from ...metrics import coverage
from ...metrics.words import counted, listing, percent, some_rounds
from ...plots import runs
from .base import Drawing, Topic
from .market import of_rounds


class Turnover(Topic):
    """Who left the market, and who came, by chance or by an event."""

    def applies(self) -> bool:
        return _has(self.run.scenario, "turnover") or self.run.rounds["devices"].nunique() > 1

    def sentences(self) -> Iterator[str]:
        aliases = ["alias_of"] * self.logs("alias_of")
        rows = self.run.read_agents(aliases, self.readable_rounds())
        rows = rows[rows["alias_of"].isna()] if aliases else rows
        stays = rows.groupby("device")["round"].agg(["min", "max"])
        came, left = stays["min"] > rows["round"].min(), stays["max"] < rows["round"].max()
        if came.any() or left.any():
            least = "at least " * bool(coverage.thinning_in_words(self.run))
            yield (
                f"Over {some_rounds(rows['round'])}{self.in_sample}, {least}"
                f"{counted(left.sum(), 'device')} left the market and {came.sum():,} entered it. "
                f"Of the first {(~came).sum():,}, {(~came & ~left).sum():,} stayed throughout."
            )

    def drawings(self) -> Iterator[Drawing]:
        if self.run.rounds["devices"].nunique() > 1:
            yield of_rounds("How many devices are in the market.", "devices")


class Imitation(Topic):
    """The strategies that devices copy from each other."""

    def applies(self) -> bool:
        return _has(self.run.scenario, "imitation")

    def sentences(self) -> Iterator[str]:
        if len(rows := self.late_rows("strategy")):
            each = (f"{name} {percent(share)}" for name, share in _shares(rows).items())
            yield f"{self.at_the_end(rows)}, the strategies were: {listing(each)}."

    def drawings(self) -> Iterator[Drawing]:
        caption = "The strategies that devices follow."
        yield Drawing(caption, runs.plot_strategy_mix, of_sweeps=True)

    def figures(self) -> dict[str, float]:
        shares = _shares(self.late_rows("strategy"))
        return {f"strategy {name}, share": share for name, share in shares.items()}


def _shares(rows: pd.DataFrame) -> pd.Series:
    return rows["strategy"].value_counts(normalize=True)


def _has(scenario: dict, key: str) -> bool:
    return any(isinstance(it.get(key), dict) for it in (scenario, *scenario.get("events", ())))
