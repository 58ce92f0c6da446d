"""Curves, beliefs and modes as tables of arrays, each of which says what `kind` it is."""

from dataclasses import fields, is_dataclass
from typing import Any

from ....agents.beliefs.convergence import ConvergenceRate
from ....agents.beliefs.expectation import Expectation, FittedBelief
from ....agents.beliefs.own_models import OwnModelFormula, WithOwnModels
from ....agents.beliefs.values import ValueForecast
from ....agents.beliefs.votes import WithVotes
from ....agents.beliefs.warm_start import WarmStart
from ....agents.beliefs.with_modes import WithModes
from ....agents.beliefs.with_sabotage import Damage, WithSabotage
from ....agents.beliefs.with_time import WithTime
from ....agents.devices.curves import CURVES, WarmStartCurve
from ....agents.devices.holdings import Holdings
from ....agents.devices.mode_table import ModeTable
from ....agents.devices.modes import NEUTRAL_MODES, Modes

_KINDS: dict[str, type] = CURVES | {
    "warm_start_curve": WarmStartCurve,
    "expectation": Expectation,
    "fitted_belief": FittedBelief,
    "with_modes": WithModes,
    "with_time": WithTime,
    "with_sabotage": WithSabotage,
    "damage": Damage,
    "with_votes": WithVotes,
    "with_own_models": WithOwnModels,
    "own_model_formula": OwnModelFormula,
    "warm_start": WarmStart,
    "convergence_rate": ConvergenceRate,
    "holdings": Holdings,
    "modes": Modes,
    "mode_table": ModeTable,
    "value_forecast": ValueForecast,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}
_NEUTRAL = {"kind": "neutral_modes", "parts": {}}
_OF_THE_MARKET = ("belief", "everyone")
"""A fitted belief's fields that are not stored, since the scenario and the population give them."""


def packed(value: Any) -> Any:
    """One of the known kinds as a table. Any other value stays as it is."""
    if type(value) is type(NEUTRAL_MODES):  # they never vary, and a checkpoint pays for each array
        return _NEUTRAL
    if type(value) not in _NAMES:
        return value
    names = [each.name for each in fields(value)] if is_dataclass(value) else ["curve"]
    parts = {name: packed(getattr(value, name)) for name in names if name not in _OF_THE_MARKET}
    return {"kind": _NAMES[type(value)], "parts": parts}


def unpacked(table: Any, **of_the_market: Any) -> Any:
    """Undo `packed`. A fitted belief needs `belief` and `everyone`."""
    if not (isinstance(table, dict) and table.keys() == {"kind", "parts"}):
        return table
    if table["kind"] == _NEUTRAL["kind"]:
        return NEUTRAL_MODES
    kind = _KINDS[table["kind"]]
    parts = {name: unpacked(each, **of_the_market) for name, each in table["parts"].items()}
    if kind is ModeTable:  # one that was stored before modes could sabotage
        parts.setdefault("sabotage", 0 * parts["care"])
    return kind(**parts, **(of_the_market if kind is FittedBelief else {}))
