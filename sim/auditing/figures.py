"""Single figures of the audit, which a worker leaves in a run's folder for a search to read."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ...analysis.store.runs import Run, load_run
from ...analysis.store.seals import read_json, write_json
from ..scenario.scenario import Scenario
from .answers import Audit
from .audit import audit
from .breakaway import FIGURE
from .exploits import search
from .exploits.confirmation import Confirmation
from .exploits.exploit import Bounds
from .last_round import last_round
from .lies import lie_figures, lying
from .retraining import Retraining
from .scope import untested
from .truthfulness import best_of

_NUMBERS = (int, float, int | None, float | None, bool | None)
FIGURES = tuple(each.name for each in fields(Audit) if each.type in _NUMBERS)
GAIN_FROM_LYING = "max_misreport_gain"
OF_EXPLOITS = ("max_regret", GAIN_FROM_LYING, *search.FIGURES)
_REPLICATES = 4
_FILE = "audit_figures.json"


def needs_training(figure: str) -> bool:
    """Whether only the audit by training has it."""
    return figure.startswith("measured_regret")


def save_figures(path: Path, scenario: Scenario, names: Sequence[str]) -> None:
    """Audit the run at `path` as far as these figures need."""
    run = replace(load_run(path), held={"scenario": scenario})
    found = {}
    if set(names) - set(OF_EXPLOITS):
        train = any(map(needs_training, names))
        group = Bounds.group * (FIGURE in names)
        found = vars(audit(run, train=train, group=group, names=0, horizon=0))
    if wanted := set(names) & set(OF_EXPLOITS):
        found = found | _of_exploits(run, wanted)
    write_json(path / _FILE, {name: found[name] for name in names})


def _of_exploits(run: Run, wanted: set[str]) -> dict[str, Any]:
    """Estimates for a mean over seeds. Training is used only where beliefs cannot tell.

    A figure does not apply if any kind that it covers was not tested, so no bound passes by that.
    """
    last = last_round(run)
    lie, lies = best_of(by_key := lying(run, last)), lie_figures(last.game, by_key)
    if wanted == {GAIN_FROM_LYING}:
        return lies

    def is_needed(*kinds: str) -> bool:
        return bool(wanted & {"exploitability", *(f"max_{kind}_gain" for kind in kinds)})

    bounds = Bounds(
        Bounds.group * is_needed("group"),
        Bounds.names * is_needed("names", "split", "copy"),
        Bounds.horizon * is_needed("plan"),
    )
    why_not = untested(run, last.game, has_lie=lie is not None).get("is_equilibrium")
    findings = search.on_beliefs(last, bounds, lie, why_not, is_one_of_many=True)
    if (kinds := search.beyond_beliefs(last, findings, bounds)) and "training" in run.scenario:
        confirmation = Confirmation(run, last, Retraining(run, last))
        trained = search.by_training(run, last, confirmation, {}, kinds, bounds, _REPLICATES)
        findings, kinds = findings | search.as_estimates(trained), []
    regret = float(run.result()["max_regret"])
    found = lies | {"max_regret": regret} | search.figures(findings, regret, lies[GAIN_FROM_LYING])
    if kinds or (findings["group"].is_tested and not findings["plan"].is_tested and bounds.horizon):
        found["exploitability"] = None
    return found | ({"max_names_gain": None} if kinds else {})


def has_figures(path: Path, names: Sequence[str]) -> bool:
    """Whether `save_figures` has left these."""
    with suppress(ValueError, OSError):
        return saved_figures(path).keys() >= set(names)
    return not names


def saved_figures(path: Path) -> dict[str, float]:
    """What `save_figures` found. A figure that does not apply is NaN."""
    found = read_json(path / _FILE)
    return {name: math.nan if each is None else float(each) for name, each in found.items()}
