"""The level: how far the latest rounds lie from what a belief's formula says of them."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from ..base import Floats, Numbers, Totals
from .base import Evidence

_REMEMBERED_ROUNDS = 40
_FADING = 0.75
"""The decay factor of a round's weight in the fit of the level."""
_USUAL_LEVEL, _TAILS = 0.1, 2
"""The scale, and the degrees of freedom, of the Student's t that is expected of the level. Its
heavy tails hold the level near 0 against noise, and yet let it follow a real change in full."""
_LEVELS = np.linspace(-12, 12, 97)

Predictor = Callable[[Totals], Callable[[Floats], Floats]]
"""From some totals to their accuracies as a function of the level."""


def calibration_and_rounds(evidence: Evidence) -> tuple[Evidence, Evidence]:
    """The trainings that a fit goes by."""
    rounds = np.flatnonzero(evidence.round)[-_REMEMBERED_ROUNDS:]
    return evidence.take(evidence.round == 0), evidence.take(rounds)


def fit_level(predictor: Predictor, rounds: Evidence, noise: float) -> float:
    """The most likely level, if the rounds have this variance."""
    if not len(rounds):
        return 0.0
    weight, played = _FADING ** (rounds.round[-1] - rounds.round), predictor(rounds.totals)

    def misfit(level: Numbers, predict: Callable[[Floats], Floats] = played) -> Numbers:
        off = predict(np.asarray(level)[..., None]) - rounds.accuracy
        surprise = (_TAILS + 1) * np.log1p((level / _USUAL_LEVEL) ** 2 / _TAILS)
        return (weight * off**2).sum(axis=-1) + noise * surprise

    for_each = {name: np.tile(each, (len(_LEVELS), 1)) for name, each in rounds.totals.items()}
    scan = misfit(_LEVELS, predictor(for_each))  # there can be two minima
    near, step = _LEVELS[np.argmin(scan)], _LEVELS[1] - _LEVELS[0]
    return float(minimize_scalar(misfit, bounds=(near - step, near + step), method="bounded").x)  # pyright: ignore[reportAttributeAccessIssue]
