"""Looking several rounds ahead."""

from pydantic import Field, PositiveFloat

from ..game.actions import Action
from ..solvers.plan_search import MOST_HORIZON, PlanSearch
from .base import Outlook
from .rational import BestResponse

_MOST_PLANS = 400
"""For each device, in one batch of rollouts."""


class Planner(BestResponse):
    """Searches for the best plan over `horizon` rounds, takes its first step, and plans again.

    The horizon counts the present round, and goes past the run's end. In its rollouts other
    planners only best-respond, so this is no Markov-perfect equilibrium.
    """

    horizon: int = Field(default=10, ge=1, le=MOST_HORIZON)
    discount: float = Field(default=0.95, ge=0, le=1)
    factors: tuple[PositiveFloat, ...] = Field(default=(), max_length=32)
    """The multiples of its cost that it may also report."""

    def plan_ahead(self, outlook: Outlook) -> Action:
        search = PlanSearch(outlook, self.horizon, self.discount, _MOST_PLANS, self.factors)
        search.start()
        search.improve()
        return search.first_step()
