"""What a device expects of its own model, from what it expects of the shared one.

With S the shared model's accuracy on its test, and L that of training alone on the same samples:

    logit(own) = logit(S) + θ·features + the device's own term + its variant's

`features` lists them. With every term at 0, all have the shared model.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from ..base import NOTHING, Booleans, Floats, Integers, Numbers, Totals
from ..devices.curves import WarmStartCurve
from ..devices.participation import presence
from ..devices.profiles import Profiles
from .expectation import Expectation, completed_around

_COUNTED, _GIVERS = "own/contribution", "own/givers"
FEATURES = 10


@dataclass(frozen=True, kw_only=True)
class OwnModelFormula:
    """The fitted terms, and what the market's training does with a device's model."""

    hands_out: bool
    personalises: bool
    untrained: float
    """The accuracy of the initial weights."""
    ceiling: float
    usual_size: float
    """A device's mean capacity, as calibration found it."""
    least: float
    """Odds are taken of accuracies that lie at least so far from 0."""
    theta: Floats
    devices: Integers
    of_devices: Floats
    variants: np.ndarray
    """The keys of some variants of training, in order."""
    of_variants: Floats

    def log_odds(self, accuracy: Numbers) -> Floats:
        """They are finite for any accuracy."""
        return logit(np.clip(accuracy, self.least, max(self.ceiling, self.least)))

    def applies(self, own: Profiles, given: Floats) -> Booleans:
        """Whose model is the formula's to predict. The others' is a known one."""
        return own.received(given) > 0 if self.hands_out else own.collected(given) > 0

    def features(
        self, shared: Floats, totals: Totals, own: Profiles, given: Floats
    ) -> list[Floats]:
        """What moves an honest device's model from the shared one, whose log odds are given."""
        givers, size = np.maximum(totals[_GIVERS], 1), np.log(np.maximum(given, 1))
        mean = np.log(np.maximum(totals[_COUNTED] / givers, 1))
        gap = self.log_odds(_alone(own, given)) - shared
        quality = own.modes.now.care * (own.holdings.kept_labels if own.holdings else 1.0)
        large = size - np.log(self.usual_size / 4)
        return [
            np.ones(1),
            size - mean,
            large,
            1 / givers,
            quality - 1,
            presence(own) - 1,
            gap,
            gap * large,
            gap / givers,
            np.maximum(gap, 0),
        ]

    def __call__(self, shared: Floats, totals: Totals, own: Profiles, given: Floats) -> Floats:
        """Each device's model's accuracy, where it expects `shared` of the global one."""
        odds, modes = self.log_odds(shared), own.modes
        features = self.features(odds, totals, own, given)
        shift = sum(weight * each for weight, each in zip(self.theta, features, strict=True))
        shift = shift + _looked_up(self.devices, self.of_devices, own.device)
        if not modes.is_neutral:
            of_variant = _looked_up(self.variants, self.of_variants, modes.table.keys)
            shift = shift * ~modes.now.forges + of_variant[modes.places]
        ceiling = own.holdings.test_ceiling if own.holdings else self.ceiling
        without = shared
        if self.hands_out:  # with no upload it is handed nothing, though it may still train at home
            without = np.maximum(self.untrained, _alone(own, given) * self.personalises)
        own_model = np.where(self.applies(own, given), expit(odds + shift), without)
        if not self.hands_out:  # one that falls back keeps the shared model if that is better
            own_model = np.maximum(own_model, shared * own.falls_back)
        return np.minimum(own_model, ceiling) * (shared > 0)


def _alone(own: Profiles, given: Floats) -> Floats:
    """L. Where training continues, the formula is one of plateaus."""
    curve = own.curve.plateau if isinstance(own.curve, WarmStartCurve) else own.curve
    return curve(own.modes.for_own_model(own.collected(given)))


def _looked_up(keys: np.ndarray, terms: Floats, wanted: np.ndarray) -> Floats:
    """The terms of some of the sorted keys, and 0 for an unknown one."""
    if not len(keys):
        return np.zeros(len(wanted))
    places = keys.searchsorted(wanted).clip(max=len(keys) - 1)
    return terms[places] * (keys[places] == wanted)


@dataclass(frozen=True, eq=False)
class WithOwnModels(Expectation):
    """The common accuracy is still the global model's."""

    goes_by_total: ClassVar[bool] = False

    shared: Expectation
    formula: OwnModelFormula

    def __call__(self, total: Numbers) -> Floats:
        return self.shared(total)

    def summands(self, own: Profiles, contribution: Floats) -> Totals:
        return {**self.shared.summands(own, contribution), **_ours(own, contribution)}

    def added(self, own: Profiles, contribution: Floats) -> Totals:
        return {**self.shared.added(own, contribution), **_ours(own, contribution)}

    def completed(self, others: Totals) -> Totals:
        """A total that is not the one that was counted is taken to come from all the others."""
        givers = max(len(self.formula.devices) - 1, 1) * np.greater(others["contribution"], NOTHING)
        made_up = {_COUNTED: others["contribution"], _GIVERS: givers}
        return completed_around(self.shared, others, made_up, _COUNTED, _COUNTED)

    def accuracy(self, totals: Totals) -> Floats:
        return self.shared.accuracy(totals)

    def accuracies(self, totals: Totals, own: Profiles, given: Floats) -> tuple[Floats, Floats]:
        common, each = self.shared.accuracies(totals, own, given)
        return common, self.formula(each, totals, own, given)

    def under_names(self, everyone: Profiles) -> "WithOwnModels":
        assert everyone.names
        terms = _looked_up(self.formula.devices, self.formula.of_devices, everyone.names.member)
        formula = replace(self.formula, devices=everyone.device, of_devices=terms)
        return replace(self, formula=formula)

    def credit(self, totals: Totals, part: Totals) -> Floats:
        return self.shared.credit(totals, part)

    def as_plain(self, totals: Totals) -> Totals:
        return self.shared.as_plain(totals)

    def if_plain(self, totals: Totals, accuracy: Numbers) -> Floats | None:
        return self.shared.if_plain(totals, accuracy)

    def climb(self, totals: Totals) -> Numbers:
        return self.shared.climb(totals)


def _ours(own: Profiles, contribution: Floats) -> Totals:
    received = own.received(contribution)
    return {_COUNTED: received, _GIVERS: 1.0 * (received > 0)}
