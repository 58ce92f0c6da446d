"""The rounds in which a run's rules changed: by the scenario's events, or from Python."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..store.runs import Run
from ..store.stretches import turning_points
from ..store.sweeps import Sweep
from .words import amount, listing

Path = tuple[str, ...]
_OWNERS = {"devices": "{}", "device": "device {}", "servers": "{}"}
"""The tables whose keys are the user's names, and what each name is called."""


class Setting(NamedTuple):
    """One key that changed, in words."""

    owner: str
    key: str
    text: str


@dataclass(frozen=True)
class Change:
    """What is different from a round on."""

    round: int
    label: str
    """A word or two, for a plot."""
    settings: str
    """What changed, as in "detector: fine 4". A new mechanism of the market is left out."""
    is_mechanism: bool


def changes(results: Run | Sweep) -> list[Change]:
    """One for each round after the first in which the rules changed.

    A new mechanism is named as the log has it, since Python may have overridden an event.
    """
    manifest = results.manifest if isinstance(results, Run) else {}
    names = results.rounds.drop_duplicates("round").set_index("round")["mechanism"].to_dict()
    by_round, found = _changed_keys(results.scenario), []
    for number in turning_points(results.scenario, manifest):
        if number == 1 or number not in names:
            continue
        keys = by_round.get(number, {("Python",): ""})
        is_renamed = names[number] != names.get(number - 1, names[number])
        of_rule = {path for path in keys if path[0] == "mechanism"}
        left_out = of_rule if is_renamed else {("mechanism",)}
        told = [_in_words(path, it) for path, it in keys.items() if path not in left_out]
        label = names[number] if is_renamed or not told else _label(told)
        found.append(Change(number, label, _in_full(told), is_renamed or bool(of_rule) or not told))
    return found


def _changed_keys(scenario: Mapping[str, Any]) -> dict[int, dict[Path, Any]]:
    """By round, the keys to which events give a new value. A stored event may restate others."""
    state, found = dict(_keys({key: it for key, it in scenario.items() if key != "events"})), {}
    for event in sorted(scenario.get("events", []), key=lambda each: each["round"]):
        stated = dict(_keys({key: it for key, it in event.items() if key != "round"}))
        new = {path: it for path, it in stated.items() if state.get(path) != it}
        found.setdefault(event["round"], {}).update(new)
        state |= stated
    return found


def _keys(table: Mapping[str, Any], above: Path = ()) -> Iterator[tuple[Path, Any]]:
    """A table's `name` counts as its own value."""
    for key, value in table.items():
        if isinstance(value, dict) and value and "distribution" not in value:
            yield from _keys(value, (*above, key))
        else:
            yield above if key == "name" and above[-1:] != ("attributes",) else (*above, key), value


def _in_words(path: Path, value: Any) -> Setting:
    if path[0] in _OWNERS and path[1:]:
        owner, keys = _OWNERS[path[0]].format(path[1]), path[2:]
    else:
        owner, keys = (path[0], path[1:]) if path[1:] else ("", path)
    if not keys:
        return Setting(owner, "closes", "closes")
    if not owner and value and value != "none":  # a new detector, or the like
        return Setting(path[0], path[0], str(value))
    key = " ".join(keys)
    if isinstance(value, dict | list | tuple):
        return Setting(owner, keys[-1], f"new {key}")
    said = amount(value) if type(value) in (int, float) else value
    return Setting(owner, keys[-1], f"{key} {said}".strip())


def _label(told: list[Setting]) -> str:
    """One setting keeps its value. Of several, only the keys fit."""
    texts = {each.text for each in told}
    return texts.pop() if len(texts) == 1 else ", ".join(dict.fromkeys(it.key for it in told))


def _in_full(told: list[Setting]) -> str:
    by_owner: dict[str, list[str]] = {}
    for each in told:
        by_owner.setdefault(each.owner, []).append(each.text)
    return listing((f"{it}: " * bool(it) + listing(own) for it, own in by_owner.items()), "; ")
