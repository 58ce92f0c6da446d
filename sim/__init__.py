"""Scenarios, the Mesa model and runs.

Names are loaded when first used, so that the command line starts without Mesa or torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .auditing.answers import Audit
    from .auditing.audit import audit
    from .auditing.exploits.exploit import Exploit
    from .auditing.exploits.replays import exploit_scenario
    from .auditing.reporting import report
    from .consortia.driver import consortium
    from .errors import MarketWarning, ScenarioError
    from .market.delivered import delivered_model, trained_model
    from .market.market import Market
    from .market.round import Round
    from .market.runner import run
    from .market.snapshots import Snapshot
    from .rl import parallel_env
    from .scenario.loading import load_scenario
    from .scenario.scenario import Scenario
    from .searches.driver import design
    from .sweeps.driver import sweep
    from .tournaments.driver import tournament

__all__ = [
    "Audit",
    "Exploit",
    "Market",
    "MarketWarning",
    "Round",
    "Scenario",
    "ScenarioError",
    "Snapshot",
    "audit",
    "consortium",
    "delivered_model",
    "design",
    "exploit_scenario",
    "load_scenario",
    "parallel_env",
    "report",
    "run",
    "sweep",
    "tournament",
    "trained_model",
]

_HOMES = {
    "Audit": "auditing.answers",
    "audit": "auditing.audit",
    "Exploit": "auditing.exploits.exploit",
    "exploit_scenario": "auditing.exploits.replays",
    "delivered_model": "market.delivered",
    "trained_model": "market.delivered",
    "Market": "market.market",
    "MarketWarning": "errors",
    "Round": "market.round",
    "Snapshot": "market.snapshots",
    "Scenario": "scenario.scenario",
    "ScenarioError": "errors",
    "load_scenario": "scenario.loading",
    "report": "auditing.reporting",
    "run": "market.runner",
    "sweep": "sweeps.driver",
    "consortium": "consortia.driver",
    "design": "searches.driver",
    "tournament": "tournaments.driver",
    "parallel_env": "rl",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
