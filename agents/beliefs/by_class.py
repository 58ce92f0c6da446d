"""A belief that knows which classes each device holds, and how good its labels are."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from ..base import NOTHING, Floats, Numbers, Totals
from ..devices.profiles import Profiles
from . import whole_score
from .base import Belief, Evidence, Fitted
from .level import calibration_and_rounds, fit_level

MOST_CLASSES = 200

_USUAL = np.array([3.0, -1.0, 0.7, 0.5, -2.0])
"""Where the fit starts, and stays if the evidence is silent: the logit of θ0, then θ1 to θ4."""
_PULL_TO_USUAL, _PULL_TO_EQUAL_CLASSES = 0.05, 0.15
_WEIGHT_OF_COMMON = 2.0
"""A miss of the common accuracy counts so many times as much as the mean miss of a class."""


class ByClass(Belief):
    """Each class's recall follows from how many true labels it has, and how many random ones.

    With K classes and the total M, let n_k = Σ m·q·p_k and w = Σ m·(1 − q) / K. Then

        learnt_k = θ0 · logistic(θ1 + θ2·ln n_k + θ3·ln(K·n_k / M) + θ4·w / (n_k + w) + b_k + level)
        recall_k = learnt_k + (1 − learnt_k) · w / M

    Nothing is learnt where n_k = 0. The last term is for lucky guesses, and b_k is how easy the
    class is. The level follows the latest rounds, and takes up what the formula does not know of,
    such as fakers. A score that is no mean of recalls has the formula of `whole_score`.
    """

    def summands(self, own: Profiles, contribution: Floats) -> Totals:
        assert own.holdings
        true = contribution * own.holdings.kept_labels.clip(min=0)
        by_class = {f"class {k}": true * part for k, part in enumerate(own.holdings.label_mix.T)}
        return by_class | {"random": contribution * (1 - own.holdings.kept_labels)}

    def fit(self, evidence: Evidence) -> Fitted:
        if not evidence.goes_by_recall:
            return whole_score.fit(evidence)
        calibration, rounds = calibration_and_rounds(evidence)
        formula = _fit_formula(calibration, rounds)
        level = _fit_level(formula, calibration, rounds) if len(rounds) else 0.0
        return {**vars(formula), "level": level, "test_mix": evidence.test_mix}

    def accuracy(self, fitted: Fitted, totals: Totals) -> Numbers:
        if "theta" not in fitted:
            return whole_score.accuracy(fitted, totals)
        return _common(self._recall(fitted, totals), fitted["test_mix"])

    def own_accuracy(self, fitted: Fitted, totals: Totals, own: Profiles) -> Numbers:
        assert own.holdings
        if "theta" in fitted:
            recall = self._recall(fitted, totals)
            on_mix = np.einsum("k...,...k->...", recall, own.holdings.test_mix)
        else:
            on_mix = whole_score.accuracy(fitted, totals)
        eased = on_mix * own.holdings.test_ease
        return eased / (1 - on_mix + eased)

    def _recall(self, fitted: Fitted, totals: Totals) -> Floats:
        formula = _Formula(fitted["theta"], fitted["easiness"])
        return formula.recall(_Labels.of(totals, len(formula.easiness)), fitted["level"])


class Auto(ByClass):
    """Pooled while all hold IID data of one quality and no strategy forges, and else by class."""


@dataclass(frozen=True)
class _Labels:
    """What the formula needs of some totals. Classes are the first axis."""

    is_present: np.ndarray
    log_true: Floats
    """ln n_k, where n_k is the number of true labels of class k."""
    log_even_part: Floats
    """ln(M / K), where M / K is a class's even part of the samples."""
    noise: Floats
    """w / (n_k + w)."""
    lucky: Floats
    """w / M, the chance of a lucky guess."""

    @classmethod
    def of(cls, totals: Totals, classes: int) -> "_Labels":
        true = np.array([totals[f"class {k}"] for k in range(classes)])
        is_present = true > NOTHING
        np.maximum(true, NOTHING, out=true)
        even_part = np.maximum(totals["contribution"], NOTHING) / classes
        random = np.maximum(totals["random"], 0) / classes
        return cls(
            is_present=is_present,
            log_true=np.log(true),
            log_even_part=np.log(even_part),
            noise=random / (true + random),
            lucky=np.minimum(random / even_part, 1) / classes,
        )


@dataclass(frozen=True)
class _Formula:
    theta: Floats
    """The logit of θ0, then θ1 to θ4."""
    easiness: Floats
    """b_k, how easy each class is."""

    def recall(self, labels: _Labels, level: Numbers) -> Floats:
        """This is where a search spends its time, so one array is worked on in place."""
        top, base, of_count, of_balance, of_noise = self.theta
        value = (of_count + of_balance) * labels.log_true
        value += of_noise * labels.noise
        value += base + level - of_balance * labels.log_even_part
        value += self.easiness.reshape(-1, *[1] * (value.ndim - 1))
        _logistic_in_place(value)
        value *= labels.is_present
        value *= expit(top) * (1 - labels.lucky)
        value += labels.lucky
        return value

    def slopes(self, labels: _Labels, level: Numbers) -> Floats:
        """[θ, then b_k, then the level; classes; federations]: the derivatives of `recall`."""
        top, learnt = expit(self.theta[0]), self.recall(labels, level) - labels.lucky
        most = top * (1 - labels.lucky)
        steep = learnt * (1 - np.divide(learnt, most, out=np.zeros_like(learnt), where=most > 0))
        inputs = 1, labels.log_true, labels.log_true - labels.log_even_part, labels.noise
        of_theta = [learnt * (1 - top), *(steep * each for each in inputs)]
        return np.concatenate([of_theta, np.eye(len(steep))[..., None] * steep, [steep]])


def _logistic_in_place(value: Floats) -> None:
    """Several times as fast as scipy's `expit`."""
    np.negative(value, out=value)
    with np.errstate(over="ignore"):
        np.exp(value, out=value)
    value += 1
    np.reciprocal(value, out=value)


def _common(recall: Floats, test_mix: Floats) -> Floats:
    """No model is expected to do worse than a blind guess."""
    return np.maximum(np.einsum("k...,k->...", recall, test_mix), 1 / len(test_mix))


def _fit_formula(calibration: Evidence, rounds: Evidence) -> _Formula:
    """Least squares on every class's recall, and on the common accuracy.

    The rounds get a level of their own, so that fakers in them do not bend the formula.
    """
    seen, mix = calibration.joined(rounds), calibration.test_mix
    labels, is_round = _Labels.of(seen.totals, len(mix)), seen.round > 0
    start = np.concatenate([_USUAL, np.zeros(len(mix) + 1)])
    pull = np.repeat([_PULL_TO_USUAL, _PULL_TO_EQUAL_CLASSES, _PULL_TO_USUAL], [5, len(mix), 1])

    def misses(point: Floats) -> Floats:
        off = _Formula(point[:5], point[5:-1]).recall(labels, point[-1] * is_round).T - seen.recall
        of_common = _WEIGHT_OF_COMMON * (off * mix).sum(axis=1)
        return np.concatenate([(off * np.sqrt(mix)).ravel(), of_common, pull * (point - start)])

    def slopes(point: Floats) -> Floats:
        of_recall = _Formula(point[:5], point[5:-1]).slopes(labels, point[-1] * is_round).T
        of_recall[..., -1] *= is_round[:, None]
        of_common = _WEIGHT_OF_COMMON * (of_recall * mix[:, None]).sum(axis=1)
        of_classes = (of_recall * np.sqrt(mix)[:, None]).reshape(-1, len(point))
        return np.concatenate([of_classes, of_common, np.diag(pull)])

    # Unlike the default method, this one calls no BLAS, so no digit depends on the cores.
    point = least_squares(misses, start, slopes, method="lm", x_scale=1.0, ftol=1e-6).x  # pyright: ignore[reportArgumentType]
    return _Formula(point[:5], point[5:-1])


def _fit_level(formula: _Formula, calibration: Evidence, rounds: Evidence) -> float:
    """The most likely level, if the rounds are as noisy as the calibration was."""
    mix = calibration.test_mix
    calibrated = formula.recall(_Labels.of(calibration.totals, len(mix)), 0.0)
    noise = np.mean((_common(calibrated, mix) - calibration.accuracy) ** 2)

    def predictor(totals: Totals) -> Callable[[Floats], Floats]:
        labels = _Labels.of(totals, len(mix))
        return lambda level: np.einsum("k...,k->...", formula.recall(labels, level), mix)

    return fit_level(predictor, rounds, float(noise))
