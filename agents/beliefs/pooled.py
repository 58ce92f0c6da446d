"""The belief that all samples are alike."""

from ..base import Numbers, Totals
from ..devices.curves import PowerLaw
from ..devices.fitting import fit_power_law
from .base import Belief, Evidence, Fitted


class Pooled(Belief):
    """One power law of the total contribution."""

    def fit(self, evidence: Evidence) -> Fitted:
        total = evidence.totals["contribution"]
        return vars(fit_power_law(total, evidence.accuracy, evidence.ceiling).curve)

    def accuracy(self, fitted: Fitted, totals: Totals) -> Numbers:
        return PowerLaw(**fitted)(totals["contribution"])
