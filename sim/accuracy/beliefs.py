"""The curves that devices plan with, fitted to real training."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...agents.devices.curves import PowerLaw
from ...agents.devices.fitting import Fit, fit_power_law
from .calibration import Calibration, Points
from .dealing import are_owners
from .source import NO_ACCURACY, Holders
from .trainer import Labelling, Trainer

_POOR_FIT = 0.25
"""The miss in log(1 − accuracy) above which a fit is reported: errors that are off by a quarter."""
_BETTER_THAN_CHANCE = 0.1
"""The part of guessing's errors that training must avoid."""
_DEVICES_PER_CURVE = 3


class _Kind(NamedTuple):
    """All that a curve alone depends on. Devices of one kind share theirs."""

    owner: int | str
    """The device's number where its own mix of classes counts, and else "any"."""
    kept: float
    right: float
    steps: float
    """Its own local steps, or 0 for the scenario's."""

    @property
    def key(self) -> str:
        """Its name in a checkpoint. Format 1 knew only the first two parts."""
        rest = (
            "" if (self.right, self.steps) == (1, 0) else f" right {self.right} steps {self.steps}"
        )
        return f"device {self.owner} quality {self.kept}{rest}"


class FittedBeliefs:
    """Curves alone, which stay as calibrated, and the curve together, which every round moves."""

    def __init__(
        self, trainer: Trainer, calibration: Calibration, warn: Callable[[str], None], devices: int
    ) -> None:
        """`devices` is how many the run starts with."""
        self._trainer, self._calibration, self._warn = trainer, calibration, warn
        self.individual = devices <= trainer.settings.individual_curves
        """Whether devices with unlike data each get a curve of their own."""
        self.curves: dict[str, list[float]] = {}
        """The parameters `a_opt`, `b` and `beta` of each curve alone, by its key."""
        self.points: Points = []
        """All that was measured of the federation."""
        self.together = NO_ACCURACY

    def alone(self, holders: Holders, labelling: Labelling) -> PowerLaw:
        """Each device's curve. Those that are not known yet are calibrated now."""
        kinds = self._kinds(holders, labelling)
        rows_of: dict[_Kind, list[int]] = {}
        for row, kind in enumerate(kinds):
            rows_of.setdefault(kind, []).append(row)
        needed = {kind.key for kind in rows_of}
        self.curves = {
            key: parameters
            for key, parameters in self.curves.items()
            if key in needed and PowerLaw(*parameters) != NO_ACCURACY  # that had no data to go by
        }
        for kind, rows in rows_of.items():
            if kind.key not in self.curves:
                curve = self._calibrate(kind, holders, rows)
                self.curves[kind.key] = [curve.a_opt, curve.b, curve.beta]
        keys = [kind.key for kind in kinds]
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
        guessing = self._trainer.guessing
        if best < guessing + _BETTER_THAN_CHANCE * (1 - guessing):
            self._warn(
                f"calibration reached an accuracy of only {best:.2f}, near chance: always guessing "
                f"the largest class gives {guessing:.2f}; check the learning_rate and the labels"
            )

    def refit(self, points: Points) -> None:
        """Fit the curve together to these measurements, in place of the earlier ones."""
        self.points, self.together = points, self._fit(points).curve

    def _kinds(self, holders: Holders, labelling: Labelling) -> list[_Kind]:
        """Each device's kind. Groups play no part, so splitting or reordering them changes none."""
        settings = self._trainer.settings
        steps = np.nan_to_num(holders.local_steps)
        steps[steps == (0 if settings.local_steps == "epoch" else settings.local_steps)] = 0
        traits = np.stack([labelling.kept, labelling.right, steps], axis=1)
        if not self.individual and len(np.unique(traits, axis=0)) > settings.individual_curves:
            self._warn(
                "there are more kinds of device than training.individual_curves, so they plan with "
                "their labels' quality rounded to a tenth, and their local_steps to a power of 2"
            )
            traits[:, :2] = traits[:, :2].round(1)
            traits[steps > 0, 2] = 2 ** np.log2(steps[steps > 0]).round()
        if are_owners(holders) and not self.individual:
            self._warn(
                "there are more owners than training.individual_curves, so each believes that "
                "alone it would do as the largest ones do; raise that key to measure each"
            )
        own_curves = self._is_skewed(holders) and self.individual
        owners = holders.device.tolist() if own_curves else ["any"] * len(holders)
        return [_Kind(owner, *own) for owner, own in zip(owners, traits.tolist(), strict=True)]

    def _calibrate(self, kind: _Kind, holders: Holders, rows: list[int]) -> PowerLaw:
        """Measure a kind on its largest devices. With IID data any samples stand for theirs."""
        trainer, devices, capacity = self._trainer, holders.device[rows], holders.capacity[rows]
        largest = devices[np.argsort(-capacity, kind="stable")][:_DEVICES_PER_CURVE].tolist()
        shares = {device: trainer.shares[device] for device in largest}
        if not self._is_skewed(holders):
            ends = np.cumsum([len(share) for share in shares.values()])
            shares = dict(enumerate(np.split(trainer.pool[: ends[-1]], ends[:-1])))
        with trainer.all_labelled(Labelling(kind.kept, kind.right)):
            points = self._calibration.alone(shares, kind.steps or np.nan)
        return self._fit_calibration(points, "training alone")

    def _is_skewed(self, holders: Holders) -> bool:
        return are_owners(holders) or self._trainer.settings.partition.skewed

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
