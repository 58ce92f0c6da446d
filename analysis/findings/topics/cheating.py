"""Forged uploads, detectors, and principals with false names, as in the replay of an exploit."""

from collections.abc import Iterator
from itertools import islice
from typing import ClassVar

import pandas as pd

from ...metrics import coverage
from ...metrics.devices import earnings
from ...metrics.dynamics import watched_uploads
from ...metrics.words import amount, counted, listing, percent, some_rounds
from ...plots import conduct
from ...store.runs import Run, stretches_of
from .base import Drawing, Topic
from .market import of_rounds

_MOST_PRINCIPALS = 8


class Forging(Topic):
    """Claims that nothing was collected for."""

    columns: ClassVar[tuple[str, ...]] = ("forged_share",)

    def sentences(self) -> Iterator[str]:
        rounds, how = self.run.rounds.set_index("round"), _not_real(self.run)
        forged = (1 - rounds["total_contribution"] / rounds["total_claimed"]).fillna(0)
        if (at_end := self.result.get("forged_share", forged[self.run.window].mean())) > 0:
            rows = self.late_rows("claimed", "contribution")
            by_whom = self.by_whom(rows[(rows["claimed"] > 0) & (rows["contribution"] == 0)])
            yield f"At the end, {percent(at_end)} of what was claimed was {how}{by_whom}"
        elif forged.max() > 0:
            yield (
                f"Nothing was {how} after round {forged[forged > 0].index[-1]}. In round "
                f"{forged.idxmax()}, {percent(forged.max())} of what was claimed was."
            )

    def drawings(self) -> Iterator[Drawing]:
        if "forged_share" in self.run.rounds and self.run.rounds["forged_share"].any():
            caption = f"The share of what is claimed that is {_not_real(self.run)}."
            yield of_rounds(caption, "forged_share")


class Flags(Topic):
    """What a detector catches."""

    def applies(self) -> bool:
        return self.logs("flagged")

    def sentences(self) -> Iterator[str]:
        uploads = watched_uploads(self.run, self.readable_rounds())
        caught = [
            f"{own.sum():,} of {len(own):,} {_not_real(self.run) if forged else 'real'} uploads"
            for forged, own in uploads.groupby("forged")["flagged"]
        ]
        if caught:
            when = f"Over {some_rounds(uploads['round'])}{self.in_sample}"
            yield f"{when}, the detector flagged {' and '.join(reversed(caught))}."

    def drawings(self) -> Iterator[Drawing]:
        yield Drawing("What the detector flags.", conduct.plot_flags, of_sweeps=True)

    def figures(self) -> dict[str, float]:
        uploads = watched_uploads(self.run, coverage.recent_rounds(self.run))
        caught = uploads.groupby("forged")["flagged"].mean()
        return {f"{'forged' if it else 'real'} uploads flagged": caught[it] for it in caught.index}


class Principals(Topic):
    """What those earn who own several devices or names. A sample cannot tell."""

    def applies(self) -> bool:
        return self.logs("alias_of") and not coverage.sample_in_words(self.run)

    def sentences(self) -> Iterator[str]:
        columns = ["principal", "alias_of", "cost", "reported_cost"]
        final = self.run.read_agents(columns, self.run.window[-1:])
        for name, own in islice(self._latest().groupby("principal"), _MOST_PRINCIPALS):
            last = own.iloc[-1]
            names = f" under {last['names']} names" * bool(last["names"] > last["devices"])
            yield (
                f"The principal {name} earned {amount(own['utility'].mean())} a round in "
                f"{some_rounds(own['round'])}, after costs. It was paid "
                f"{amount(own['payment'].mean())} a round, for "
                f"{counted(last['devices'], 'device')}{names}."
            ) + _lies(final[final["principal"] == name])
        if false := final["alias_of"].notna().sum():
            yield f"Counts and shares of devices include {counted(false, 'false name')}."

    def drawings(self) -> Iterator[Drawing]:
        if len(self._latest()):
            caption = "What each principal earns, over all its devices and names."
            yield Drawing(caption, conduct.plot_principals, of_sweeps=True)

    def figures(self) -> dict[str, float]:
        means = self._latest().groupby("principal")["utility"].mean().head(_MOST_PRINCIPALS)
        return {f"utility: principal {name}": it for name, it in means.items()}

    def _latest(self) -> pd.DataFrame:
        """The last stretch, which in a replay is that of its exploit."""
        stretch = set(stretches_of(self.run)[-1]["round"])
        return earnings(self.run, stretch.intersection(self.readable_rounds()))


def _lies(rows: pd.DataFrame) -> str:
    """What some devices reported in the last round, unless that was the truth."""
    own = rows[rows["cost"] > 0]
    factors = dict.fromkeys(map(amount, own["reported_cost"] / own["cost"]))
    if not factors.keys() - {"1"}:
        return ""
    return f" In the last round it reported {listing(factors)} times its costs."


def _not_real(run: Run) -> str:
    return "forged or copied" if coverage.logs(run, "alias_of") else "forged"
