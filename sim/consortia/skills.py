"""Whose labels the model predicts, and whose look random beside those."""

import numpy as np

from ...agents.base import Floats
from ...analysis.metrics.comparisons import level_for
from .uncertainty import Uncertainty

_ODDS = 10
"""Chance must make an owner's skill so many times as likely as the usual skill does."""
_PART_OF_USUAL = 1 / 4
"""Above this, its cases may just be hard ones."""


class Skills:
    """From `Scored.skill` as [seeds, owners], alone and with everyone. The better one counts."""

    def __init__(self, alone: Floats, together: Floats, uncertainty: Uncertainty) -> None:
        estimate = uncertainty.estimate
        by_seed = np.where(estimate(alone).mean > estimate(together).mean, alone, together)
        skill, error = estimate(by_seed), uncertainty.error(by_seed)
        is_learnt = estimate(by_seed, level=level_for(2 * len(error))).is_above_zero
        self.shows_none = bool(np.isfinite(skill.mean).any() and not is_learnt.any())
        """Whether skills were measured, and none is clearly above chance."""
        usual = np.median(skill.mean[is_learnt]) if is_learnt.any() else np.nan
        is_unlike = usual * (usual - 2 * skill.mean) > 2 * np.log(_ODDS) * error**2
        self.looks_random = is_unlike & (skill.mean < _PART_OF_USUAL * usual) & ~skill.is_above_zero
