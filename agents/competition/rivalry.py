"""Devices that lose by their rivals' accuracy: rivalry × φ(the rivals' mean accuracy)."""

from dataclasses import dataclass
from unicodedata import normalize

import numpy as np

from ..base import Booleans, Floats, Integers, Numbers
from ..devices.profiles import Profiles
from ..payoffs import Payoffs
from ..search import Rows

_NO_SECTOR = 0


@dataclass(frozen=True)
class Rivalry:
    """A device's rivals are the others of its sector, or all others if it has none."""

    weight: Floats
    """Each device's `rivalry`, or 0 where it has no rival."""
    sector: Integers
    rivals: Integers
    """How many it has, and at least 1."""
    payoff: Payoffs

    @classmethod
    def among(cls, devices: Profiles) -> "Rivalry | None":
        """That of a whole market, unless nobody in it minds anybody."""
        weight = devices.attributes.get("rivalry")
        if weight is None or not weight.any():
            return None
        stated = devices.attributes.get("sector", np.full(len(devices), "")).tolist()
        texts = ("" if each != each else " ".join(str(each).split()) for each in stated)
        names = [normalize("NFKC", each).casefold() for each in texts]
        sector = np.unique(["", *names], return_inverse=True)[1][1:]
        rivals = np.where(sector == _NO_SECTOR, len(sector), np.bincount(sector)[sector]) - 1
        return cls(weight * (rivals > 0), sector, np.maximum(rivals, 1), devices.payoff)

    def take(self, rows: Rows) -> "Rivalry":
        """That of some devices."""
        each = self.weight[rows], self.sector[rows], self.rivals[rows]
        return Rivalry(*each, self.payoff.take(rows))

    def cost(self, total: Numbers) -> Floats:
        """What each device loses, if its rivals' accuracies sum to a total [..., devices]."""
        return self.weight * self.payoff(np.maximum(total, 0) / self.rivals)

    def cost_at(self, accuracy: Floats, markets: int = 1) -> Floats:
        """`cost` when every device of so many whole markets has its accuracy."""
        market = np.arange(markets).repeat(len(accuracy) // markets)
        cell = self.sector * markets + market
        of_all, of_sector = (np.bincount(each, accuracy)[each] for each in (market, cell))
        return self.cost(np.where(self.sector == _NO_SECTOR, of_all, of_sector) - accuracy)

    def minds(self, rows: Integers, others: Integers) -> Booleans:
        """Whether the devices in some rows lose by those in others, which broadcast with them."""
        is_rival = (self.sector[rows] == _NO_SECTOR) | (self.sector[rows] == self.sector[others])
        return is_rival & (rows != others) & (self.weight[rows] > 0)
