"""The two baselines: no federation, and federation with no incentives."""

from typing import ClassVar

from ..base import Floats, Numbers, Totals
from ..devices.profiles import Profiles
from ..game.mechanism import Mechanism, Terms
from ..game.options import Menu, Options


class EqualShare(Mechanism):
    """Plain federated learning: whoever joins gets the model, and nobody is paid."""

    elementwise_terms: ClassVar[bool] = True

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        return accuracy, 0.0


class Local(EqualShare):
    """Nobody can join. The server is credited with the devices' mean accuracy alone."""

    def options(self, terms: Terms, own: Profiles) -> Options:
        return Menu([])

    def outcome(self, trained: float, alone: Floats) -> float:
        return float(alone.mean()) if len(alone) else 0.0
