"""How much of the data set each device holds, and how many of its labels are right."""

from dataclasses import replace

import numpy as np

from ...agents.base import Booleans, Floats
from ..copying import Copyable
from ..errors import Warn
from ..scenario.distributions import Distribution
from ..scenario.scenario import Scenario
from .base import ClientData
from .labelling import Labelling
from .trainer import Trainer


class Dealer(Copyable):
    """Keeps the trainer's shares in step with the devices present."""

    def __init__(self, trainer: Trainer, scenario: Scenario, warn: Warn) -> None:
        self._warn = warn
        self._trainer, self._size_key = trainer, scenario.share_key
        self._best_stated_quality = _best_stated_quality(scenario)
        self.best_quality: float | None = None
        """The quality at which every label is right. The first deal fixes it."""

    def deal(self, clients: ClientData) -> ClientData:
        """Give each device its share. With no stated size, it is all it owns, or an equal part."""
        wanted, devices = getattr(clients, self._size_key), clients.device.tolist()
        if are_owners(clients):
            shares = dict(zip(devices, self._own_rows(clients.owner.tolist(), wanted), strict=True))
        else:
            sizes = self._sizes(wanted).astype(int).tolist()
            shares = self._trainer.dealt(dict(zip(devices, sizes, strict=True)))
        if self.best_quality is None:
            self.best_quality = float(max(self._best_stated_quality, clients.quality.max()))
        self._warn_of_traps(clients, self.best_quality)
        self._trainer.hold(shares, self.labelling(clients))
        held = np.array([len(share) for share in shares.values()], dtype=np.float64)
        return replace(clients, **{self._size_key: held})

    def admits(self, clients: ClientData) -> Booleans:
        """Which devices there is data for, the earliest first."""
        if are_owners(clients):
            return np.ones(len(clients), dtype=bool)
        return np.nancumsum(getattr(clients, self._size_key)) <= len(self._trainer.pool)

    def labelling(self, clients: ClientData) -> Labelling:
        """How good each device's labels are. `right_labels`, where stated, overrides `quality`."""
        assert self.best_quality
        by_quality = np.isnan(clients.right_labels)
        kept = np.where(by_quality, np.minimum(clients.quality / self.best_quality, 1), 1.0)
        return Labelling(kept, np.where(by_quality, 1.0, clients.right_labels))

    def _warn_of_traps(self, clients: ClientData, best: float) -> None:
        quality = clients.quality[np.isnan(clients.right_labels)]
        # In a market for updates, qualities above 1 are the contract's own scale.
        if len(quality) and (best < 1 or (best > 1 and self._size_key == "capacity")):
            self._warn(
                f"quality is relative: every label is right at {best:g}, the best at the start, "
                "and only a lower one adds noise; right_labels sets the share itself"
            )
        if (quality > best).any():
            self._warn(
                f"every label is right at a quality of {best:g}, the best at the start, so a "
                "higher one trains no better"
            )

    def _own_rows(self, owners: list[str], wanted: Floats) -> list[np.ndarray]:
        owned = self._trainer.owned
        if unknown := [owner for owner in owners if owner not in owned]:
            raise ValueError(f"training.dataset: no longer has the owner {unknown[0]!r}")
        sizes = np.array([len(owned[owner]) for owner in owners])
        if (wanted > sizes).any():
            self._warn(
                f"some owners have fewer training rows than their stated {self._size_key}, so "
                "that is lowered to the rows that they have"
            )
        sizes = np.fmin(wanted, sizes).astype(int)
        return [owned[owner][:size] for owner, size in zip(owners, sizes, strict=True)]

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


def are_owners(clients: ClientData) -> bool:
    """Whether the devices hold their own rows. Either all do, or none."""
    return any(clients.owner[:1])


def is_skewed(trainer: Trainer, clients: ClientData) -> bool:
    """Whether the devices' samples may differ in kind."""
    return are_owners(clients) or trainer.settings.partition.skewed


def _best_stated_quality(scenario: Scenario) -> float:
    """The highest quality that any group has by round 1, leaving out those that are drawn."""
    early = (stage.settings for stage in scenario.stages if stage.round <= 1)
    groups = (each for settings in early for each in settings.devices.values())
    qualities = (group.value("quality") for group in groups if group.size)
    stated = (np.max(each) for each in qualities if not isinstance(each, Distribution))
    return max(stated, default=0.0)
