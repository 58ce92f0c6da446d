"""The detector and the valuation of one round's training, and what they add to its result."""

from dataclasses import replace

import numpy as np

from ...agents.base import Integers
from ...agents.game.environment import Measurement
from ...federated.federation import Federation
from ...federated.scoring.validation import Validation
from ...federated.uploads import Uploads
from ...federated.watchers import Appraisal, Screening
from .base import MarketEnvironment
from .trainer import Trainer


class Watchers:
    """The detector and the valuation of one federation. They read the same uploads."""

    def __init__(
        self, environment: MarketEnvironment, federation: Federation, trainer: Trainer
    ) -> None:
        self._federation, devices = federation, len(federation.assignment.device)
        self.screening: Screening | None = None
        self.appraisal: Appraisal | None = None
        if not (environment.detector or environment.valuation):
            return
        validation, seed = (
            Validation(federation.learner, trainer.validation),
            environment.streams.key,
        )
        if environment.detector:
            self.screening = Screening(environment.detector, devices, validation, seed("detector"))
        if environment.valuation:
            self.appraisal = Appraisal(
                environment.valuation, devices, validation, seed("valuation")
            )

    @property
    def judged(self) -> bool:
        """Whether a detector has seen all that it reads."""
        return bool(self.screening and not self.screening.watching)

    def communicate(self) -> Integers:
        """Play a communication round. A detector's final verdict drops those that it flags."""
        screening = self.screening if self.screening and self.screening.watching else None
        watching = [each for each in (screening, self.appraisal) if each]

        def observe(uploads: Uploads) -> None:
            for each in watching:
                each.observe(uploads)

        uploaded = self._federation.communicate(observe if watching else None)
        if screening and not screening.watching:
            self._federation.dropped = screening.verdict()[1]
        return uploaded

    def added_to(self, measured: Measurement, rows: Integers) -> Measurement:
        """Add what they found of the devices in `rows`. A ruined model gives nobody a value."""

        def for_all(values: np.ndarray) -> np.ndarray:
            whole = np.zeros(len(measured.score), dtype=values.dtype)
            whole[rows] = values
            return whole

        if self.screening:
            score, flagged = map(for_all, self.screening.verdict())
            screened = for_all(self.screening.screened)
            measured = replace(measured, score=score, flagged=flagged, screened=screened)
        if self.appraisal and not measured.diverged:
            value, error = for_all(self.appraisal.values), for_all(self.appraisal.errors)
            measured = replace(measured, value=value, value_error=error)
        return measured
