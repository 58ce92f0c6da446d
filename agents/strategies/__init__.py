"""The strategies, by the names that scenarios use."""

from .bandit import Bandit
from .base import Memory, Situation, Strategy
from .faker import Faker
from .grim_trigger import GrimTrigger
from .habits import Fixed, Reciprocator
from .rational import BestResponse, FictitiousPlay, Logit, Misreporter

STRATEGIES: dict[str, type[Strategy]] = {
    "best_response": BestResponse,
    "fixed": Fixed,
    "fictitious_play": FictitiousPlay,
    "logit": Logit,
    "reciprocator": Reciprocator,
    "grim_trigger": GrimTrigger,
    "bandit": Bandit,
    "misreporter": Misreporter,
    "faker": Faker,
}

__all__ = ["STRATEGIES", "Memory", "Situation", "Strategy"]
