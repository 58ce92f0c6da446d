"""The strategies, by the names that scenarios use."""

from .base import Memory, Situation, Strategy
from .habits import Fixed
from .rational import BestResponse

STRATEGIES: dict[str, type[Strategy]] = {"best_response": BestResponse, "fixed": Fixed}

__all__ = ["STRATEGIES", "Memory", "Situation", "Strategy"]
