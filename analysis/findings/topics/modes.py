"""How devices take part: their modes, the privacy that they spend, and their time."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import pandas as pd

from ...metrics.devices import modes_in
from ...metrics.words import amount, counted, listing, percent
from ...plots import conduct
from .base import Drawing, Topic
from .market import of_rounds


class Modes(Topic):
    """The modes that devices choose."""

    def applies(self) -> bool:
        return self.logs("mode")

    def sentences(self) -> Iterator[str]:
        if len(rows := self.late_rows("mode", "joined", "claimed")):
            each = (f"{name} {percent(share)}" for name, share in _shares(rows).items())
            yield f"{self.at_the_end(rows)}, the devices' modes were: {listing(each)}."

    def drawings(self) -> Iterator[Drawing]:
        yield Drawing("The modes that devices choose.", conduct.plot_mode_mix, of_sweeps=True)

    def figures(self) -> dict[str, float]:
        shares = _shares(self.late_rows("mode", "joined", "claimed"))
        return {f"mode {name}, share": share for name, share in shares.items()}


class Privacy(Topic):
    """The ε that devices have spent."""

    def applies(self) -> bool:
        return self.logs("epsilon")

    def sentences(self) -> Iterator[str]:
        spent = self.late_rows("epsilon").groupby("device")["epsilon"].last()
        if len(private := spent[(spent > 0) & np.isfinite(spent)]):
            ends = " to ".join(dict.fromkeys(map(amount, (private.min(), private.max()))))
            devices = counted(len(private), "device")
            yield f"In all{self.in_sample}, {devices} spent ε = {ends} each, at δ = 1e-5."
        if exposed := np.isinf(spent).sum():
            devices = f"{counted(exposed, 'device')} that trained with no noise{self.in_sample}"
            yield f"There is no bound on ε for {devices}."

    def drawings(self) -> Iterator[Drawing]:
        caption = "The privacy that devices have spent, at δ = 1e-5."
        yield Drawing(caption, conduct.plot_privacy, of_sweeps=True)

    def figures(self) -> dict[str, float]:
        return {"epsilon": self.late_rows("epsilon")["epsilon"].max()}


class Time(Topic):
    """How long a round takes, and who is late."""

    columns: ClassVar[tuple[str, ...]] = ("duration", "dropped_uploads")

    def applies(self) -> bool:
        return "duration" in self.run.rounds and self.logs("upload_time")

    def sentences(self) -> Iterator[str]:
        if not self.result["duration"] > 0:
            return
        took = f"At the end, a round took {amount(self.result['duration'])} simulated seconds"
        if late := self.result["dropped_uploads"]:
            rows = self.late_rows("dropped_uploads")
            by_whom = self.by_whom(rows[rows["dropped_uploads"] > 0])
            yield f"{took}. In each, {amount(late)} uploads were sent late{by_whom}"
        else:
            yield f"{took}, and no upload was late."

    def drawings(self) -> Iterator[Drawing]:
        yield of_rounds("How long each round takes, in simulated seconds.", "duration")
        yield Drawing("Whose uploads miss the deadline.", conduct.plot_late_uploads, of_sweeps=True)


def _shares(rows: pd.DataFrame) -> pd.Series:
    return modes_in(rows).value_counts(normalize=True)
