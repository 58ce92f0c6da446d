"""The environment that is only a formula."""

from dataclasses import dataclass, replace

import numpy as np

from ...agents.beliefs.with_sabotage import exposure, sabotage_parts
from ...agents.devices.curves import Curve
from ...agents.devices.participation import Timesheet
from ...agents.game.effort import Effort
from ...agents.game.environment import Measurement
from .base import MarketEnvironment


@dataclass(frozen=True, kw_only=True)
class CurveEnvironment(MarketEnvironment):
    """A = a(M), where each sample counts by its mode's worth and by its chance of arriving.

    Sabotage takes the variance of its noise from that.
    """

    curve: Curve

    def measure(self, effort: Effort) -> Measurement:
        devices, spotted, timesheet = effort.devices, self.spotted(effort), Timesheet()
        samples = effort.collected * devices.modes.now.worth
        if not devices.timing.is_neutral:
            participation = effort.participation(~spotted)
            samples = samples * participation.asked_chance() * ~participation.is_late
            timesheet = participation.mean(self.streams)
        total = samples.sum()
        measured = self.measured(float(self.curve(total)), spotted, timesheet=timesheet)
        if devices.modes.table.sabotage.any():
            parts = sabotage_parts(devices, effort.claimed * ~spotted)
            totals = {name: each.sum() for name, each in parts.items()}
            variances = exposure(totals)[0], exposure(totals, parts)[0]
            common, each = (np.maximum(measured.accuracy - it, 0) for it in variances)
            measured = replace(measured, accuracy=float(common), model_accuracy=each)
        if not (self.has_values and total):
            return measured
        return replace(measured, value=measured.accuracy * samples / total)
