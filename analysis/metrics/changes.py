"""The rounds in which a run's rules changed: by the scenario's events, or from Python."""

from dataclasses import dataclass

from ..store.runs import Run
from ..store.sweeps import Sweep


@dataclass(frozen=True)
class Change:
    """What is different from a round on, in a word or two."""

    round: int
    label: str
    is_mechanism: bool


def changes(results: Run | Sweep) -> list[Change]:
    """The events, and then one change for each other round after the first that Python altered."""
    found = []
    for event in results.scenario.get("events", []):
        keys = ", ".join(key for key in event if key != "round")
        label = event["mechanism"]["name"] if "mechanism" in event else keys
        found.append(Change(event["round"], label, "mechanism" in event))
    interventions = results.manifest.get("interventions", []) if isinstance(results, Run) else []
    altered = {each["round"] for each in interventions}
    later = sorted(altered - {1} - {each.round for each in found})
    return found + [Change(number, "Python", is_mechanism=False) for number in later]
