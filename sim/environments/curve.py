"""The environment that is only a formula."""

from dataclasses import dataclass, replace

from ...agents.devices.curves import Curve
from ...agents.devices.participation import Timesheet
from ...agents.game.effort import Effort
from ...agents.game.environment import Measurement
from .base import MarketEnvironment


@dataclass(frozen=True, kw_only=True)
class CurveEnvironment(MarketEnvironment):
    """A = a(M), where each sample counts by its mode's worth and by its chance of arriving."""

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
        if not (self.has_values and total):
            return measured
        return replace(measured, value=measured.accuracy * samples / total)
