"""What a server holds each device to be worth: its measured value, and its reputation."""

from collections.abc import Iterator

import pandas as pd

from ...plots import conduct
from .base import Drawing, Topic, group_means


class Values(Topic):
    """What uploads add to the model."""

    def applies(self) -> bool:
        return self.logs("value")

    def sentences(self) -> Iterator[str]:
        rows = self.late_rows("value", "claimed")
        return self.mean_by_group(rows, _of_uploads(rows), "value of an upload")

    def drawings(self) -> Iterator[Drawing]:
        caption = "What each group's uploads are worth to the model."
        yield Drawing(caption, conduct.plot_values, of_sweeps=True)

    def figures(self) -> dict[str, float]:
        means = _of_uploads(self.late_rows("value", "claimed"))
        return {f"value: {name}": it for name, it in means.items()}


class Reputations(Topic):
    """What the server remembers of each device."""

    def applies(self) -> bool:
        return self.logs("reputation")

    def sentences(self) -> Iterator[str]:
        rows = self.late_rows("reputation")
        return self.mean_by_group(rows, group_means(rows, "reputation"), "reputation")

    def drawings(self) -> Iterator[Drawing]:
        yield Drawing("Each group's reputation.", conduct.plot_reputations, of_sweeps=True)

    def figures(self) -> dict[str, float]:
        means = group_means(self.late_rows("reputation"), "reputation")
        return {f"reputation: {name}": it for name, it in means.items()}


def _of_uploads(rows: pd.DataFrame) -> dict:
    return group_means(rows[rows["claimed"] > 0], "value")
