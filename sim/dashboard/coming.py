"""What the scenario's own events will still do, given the user's changes."""

from dataclasses import dataclass
from typing import Any

from ...analysis.metrics.words import listing
from ..scenario.documents import as_written
from ..scenario.merging import dotted
from ..scenario.scenario import Stage
from .live import LiveMarket
from .parameters import as_typed

_LONGEST_VALUE = 40


@dataclass(frozen=True)
class Coming:
    """The scenario's events of one round."""

    round: int
    text: str
    overrides_user: bool


def coming_events(market: LiveMarket) -> list[Coming]:
    """Those up to the last round, without any change of a mechanism that will not take effect."""
    rounds: dict[int, list[Stage]] = {}
    for stage in market.wishes.own.stages:
        if market.round < stage.round <= market.settings.rounds:
            rounds.setdefault(stage.round, []).append(stage)
    return [it for stages in rounds.values() if (it := _coming(market, stages)).text]


def _coming(market: LiveMarket, stages: list[Stage]) -> Coming:
    number, wishes = stages[0].round, market.wishes
    before, after = (market.settings.at(it).by_server for it in (number - 1, number))
    unchanged = wishes.own.at(number - 1).by_server
    is_overridden = wishes.rules.keys() if number == market.round + 1 else ()
    moved = {
        name
        for name, own in after.items()
        if name not in is_overridden
        and any(stage.sets_mechanism(name) for stage in stages)
        and (name not in before or before[name].mechanism != own.mechanism)
    }
    keys: dict[str, Any] = {}
    for stage in stages:
        dialled = dict(dotted(as_written(wishes.later_event(stage))))
        keys |= {key: dialled.get(key, it) for key, it in dotted(as_written(stage.changes))}
    text = listing(_setting(*each) for each in keys.items() if _takes_effect(each[0], moved))
    overrides = (before[it].mechanism != unchanged[it].mechanism for it in moved & before.keys())
    return Coming(number, text, any(overrides))


def _takes_effect(key: str, moved: set[str]) -> bool:
    match key.split("."):
        case ["mechanism", *_]:
            return bool(moved)
        case ["servers", name, "mechanism", *_]:
            return name in moved
        case _:
            return True


def _setting(key: str, value: Any) -> str:
    text = as_typed(value)
    return f"{key} = {text[:_LONGEST_VALUE]}{'…' if text[_LONGEST_VALUE:] else ''}"
