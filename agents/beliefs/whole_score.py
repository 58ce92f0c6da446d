"""`by_class` for a score that is no mean over the classes, such as an AUC, an R² or a likelihood.

With n true labels among M, of which n_k are of class k, and the test set's mix t:

    skew  = Σ t_k·ln(t_k / p_k), where p_k is n_k / n, drawn a little toward t_k
    score = low + (high − low)·logistic(θ0 + θ1·ln n + θ2·skew + θ3·r + θ4·r² + level), r = 1 − n/M

Where the classes are ranges of a quantity, each stands at its normal score z_k. A model is then
biased by the mean of p's z, and learns its slopes from their variance. So the logit also has
θ5·mean² + θ6·ln(variance).
"""

from functools import partial

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit, ndtri

from ..base import NOTHING, Floats, Numbers, Totals
from .base import Evidence, Fitted
from .level import calibration_and_rounds, fit_level

_USUAL = np.array([0.0, 1.0, 1.0, 1.0, -1.0, -2.0, 0.0, -1.0, 0.5, 0.0])
"""Where the fit starts: `low` and `high` as parts of the range seen, θ0 to θ6, and the level."""
_PULL = np.array([0.1, 0.3, *[0.03] * 8])
_TOWARD_EVEN = 0.05
_WITHIN = 0.1
"""The variance of a normal quantity within one of its fifths."""
_LEAST_RANGE = 1e-6


def fit(evidence: Evidence) -> Fitted:
    """Least squares, in units of the range of the scores, which may be narrow.

    The rounds get a level of their own, so that fakers in them do not bend the formula.
    """
    calibration, rounds = calibration_and_rounds(evidence)
    seen = calibration.joined(rounds)
    least, extent = seen.accuracy.min(), max(np.ptp(seen.accuracy), _LEAST_RANGE)
    centre = np.log(np.maximum(seen.totals["contribution"], 1)).mean()
    mix = evidence.test_mix
    scores = ndtri((mix.cumsum() - mix / 2).clip(1e-3, 1 - 1e-3)) * evidence.are_ordered
    known = {"centre": centre, "test_mix": mix, "normal_scores": scores}
    inputs, is_round = _inputs(known, seen.totals), seen.round > 0

    def formula(point: Floats) -> Fitted:
        return {"ends": least + extent * point[:2], "slopes": point[2:-1]}

    def misses(point: Floats) -> Floats:
        off = _score(formula(point), inputs, point[-1] * is_round) - seen.accuracy
        return np.concatenate([off / extent, _PULL * (point - _USUAL)])

    point = least_squares(misses, _USUAL, method="lm", x_scale=1.0, ftol=1e-6).x
    fitted = {**formula(point), **known}
    noise = np.mean(
        (accuracy(fitted | {"level": 0.0}, calibration.totals) - calibration.accuracy) ** 2
    )

    def predictor(totals: Totals) -> partial[Floats]:
        return partial(_score, fitted, _inputs(known, totals))

    return fitted | {"level": fit_level(predictor, rounds, float(noise))}


def accuracy(fitted: Fitted, totals: Totals) -> Floats:
    """The score at these totals."""
    return _score(fitted, _inputs(fitted, totals), fitted["level"])


def _inputs(known: Fitted, totals: Totals) -> list[Floats]:
    """What θ1 to θ6 multiply. The size is measured from the `centre` of those that were seen."""
    mix, scores = np.asarray(known["test_mix"]), np.asarray(known["normal_scores"])
    by_class = np.maximum([totals[f"class {k}"] for k in range(len(mix))], 0)
    true = np.maximum(by_class.sum(axis=0), NOTHING)
    skew = sum(
        -part * np.log(_TOWARD_EVEN + (1 - _TOWARD_EVEN) * own / true / part)
        for own, part in zip(by_class, mix, strict=True)
        if part
    )
    random = np.clip(totals["random"] / np.maximum(totals["contribution"], NOTHING), 0, 1)
    mean, square = (np.einsum("k,k...->...", each, by_class) / true for each in (scores, scores**2))
    spread = np.log((square - mean**2 + _WITHIN) / ((mix * scores**2).sum() + _WITHIN))
    return [np.log(true) - known["centre"], np.asarray(skew), random, random**2, mean**2, spread]


def _score(fitted: Fitted, inputs: list[Floats], level: Numbers) -> Floats:
    (low, high), (base, *slopes) = np.asarray(fitted["ends"]), np.asarray(fitted["slopes"])
    logit = base + level + sum(slope * each for slope, each in zip(slopes, inputs, strict=True))
    return np.clip(low + (high - low) * expit(logit), 0, 1)
