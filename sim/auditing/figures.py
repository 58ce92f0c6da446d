"""Single figures of the audit, which a worker leaves in a run's folder for a search to read."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

from ...analysis.store.runs import load_run
from ...analysis.store.seals import read_json, write_json
from ..scenario.scenario import Scenario
from .answers import Audit
from .audit import audit, lying
from .last_round import last_round

_NUMBERS = (int, float, int | None, float | None, bool | None)
FIGURES = tuple(each.name for each in fields(Audit) if each.type in _NUMBERS)
GAIN_FROM_LYING = "max_misreport_gain"
_FILE = "audit_figures.json"


def needs_training(figure: str) -> bool:
    """Whether only the audit by training has it."""
    return figure.startswith("measured_regret")


def save_figures(path: Path, scenario: Scenario, names: Sequence[str]) -> None:
    """Audit the run at `path` as far as these figures need."""
    run = replace(load_run(path), held={"scenario": scenario})
    if set(names) == {GAIN_FROM_LYING}:
        found = lying(run, last_round(run))
    else:
        found = vars(audit(run, train=any(map(needs_training, names))))
    write_json(path / _FILE, {name: found[name] for name in names})


def has_figures(path: Path, names: Sequence[str]) -> bool:
    """Whether `save_figures` has left these."""
    with suppress(ValueError, OSError):
        return saved_figures(path).keys() >= set(names)
    return not names


def saved_figures(path: Path) -> dict[str, float]:
    """What `save_figures` found. A figure that does not apply is NaN."""
    found = read_json(path / _FILE)
    return {name: math.nan if each is None else float(each) for name, each in found.items()}
