"""The privacy that each training sample has spent, whichever device held it."""

from collections.abc import Callable, Mapping

import numpy as np

from ....agents.base import Floats, Integers


class PrivacyLedger:
    """An owner that comes back, or a newcomer that is dealt a leaver's samples, goes on from it."""

    def __init__(self, samples: int, shares: Callable[[], Mapping[int, np.ndarray]]) -> None:
        """Of so many training `samples`. `shares` gives those that each device holds now."""
        self._samples, self._shares = samples, shares
        self.spent: Floats = np.zeros(0)
        """ρ by training sample, or empty before the first entry. It is replaced, never changed."""

    def totals(self, devices: Integers, collected: Floats, rho: Floats, number: int) -> Floats:
        """For each device, the most that one of its samples has spent once this round is in."""
        spent, shares = self._after(devices, collected, rho, number), self._shares()
        return np.array([spent[shares[each]].max(initial=0) for each in devices.tolist()])

    def enter(self, devices: Integers, collected: Floats, rho: Floats, number: int) -> None:
        """Enter a round in which the devices spent `rho` on the samples that they collected."""
        self.spent = self._after(devices, collected, rho, number)

    def _after(self, devices: Integers, collected: Floats, rho: Floats, number: int) -> Floats:
        uncounted = np.inf if number > 1 else 0.0  # such rounds added no noise
        spent = self.spent.copy() if len(self.spent) else np.full(self._samples, uncounted)
        for row in np.flatnonzero(collected):
            spent[self._shares()[int(devices[row])][: int(collected[row])]] += rho[row]
        return spent
