"""The evidence on devices' own models, and the fit of `OwnModelFormula` to it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from ..base import Arrays, Booleans, Floats, Integers
from ..devices.mode_table import TrainingVariant
from ..devices.profiles import Profiles
from .own_models import FEATURES, OwnModelFormula, WithOwnModels

_MOST_OF_A_TRAINING = 256
_REMEMBERED_ROUNDS, _FADING = 10, 0.75
_WEIGHT_OF_LATEST = 4.0
"""The latest round counts as so many trials, since the next will be much like it."""
_PULL, _PULL_OF_DEVICES, _PULL_OF_VARIANTS = 0.05, 0.15, 0.01
"""A term of 1 costs as much as one miss of this size."""
_PASSES = 4


@dataclass(frozen=True, kw_only=True)
class OwnModelEvidence(Arrays):
    """Each entry is one device's model in one training."""

    round: Integers
    """The market's, or 0 for a trial."""
    device: Integers
    variant: np.ndarray
    is_honest: Booleans
    shared: Floats
    """logit(S), moved by as much as the common accuracy turned out to be off."""
    features: Floats
    accuracy: Floats

    @classmethod
    def of(
        cls,
        belief: WithOwnModels,
        played: Profiles,
        choice: Floats,
        measured: tuple[float, Floats],
        number: int,
    ) -> "OwnModelEvidence":
        """From the common accuracy and each device's that were `measured` in round `number`.

        The surprise in the common accuracy is taken out, as that is the shared belief's to learn.
        """
        formula, given, totals = (
            belief.formula,
            choice.clip(min=0),
            belief.totals_of(played, choice),
        )
        common, each = belief.shared.accuracies(totals, played, given)
        shared = formula.log_odds(each) + formula.log_odds(measured[0]) - formula.log_odds(common)
        features = formula.features(shared, totals, played, given)
        rows = np.flatnonzero(formula.applies(played, given) & (measured[0] > 0))
        rows = rows[number % (stride := len(rows) // _MOST_OF_A_TRAINING + 1) :: stride]

        def taken(values: np.ndarray | float) -> np.ndarray:
            return np.broadcast_to(values, choice.shape)[rows]

        return cls(
            round=taken(number),
            device=taken(played.names.member if played.names else played.device),
            variant=taken(played.modes.table.keys[played.modes.places]),
            is_honest=taken(~played.modes.now.forges),
            shared=taken(shared),
            features=np.stack(list(map(taken, features)), axis=1),
            accuracy=taken(measured[1]),
        )

    def joined(self, more: "OwnModelEvidence") -> "OwnModelEvidence":
        """Both, without the rounds that are too old to count."""
        both = {name: np.concatenate([it, vars(more)[name]]) for name, it in vars(self).items()}
        rounds = both["round"]
        is_kept = (rounds == 0) | (rounds > rounds.max(initial=0) - _REMEMBERED_ROUNDS)
        return OwnModelEvidence(**both).take(np.flatnonzero(is_kept))


def unfitted(**known: float) -> OwnModelFormula:
    """The formula by which each device's model is as good as the shared one."""
    none = {"devices": np.arange(0), "variants": np.array([], dtype=str)}
    terms = {"theta": np.zeros(FEATURES), "of_devices": np.zeros(0), "of_variants": np.zeros(0)}
    return OwnModelFormula(**known, **none, **terms)  # pyright: ignore[reportArgumentType]


def fitted(formula: OwnModelFormula, seen: OwnModelEvidence) -> OwnModelFormula:
    """Ridge regression on the accuracies. The shared terms and the devices' are fitted in turns."""
    if not len(seen.round):
        return formula
    age = seen.round.max() - seen.round
    root = np.sqrt(np.where(seen.round > 0, _WEIGHT_OF_LATEST * _FADING**age, 1.0))
    variants = np.setdiff1d(seen.variant, [TrainingVariant().key])
    table = np.hstack([seen.features * seen.is_honest[:, None], seen.variant[:, None] == variants])
    pull = np.repeat([_PULL, _PULL_OF_VARIANTS], [FEATURES, len(variants)])
    devices, place = np.unique(seen.device, return_inverse=True)
    terms, of_devices = np.zeros(len(pull)), np.zeros(len(devices))

    def predicted(terms: Floats) -> Floats:
        shift = (table * terms).sum(axis=1) + of_devices[place] * seen.is_honest
        return expit(seen.shared + shift)

    def misses(terms: Floats) -> Floats:
        return np.append(root * (predicted(terms) - seen.accuracy), pull * terms)

    def steepness(terms: Floats) -> Floats:
        return root * (accuracy := predicted(terms)) * (1 - accuracy)

    def slopes(terms: Floats) -> Floats:
        return np.vstack([steepness(terms)[:, None] * table, np.diag(pull)])

    for _ in range(_PASSES):
        # Unlike the default method, this one calls no BLAS, so no digit depends on the cores.
        terms = least_squares(misses, terms, slopes, method="lm", x_scale=1.0, ftol=1e-5).x  # pyright: ignore[reportArgumentType]
        steep, miss = steepness(terms) * seen.is_honest, misses(terms)[: len(place)]
        slope = np.bincount(place, steep * miss) + _PULL_OF_DEVICES**2 * of_devices
        of_devices -= np.clip(slope / (np.bincount(place, steep**2) + _PULL_OF_DEVICES**2), -1, 1)
    own = {"devices": devices, "of_devices": of_devices, "variants": variants}
    return replace(formula, theta=terms[:FEATURES], of_variants=terms[FEATURES:], **own)
