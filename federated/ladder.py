"""Models of a promised accuracy, made by adding noise to a trained one."""

from collections.abc import Callable

import numpy as np
import torch

from .weights import Weights

RUNGS = 32
_LOUDEST = 16.0


class Ladder:
    """The trained weights, plus any multiple of one direction of noise."""

    def __init__(self, weights: Weights, trainable: int, seed: int) -> None:
        self.weights, self.seed = weights, seed
        noise = np.random.default_rng(seed).standard_normal(trainable, dtype=np.float32)
        size = weights.values[:trainable].square().mean().sqrt()
        self._direction = torch.zeros_like(weights.values)
        self._direction[:trainable] = torch.from_numpy(noise).to(weights.values) * size

    def rung(self, multiple: float) -> Weights:
        """The weights with noise of so many times their root mean square."""
        return Weights(self.weights.values + multiple * self._direction, self.weights.counters)

    def assign(
        self, entitled: np.ndarray, accuracy: float, validate: Callable[[Weights], float]
    ) -> np.ndarray:
        """For each entitlement, the multiple of the lowest rung at or above it.

        Rungs are scored on the validation set, shifted so that the clean model scores `accuracy`.
        Each new one halves the widest gap that holds an entitlement, so none is spent elsewhere.
        The scores are then smoothed, or the rungs that were lucky on validation would be picked.
        """
        clean = validate(self.weights)

        def score(multiple: float) -> float:
            return accuracy + (validate(self.rung(multiple)) - clean)

        owed, rungs = np.sort(entitled), {0.0: accuracy, _LOUDEST: score(_LOUDEST)}
        while len(rungs) < RUNGS:
            multiples, scores = np.array(sorted(rungs.items())).T
            low, high = np.sort([scores[:-1], scores[1:]], axis=0)
            holds = np.searchsorted(owed, high) > np.searchsorted(owed, low, side="right")
            gaps = (high - low) * holds * (np.diff(multiples) > 1e-6)
            if not gaps.any():
                break
            middle = float(multiples[gaps.argmax() :][:2].mean())
            rungs[middle] = score(middle)
        multiples, scores = np.array(sorted(rungs.items())).T
        return multiples[
            np.searchsorted(-_falling(scores), -np.minimum(entitled, accuracy), "right") - 1
        ]


def _falling(scores: np.ndarray) -> np.ndarray:
    """The nearest scores that never rise with the noise. The clean model's stays as it is."""
    from sklearn.isotonic import isotonic_regression

    noisy = isotonic_regression(scores[1:], y_max=scores[0], increasing=False)
    return np.append(scores[0], noisy)
