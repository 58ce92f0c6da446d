"""Scenarios, the Mesa model and runs.

Names are loaded when first used, so that the command line starts without Mesa or torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .answers import Audit
    from .auditing import audit
    from .delivery import delivered_model
    from .errors import MarketWarning, ScenarioError
    from .loading import load_scenario
    from .market import Market
    from .reporting import report
    from .runner import run
    from .scenario import Scenario
    from .sweeps.driver import sweep

__all__ = [
    "Audit",
    "Market",
    "MarketWarning",
    "Scenario",
    "ScenarioError",
    "audit",
    "delivered_model",
    "load_scenario",
    "report",
    "run",
    "sweep",
]

_HOMES = {
    "Audit": "answers",
    "audit": "auditing",
    "delivered_model": "delivery",
    "Market": "market",
    "MarketWarning": "errors",
    "Scenario": "scenario",
    "ScenarioError": "errors",
    "load_scenario": "loading",
    "report": "reporting",
    "run": "runner",
    "sweep": "sweeps.driver",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
