"""A detector or a valuation at work on one federation."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from .detectors import Detector, Shapley
from .scoring.checks import checked_scores
from .scoring.coalitions import without_rounding
from .scoring.validation import Validate, Validation
from .uploads import Uploads
from .valuations import OfCoalitions, Valuation


class Screening:
    """A detector at work on one federation."""

    def __init__(self, detector: Detector, devices: int, validation: Validation, seed: int) -> None:
        self._detector, self._validation = detector, validation
        self._random, self._rounds = np.random.default_rng(seed), 0
        self._total, self._seen = np.zeros(devices), np.zeros(devices)
        self._sums: Tensor | None = None

    @property
    def watching(self) -> bool:
        """Whether it wants to see another communication round."""
        return self._rounds < self._detector.rounds

    @property
    def is_cut_short(self) -> bool:
        """Whether it has yet to see all the rounds that a user asked for."""
        defaults = {each.name: each.default for each in self._detector.declared()}
        return self.watching and self._detector.rounds != defaults["rounds"]

    def observe(self, uploads: Uploads) -> None:
        """Score one communication round."""
        validate = Validate(self._validation, uploads.start)
        if self._detector.reads_sums:
            uploads = self._summed(uploads)
            self._total[:] = self._seen[:] = 0
        scores = self._detector.score(uploads, validate, self._random)
        name = f"the detector {type(self._detector).__name__}"
        self._total += checked_scores(scores, uploads, name)
        self._seen += uploads.share > 0
        self._rounds += 1

    def _summed(self, uploads: Uploads) -> Uploads:
        """The sums of the updates so far, of all the devices that have been seen."""
        learner, start = self._validation.learner, uploads.start.values
        if self._sums is None:
            learner.budget.require_room(len(self._seen) * len(start), "the sums of the uploads")
            self._sums = start.new_zeros(len(self._seen), len(start))
        for rows, updates in uploads.chunks():
            self._sums[learner.send(rows)] += updates
        seen = self.screened | (uploads.share > 0)
        chunk = (rows := np.flatnonzero(seen)), self._sums[learner.send(rows)]
        return replace(
            uploads,
            share=seen / seen.sum(),
            chunks=lambda: iter([chunk]),
            factors=None,
            aggregate=None,
        )

    @property
    def screened(self) -> np.ndarray:
        """Which devices it has seen."""
        return self._seen > 0

    def verdict(self) -> tuple[np.ndarray, np.ndarray]:
        """Each device's mean score, and whether it is flagged. With no upload, 0 and not."""
        score = self._total / np.maximum(self._seen, 1)
        score = without_rounding(score) if isinstance(self._detector, Shapley) else score
        return score, self.screened & (score < self._detector.threshold)


class Appraisal:
    """A valuation at work on one federation."""

    def __init__(
        self, valuation: Valuation, devices: int, validation: Validation, seed: int
    ) -> None:
        self._valuation, self._validation = valuation, validation
        self._random = np.random.default_rng(seed)
        self.values, self.errors = np.zeros(devices), np.zeros(devices)
        """The sums so far, and their standard errors from sampling."""

    def observe(self, uploads: Uploads) -> None:
        """Value one communication round."""
        validate = Validate(self._validation, uploads.start)
        given = self._valuation.value(uploads, validate, self._random)
        has_errors = isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) > 0
        values, errors = given if has_errors else (given, np.zeros(len(self.values)))
        name = f"the valuation {type(self._valuation).__name__}"
        self.values += checked_scores(values, uploads, name)
        if isinstance(self._valuation, OfCoalitions):
            self.values = without_rounding(self.values)
        self.errors = np.hypot(self.errors, checked_scores(errors, uploads, name))
