"""What each mode does to accuracy, found by training federations with and without it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...agents.base import Booleans, Floats
from ...agents.beliefs.expectation import Expectation
from ...agents.beliefs.mode_estimate import ModeEstimate, Predict, figures_of
from ...agents.beliefs.with_modes import WithModes
from ...agents.devices.mode_table import Mode, ModeTable, TrainingVariant
from ...agents.devices.profiles import Profiles
from ...agents.game.options import STAY_OUT
from ..copying import Copyable
from .base import ClientData

if TYPE_CHECKING:
    from .calibration import Calibration

_FEDERATIONS = ((4, 0), (4, 1), (4, 2), (3, 0), (3, 1), (3, 2), (2, 0), (2, 1), (1, 0), (1, 1))
"""In each, so many quarters of the devices are in the mode, so many sizes below capacity."""
_PROBES = np.array([[1, 0, 1], [0.5, 0, 0.7], [0.1, 30, 0.3]])
"""Worths, noises and paces whose predictions tell one belief from another."""
_PLAIN = np.array([1.0, 0.0, 1.0])
_CLIMBS = np.geomspace(1 / 256, 4, 161)


@dataclass(frozen=True)
class Setting:
    """The market in which modes are tried."""

    clients: ClientData
    truth: Profiles
    belief: WithModes
    forgeries: Mapping[str, Any]
    rate: float | None
    """Where training continues, the part of the way to the plateau that a plain round covers."""


class ModeEffects(Copyable):
    """A variant of training is calibrated when it is first on offer, and refitted in play."""

    def __init__(self, calibration: "Calibration") -> None:
        self._trainer, self._calibration = calibration.trainer, calibration
        self._estimates: dict[str, ModeEstimate] = {}
        self._climbs: dict[str, float] = {}
        self._at_home: dict[str, float] = {}
        """Each variant's `ModeTable.own_worth`, by its key. It is not refitted."""

    def table(self, setting: Setting) -> ModeTable:
        """The devices' table of modes, with the measured figures in it."""
        table = setting.truth.modes.table
        if not setting.clients.capacity.any():
            return table
        variants = _variants(table)
        worth, noise, pace = np.transpose([self._figures(variant, setting) for variant in variants])
        climb = np.array([self._climbs.get(variant.key, 1.0) for variant in variants])
        own_worth = np.array(
            [self._own_worth(TrainingVariant(care=variant.care), setting) for variant in variants]
        )
        return replace(table, worth=worth, noise=noise, pace=pace, climb=climb, own_worth=own_worth)

    def learn(self, belief: Expectation, truth: Profiles, choice: Floats, accuracy: float) -> None:
        """Refit the variants that were used in a round. They share the blame for its surprise."""
        variants = _variants(truth.modes.table)
        in_use = dict.fromkeys(
            variants[at]
            for at in np.unique(np.broadcast_to(truth.modes.places, choice.shape)[choice > 0])
        )
        known = {
            variant: self._estimates[variant.key]
            for variant in in_use
            if variant.key in self._estimates
        }
        if not known:
            return
        slopes = {
            variant: estimate.slopes(variant, _predictor(belief, truth, choice, variant))
            for variant, estimate in known.items()
        }
        variance = max(each.variance for each in known.values())
        variance += sum(
            float(slopes[variant] @ known[variant].covariance @ slopes[variant])
            for variant in known
        )
        surprise = accuracy - float(belief.accuracy(belief.totals_of(truth, choice)))
        for variant, estimate in known.items():
            self._estimates[variant.key] = estimate.after(
                variant, slopes[variant], surprise, variance
            )

    def saved(self) -> dict[str, Any]:
        """What a checkpoint needs."""
        estimates = {key: dict(vars(each)) for key, each in self._estimates.items()}
        return {
            "estimates": estimates,
            "climbs": dict(self._climbs),
            "at_home": dict(self._at_home),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Go back to a checkpoint."""
        self._estimates = {key: ModeEstimate(**each) for key, each in saved["estimates"].items()}
        self._climbs, self._at_home = dict(saved["climbs"]), dict(saved["at_home"])

    def _own_worth(self, variant: TrainingVariant, setting: Setting) -> float:
        """The part of a device's samples, kept with full care, that would train as good a model."""
        if variant == TrainingVariant():
            return 1.0
        if variant.key not in self._at_home:
            (worth, _, pace), belief = self._figures(variant, setting), setting.belief
            capacity, parts = setting.clients.capacity, np.linspace(0, 1, 201)
            usual = np.median(capacity[capacity > 0])
            careless = belief.with_odds(belief(usual * worth), pace)
            self._at_home[variant.key] = float(
                parts[np.abs(belief(usual * parts) - careless).argmin()]
            )
        return self._at_home[variant.key]

    def _figures(self, variant: TrainingVariant, setting: Setting) -> Floats:
        if variant == TrainingVariant():
            return _PLAIN
        if variant.key not in self._estimates:
            self._calibrate(variant, setting)
        return figures_of(variant, self._estimates[variant.key].logs)

    def _calibrate(self, variant: TrainingVariant, setting: Setting) -> None:
        """Each training is set against a plain one of the same sizes, whose own luck cancels."""
        clients, pair = setting.clients, ModeTable.as_stated([("", Mode()), ("", variant.mode())])
        even = self._calibration.even_sizes(clients.capacity)
        plain = self._calibration.together(clients.device, even, clients.local_steps)
        rank, test = np.cumsum(clients.capacity > 0) - 1, self._trainer.test
        sizes, among, reached, usual = [], [], [], []
        for number, (quarters, below) in enumerate(_FEDERATIONS):
            step, is_in = max(len(even) - 1 - below, 0), (rank + number) % 4 < quarters
            is_in = is_in if is_in.any() else ~is_in
            sizes.append(np.where(even[step] > 0, even[step], STAY_OUT))
            among.append(is_in)
            reached.append(self._trained(setting, pair, is_in, even[step], number, [None])[0])
            usual.append(test.accuracy(plain[step]))

        both = np.broadcast_to(np.arange(2)[:, None], (2, len(clients)))
        modes = replace(setting.truth.modes, table=pair, entry=both, mode=np.array(among, np.int64))
        tried = replace(setting.truth, modes=modes)
        predict = _predictor(setting.belief, tried, np.array(sizes), variant)
        target = predict(_PLAIN) + np.subtract(reached, usual)
        least = (
            float(np.mean(np.multiply(reached, np.subtract(1, reached))) + 1 / test.rows)
            / test.rows
        )
        question = variant, target, least, [predict(each) for each in _PROBES]
        self._estimates[variant.key] = estimate = self._calibration.shared.answer(
            question, lambda: ModeEstimate.fitted(variant, predict, target, least)
        )
        if setting.rate is None:
            return
        figures = figures_of(variant, estimate.logs)
        if variant.forgery:
            self._climbs[variant.key] = float(figures[2])
        else:
            stops = self._calibration.watched_stops
            path = self._trained(setting, pair, among[0], even[-1], 0, stops)
            self._climbs[variant.key] = _climb(path, predict(figures)[0], setting.rate)

    def _trained(
        self,
        setting: Setting,
        pair: ModeTable,
        is_in: Booleans,
        sizes: Floats,
        draw: int,
        stops: Any,
    ) -> Floats:
        """The accuracy at each stop, with some devices in the second mode of the `pair`."""
        modes = pair.take(is_in.astype(np.int64))
        forgery = [setting.forgeries.get(each, each) for each in modes.forgery.tolist()]
        tests = self._calibration.in_modes(setting.clients, sizes, modes, forgery, draw, stops)
        return np.array([self._trainer.test.accuracy(each) for each in tests])


def _variants(table: ModeTable) -> list[TrainingVariant]:
    """The variants in a table, with no absence and no sabotage, which have beliefs of their own."""
    return [variant._replace(chance=1.0, sabotage=0.0) for variant in table.variants()]


def _predictor(
    belief: Expectation, devices: Profiles, choice: Floats, variant: TrainingVariant
) -> Predict:
    """The belief about these choices, as a function of one variant's figures."""
    modes = devices.modes
    table, is_variant = modes.table, np.array([each == variant for each in _variants(modes.table)])

    def predict(figures: Floats) -> Floats:
        columns = zip(("worth", "noise", "pace"), figures, strict=True)
        changed = {name: np.where(is_variant, each, getattr(table, name)) for name, each in columns}
        tried = replace(devices, modes=replace(modes, table=replace(table, **changed)))
        return belief.accuracy(belief.totals_of(tried, choice))

    return predict


def _climb(path: Floats, plateau: float, rate: float) -> float:
    """The factor on the rate that best predicts each accuracy of a path from the one before."""
    steps = np.minimum(rate * _CLIMBS[:, None], 1) * (plateau - path[:-1])
    misfit = np.square(steps - np.diff(path)).sum(axis=1) + 1e-6 * np.log(_CLIMBS) ** 2
    return float(_CLIMBS[misfit.argmin()])
