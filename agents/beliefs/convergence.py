"""How fast a model that is trained on moves toward the plateau of what it is given."""

from dataclasses import dataclass

import numpy as np

from ..base import Floats, Numbers

_FADING = 0.5
"""A decay factor: a round's weight is multiplied by it whenever another is played."""
_USUAL_GAP = 0.03
"""The calibrated rate counts as much as one round that began this far from its plateau."""


@dataclass(frozen=True)
class ConvergenceRate:
    """One round takes the accuracy from A to A + λ·(C − A), where C is the plateau."""

    up: float
    """λ where the plateau is above the model."""
    down: float
    """λ where it is below: a model forgets far more slowly than it learns."""

    def over(self, gap: Numbers) -> Floats:
        """λ, where the plateau is so far above the model."""
        return np.where(np.greater(gap, 0), self.up, self.down)

    def calibrated(self, gap: Floats, step: Floats) -> "ConvergenceRate":
        """Least squares, from rounds that had these gaps C − A and then took these steps."""
        return self._fitted(gap, step, np.ones(len(gap)))

    def following(self, gap: Floats, step: Floats) -> "ConvergenceRate":
        """This rate, moved toward that of the latest rounds. A climb slows down as it goes."""
        return self._fitted(gap, step, _FADING ** np.arange(len(gap))[::-1], _USUAL_GAP**2)

    def _fitted(
        self, gap: Floats, step: Floats, weight: Numbers, trust: float = 1e-12
    ) -> "ConvergenceRate":
        def slope(among: np.ndarray, before: float) -> float:
            along, spread = (weight * gap * step)[among].sum(), (weight * gap**2)[among].sum()
            return float(np.clip((along + trust * before) / (spread + trust), 0, 1))

        return ConvergenceRate(slope(gap > 0, self.up), slope(gap < 0, self.down))
