"""The rounds in which a run's rules changed: by the scenario's events, or from Python."""

from dataclasses import dataclass

from ..store.runs import Run
from ..store.stretches import turning_points
from ..store.sweeps import Sweep


@dataclass(frozen=True)
class Change:
    """What is different from a round on, in a word or two."""

    round: int
    label: str
    is_mechanism: bool


def changes(results: Run | Sweep) -> list[Change]:
    """One for each round after the first in which the rules changed.

    A new mechanism is named as the log has it, since Python may have overridden an event.
    """
    manifest = results.manifest if isinstance(results, Run) else {}
    labels: dict[int, list[str]] = {}
    for event in results.scenario.get("events", []):
        labels.setdefault(event["round"], []).extend(key for key in event if key != "round")
    names = results.rounds.drop_duplicates("round").set_index("round")["mechanism"].to_dict()
    found = []
    for number in turning_points(results.scenario, manifest):
        keys = dict.fromkeys(labels.get(number, ["Python"]))
        if number == 1 or number not in names:
            continue
        if "mechanism" in keys or names[number] != names.get(number - 1, names[number]):
            found.append(Change(number, names[number], is_mechanism=True))
        else:
            found.append(Change(number, ", ".join(keys), is_mechanism=False))
    return found
