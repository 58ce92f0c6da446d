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
from ...agents.game.options import STAY_OUT
from ...agents.game.with_modes import WithModes
from .calibration import Calibration
from .source import Holders
from .trainer import Trainer

_FEDERATIONS = ((4, 0), (4, 1), (4, 2), (3, 0), (3, 1), (3, 2), (2, 0), (2, 1), (1, 0), (1, 1))
"""In each, so many quarters of the devices are in the mode, so many sizes below capacity."""
_PLAIN = [1.0, 0.0, 1.0]
_LOG_FIGURES = np.linspace(-4, 0, 5), np.linspace(-4, 12, 9), np.linspace(-5, 1, 7)
"""The logarithms of the worths, noises and paces that a fit starts from."""
_FASTEST = 4
_PULL = np.array([1e-4, 0, 1e-5])
"""Where the trainings cannot tell, a sample keeps its worth and its pace."""


@dataclass(frozen=True)
class Setting:
    """The market in which modes are tried."""

    holders: Holders
    truth: Profiles
    belief: WithModes
    forgeries: Mapping[str, Any]


class ModeEffects:
    """Each way of training is calibrated once, in the first round that offers it."""

    def __init__(self, trainer: Trainer, calibration: Calibration) -> None:
        self._trainer, self._calibration = trainer, calibration
        self.known: dict[str, list[float]] = {}
        """The worth, noise and pace of each, by its key."""

    def table(self, setting: Setting) -> Manner:
        """The devices' table of modes, with the measured figures in it."""
        assert setting.truth.modes
        table = setting.truth.modes.table
        if not setting.holders.capacity.any():
            return table
        worth, noise, pace = np.transpose([self._of(way, setting) for way in table.ways()])
        own_worth = np.array([self._at_home(care, setting) for care in table.care.tolist()])
        return replace(table, worth=worth, noise=noise, pace=pace, own_worth=own_worth)

    def _at_home(self, care: float, setting: Setting) -> float:
        """The part of a device's samples, kept with full care, that would train as good a model."""
        if care == 1:
            return 1.0
        (worth, _, pace), belief = self._of(Way(care=care), setting), setting.belief
        capacity, parts = setting.holders.capacity, np.linspace(0, 1, 201)
        usual = np.median(capacity[capacity > 0])
        careless = belief.with_odds(belief(usual * worth), pace)
        return float(parts[np.abs(belief(usual * parts) - careless).argmin()])

    def _of(self, way: Way, setting: Setting) -> list[float]:
        way = way._replace(chance=1.0)  # `absences.py` finds what that does
        if way == Way():
            return _PLAIN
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
        for number, (quarters, below) in enumerate(_FEDERATIONS):
            step, is_in = max(len(even) - 1 - below, 0), (rank + number) % 4 < quarters
            is_in = is_in if is_in.any() else ~is_in
            manner = pair.take(is_in.astype(np.int64))
            forgery = [setting.forgeries.get(each, each) for each in manner.forgery.tolist()]
            is_right = self._calibration.in_manner(holders, even[step], manner, forgery, number)
            sizes.append(np.where(even[step] > 0, even[step], STAY_OUT))
            among.append(is_in)
            change.append(accuracy(is_right) - accuracy(plain[step]))
        return _fit(setting, pair, np.array(sizes), np.array(among), np.array(change))


def _fit(
    setting: Setting, pair: Manner, sizes: Floats, among: Booleans, change: Floats
) -> list[float]:
    """The figures of the second of the `pair`, with which the belief changes so."""
    modes, belief = setting.truth.modes, setting.belief
    assert modes
    both = np.broadcast_to(np.arange(2)[:, None], (2, len(setting.truth)))
    least, most = _limits(pair.ways()[1])

    def believed(figures: list[float]) -> Floats:
        worth, noise, pace = np.transpose([_PLAIN, figures])
        table = replace(pair, worth=worth, noise=noise, pace=pace)
        tried = replace(modes, table=table, entry=both, mode=among.astype(np.int64))
        return belief.accuracy(belief.totals_of(replace(setting.truth, modes=tried), sizes))

    def figures_of(logs: Floats) -> list[float]:
        return np.clip(np.exp(logs), least, most).tolist()

    def misfit(logs: Floats) -> float:
        return float(((believed(figures_of(logs)) - target) ** 2).sum() + (_PULL * logs**2).sum())

    target = believed(_PLAIN) + change
    near = min(map(np.array, product(*_LOG_FIGURES)), key=misfit)
    options = {"initial_simplex": near - np.eye(4, 3), "xatol": 0.01, "fatol": 1e-8}
    return figures_of(minimize(misfit, near, method="Nelder-Mead", options=options).x)


def _limits(way: Way) -> tuple[list[float], list[float]]:
    """The least and the most figures. Only care lowers the worth, and only privacy adds noise."""
    if way.forgery:
        return [0, 0, 0], [0, 0, 1]
    most = [1, np.inf if np.isfinite(way.rho) else 0, _FASTEST if way.local_steps else 1]
    return [0 if way.care < 1 else 1, 0, 0], most
