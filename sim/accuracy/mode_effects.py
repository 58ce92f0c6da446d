"""What each mode does to accuracy, found by training federations with and without it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import minimize

from ...agents.base import Booleans, Floats
from ...agents.devices.modes import Manner, Mode, Way
from ...agents.devices.profiles import Profiles
from ...agents.game.expectation import Expectation
from ...agents.game.options import STAY_OUT
from ...agents.game.with_modes import WithModes
from .calibration import Calibration
from .source import Holders
from .trainer import Trainer

_FEDERATIONS = ((1, 0), (1, 1), (1, 2), (2, 0), (2, 1), (4, 0), (4, 1))
"""In each, one device in so many is in the mode, and the sizes are so many steps below capacity."""
_LOG_WORTHS, _LOG_NOISES = np.linspace(-5, 3, 9), np.linspace(-7, 9, 9)
_PULL = 1e-5
"""Where the trainings cannot tell, a sample keeps its worth."""


@dataclass(frozen=True)
class Setting:
    """The market in which modes are tried."""

    holders: Holders
    truth: Profiles
    plain: Expectation
    """The belief about plain samples."""
    forgeries: Mapping[str, Any]


class ModeEffects:
    """Each way of training is calibrated once, in the first round that offers it."""

    def __init__(self, trainer: Trainer, calibration: Calibration) -> None:
        self._trainer, self._calibration = trainer, calibration
        self.known: dict[str, list[float]] = {}
        """The worth and the noise of each, by its key."""

    def table(self, setting: Setting) -> Manner:
        """The devices' table of modes, with the measured figures in it."""
        assert setting.truth.modes
        table = setting.truth.modes.table
        if not setting.holders.capacity.any():
            return table
        worth, noise = np.transpose([self._of(way, setting) for way in table.ways()])
        careless = [self._of(Way(care=care), setting) for care in table.care.tolist()]
        own_worth = [min(each**2 / (each + its_noise), 1) for each, its_noise in careless]
        return replace(table, worth=worth, noise=noise, own_worth=np.array(own_worth))

    def _of(self, way: Way, setting: Setting) -> list[float]:
        if way == Way():
            return [1.0, 0.0]
        if way.key not in self.known:
            self.known[way.key] = self._calibrate(way, setting)
        return self.known[way.key]

    def _calibrate(self, way: Way, setting: Setting) -> list[float]:
        """Each training is set against a plain one of the same sizes, whose own luck cancels."""
        holders, pair = setting.holders, Manner.as_stated([("", Mode()), ("", way.mode())])
        even = self._calibration.even_sizes(holders.capacity)
        plain = self._calibration.together(holders.device, even, holders.local_steps)
        rank, accuracy = np.cumsum(holders.capacity > 0) - 1, self._trainer.test.accuracy
        sizes, among, change = [], [], []
        for one_in, below in _FEDERATIONS:
            step, is_in = max(len(even) - 1 - below, 0), (rank + below) % one_in == 0
            is_in = is_in if is_in.any() else ~is_in
            manner = pair.take(is_in.astype(np.int64))
            forgery = [setting.forgeries.get(each, each) for each in manner.forgery.tolist()]
            is_right = self._calibration.in_manner(holders, even[step], manner, forgery)
            sizes.append(np.where(even[step] > 0, even[step], STAY_OUT))
            among.append(is_in)
            change.append(accuracy(is_right) - accuracy(plain[step]))
        return _fit(setting, pair, np.array(sizes), np.array(among), np.array(change))


def _fit(
    setting: Setting, pair: Manner, sizes: Floats, among: Booleans, change: Floats
) -> list[float]:
    """The worth and the noise of the second of the `pair`, with which the belief changes so."""
    modes, belief = setting.truth.modes, WithModes(setting.plain)
    assert modes
    both = np.broadcast_to(np.arange(2)[:, None], (2, len(setting.truth)))

    def believed(worth: float, noise: float) -> Floats:
        table = replace(pair, worth=np.array([1, worth]), noise=np.array([0, noise]))
        tried = replace(modes, table=table, entry=both, mode=among.astype(np.int64))
        return belief.accuracy(belief.totals_of(replace(setting.truth, modes=tried), sizes))

    def figures(logs: Floats) -> list[float]:
        worth, noise = np.exp(logs).tolist()
        return [0.0 if pair.forges[1] else worth, noise]

    def misfit(logs: Floats) -> float:
        return float(((believed(*figures(logs)) - target) ** 2).sum() + _PULL * logs[0] ** 2)

    target = believed(1, 0) + change
    near = min(map(np.array, product(_LOG_WORTHS, _LOG_NOISES)), key=misfit)
    bounds = [(each[0] - 2, each[-1] + 2) for each in (_LOG_WORTHS, _LOG_NOISES)]
    simplex = near + np.array([[0, 0], [1, 0], [0, 1]])
    options = {"initial_simplex": simplex, "xatol": 0.01, "fatol": 1e-8}
    return figures(minimize(misfit, near, method="Nelder-Mead", bounds=bounds, options=options).x)
