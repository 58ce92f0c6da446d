"""The strategies, by the names that scenarios use."""

from .bandit import Bandit
from .base import Memory, Outlook, Situation, Strategy
from .faker import Faker
from .grim_trigger import GrimTrigger
from .habits import Fixed, Reciprocator
from .planner import Planner
from .rational import BestResponse, FictitiousPlay, Logit, Misreporter
from .script import Script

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
    "planner": Planner,
    "script": Script,
}

__all__ = ["STRATEGIES", "Memory", "Outlook", "Situation", "Strategy"]
