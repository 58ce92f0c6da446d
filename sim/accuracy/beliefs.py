"""The curves that devices plan with, fitted to real training."""

from collections.abc import Callable

import numpy as np

from ...agents.base import Floats
from ...agents.devices.curves import PowerLaw
from ...agents.devices.fitting import Fit, fit_power_law
from .calibration import Calibration, Points
from .source import NO_ACCURACY, Holders
from .trainer import Trainer

_POOR_FIT = 0.25
"""The miss in log(1 − accuracy) above which a fit is reported: errors that are off by a quarter."""
_DEVICES_PER_CURVE = 3


class FittedBeliefs:
    """Curves alone, which stay as calibrated, and the curve together, which every round moves."""

    def __init__(
        self, trainer: Trainer, calibration: Calibration, warn: Callable[[str], None], devices: int
    ) -> None:
        """`devices` is how many the run starts with."""
        self._trainer, self._calibration, self._warn = trainer, calibration, warn
        self.individual = devices <= trainer.settings.individual_curves
        """Whether devices with unlike data each get a curve, and not only each group."""
        self.curves: dict[str, list[float]] = {}
        """The parameters `a_opt`, `b` and `beta` of each curve alone, by its key."""
        self.points: Points = []
        """All that was measured of the federation."""
        self.together = NO_ACCURACY

    def alone(self, holders: Holders, kept_labels: Floats) -> PowerLaw:
        """Each device's curve. Those that are not known yet are calibrated now."""
        keys = self._curve_keys(holders, kept_labels)
        needed = set(keys)
        self.curves = {
            key: parameters
            for key, parameters in self.curves.items()
            if key in needed and PowerLaw(*parameters) != NO_ACCURACY  # that had no data to go by
        }
        for key in sorted(needed - self.curves.keys()):
            rows = np.flatnonzero(np.array(keys) == key)
            largest = rows[np.argsort(-holders.capacity[rows], kind="stable")][:_DEVICES_PER_CURVE]
            points = self._calibration.alone(holders.device[largest], holders.local_steps[largest])
            curve = self._fit_calibration(points, "training alone")
            self.curves[key] = [curve.a_opt, curve.b, curve.beta]
        parameters = np.array([self.curves[key] for key in keys]).T
        shared_by_all = len(self.curves) == 1
        return PowerLaw(*(parameters[:, 0] if shared_by_all else parameters.copy()))

    def calibrate_together(self, holders: Holders) -> None:
        """Measure the federation at a few sizes, unless something is known of it already."""
        if self.points:
            return
        self.points = list(self._calibration.together(holders.device, holders.local_steps))
        self.together = self._fit_calibration(self.points, "federated training")
        best = max((accuracy for _, accuracy in self.points), default=1.0)
        chance = 1 / len(self._trainer.learner.data.labels)
        if best < 1.5 * chance:
            self._warn(
                f"calibration reached an accuracy of only {best:.2f}, near chance; check the "
                "learning_rate and the labels"
            )

    def refit(self, points: Points) -> None:
        """Fit the curve together to these measurements, in place of the earlier ones."""
        self.points, self.together = points, self._fit(points).curve

    def _curve_keys(self, holders: Holders, kept_labels: Floats) -> list[str]:
        """Devices with the same key share their curve alone."""
        settings, keep = self._trainer.settings, kept_labels.tolist()
        unlike = settings.partition.skewed or len(set(keep)) > settings.individual_curves
        if unlike and not self.individual:
            return [f"group {group}" for group in holders.group]
        owners = holders.device if settings.partition.skewed else ["any"] * len(keep)
        return [f"device {owner} quality {own}" for owner, own in zip(owners, keep, strict=True)]

    def _fit_calibration(self, points: Points, subject: str) -> PowerLaw:
        fit = self._fit(points)
        if fit.miss > _POOR_FIT:
            self._warn(
                f"a power law fits the calibration of {subject} poorly, so devices plan with a "
                "rough belief; compare accuracy with expected_accuracy"
            )
        return fit.curve

    def _fit(self, points: Points) -> Fit:
        if not points:
            return Fit(NO_ACCURACY, miss=0.0)
        samples, accuracy = np.array(points).T
        return fit_power_law(samples, accuracy, self._trainer.ceiling)
