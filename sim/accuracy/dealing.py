"""How much of the data set each device holds, and how many of its labels are right."""

from dataclasses import replace

import numpy as np

from ...agents.base import Booleans, Floats
from ..scenario.distributions import Distribution
from ..scenario.scenario import Scenario
from .source import Holders
from .trainer import Trainer


class Dealer:
    """Keeps the trainer's shares in step with the devices present."""

    def __init__(self, trainer: Trainer, scenario: Scenario) -> None:
        self._trainer, self._size_key = trainer, scenario.share_key
        self._best_stated_quality = _best_stated_quality(scenario)
        self.best_quality: float | None = None
        """The quality at which every label is right. The first deal fixes it."""

    def deal(self, holders: Holders) -> Holders:
        """Give every device its share, and an equal part of the rest where no size is stated."""
        sizes = self._sizes(getattr(holders, self._size_key))
        if self.best_quality is None:
            self.best_quality = float(max(self._best_stated_quality, holders.quality.max()))
        wanted = zip(holders.device.tolist(), sizes.astype(int).tolist(), strict=True)
        self._trainer.deal(dict(wanted), self.kept_labels(holders))
        return replace(holders, **{self._size_key: sizes})

    def admits(self, holders: Holders) -> Booleans:
        """Which devices there is data for, the earliest first."""
        return np.nancumsum(getattr(holders, self._size_key)) <= len(self._trainer.pool)

    def kept_labels(self, holders: Holders) -> Floats:
        """Each device's chance of keeping a label."""
        assert self.best_quality
        return np.minimum(holders.quality / self.best_quality, 1)

    def _sizes(self, wanted: Floats) -> Floats:
        key, pool = self._size_key, len(self._trainer.pool)
        stated, unstated = np.nansum(wanted), np.isnan(wanted).sum()
        dealt_before = self.best_quality is not None
        if unstated and dealt_before:
            raise ValueError(f"devices that enter during training need their {key} stated")
        if stated + unstated > pool:
            needed = f"at least {stated + unstated:,.0f}" if unstated else f"{stated:,.0f}"
            raise ValueError(
                f"devices: their {key} adds up to {needed} samples, but the data set has {pool:,} "
                f"to share, after {len(self._trainer.validation):,} for validation"
            )
        return np.nan_to_num(wanted, nan=(pool - stated) // max(unstated, 1))


def _best_stated_quality(scenario: Scenario) -> float:
    """The highest quality that any group ever has, leaving out those that are drawn."""
    groups = (each for stage in scenario.stages for each in stage.settings.devices.values())
    qualities = (group.value("quality") for group in groups if group.size)
    stated = (np.max(each) for each in qualities if not isinstance(each, Distribution))
    return max(stated, default=0.0)
