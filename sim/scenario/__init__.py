"""A file or a dictionary becomes checked settings."""

from .loading import ScenarioLike, load_scenario
from .scenario import Scenario

__all__ = ["Scenario", "ScenarioLike", "load_scenario"]
