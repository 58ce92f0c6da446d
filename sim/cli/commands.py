"""What the commands do, once their arguments are read."""

import itertools
from pathlib import Path
from typing import Any

from ..errors import ScenarioError
from ..scenario.loading import holds_results, load_scenario
from ..scenario.scenario import Scenario
from ..scenario.text import parse_value, parse_values
from .console import bar_of_runs, progress_bar, say

_MOST_NOTES = 50


def run_command(source: str, out: Path | None, settings: list[str], resume: bool) -> None:
    """`fedmarket run`."""
    scenario = load_scenario(source, overrides(settings))
    out = out or default_folder(source, resume)

    from ...analysis.findings.of_runs import headline, run_findings
    from ...analysis.metrics.measures import Measures
    from ...analysis.plots.overview import plot_overview
    from ...analysis.store.files import whole_file
    from ...federated.metrics import title_of
    from ..market.runner import run

    if scenario.sweep:
        say("Warning: [sweep] is for fedmarket sweep; this plays the scenario once", error=True)

    with progress_bar(scenario.rounds, "calibrating" if scenario.training else "starting") as show:

        def progress(row: dict[str, Any]) -> None:
            measures = Measures.among(row, bool(scenario.training), scenario.buys == "updates")
            score = title_of(scenario.training.metric) if scenario.training else "accuracy"
            show(row["round"], headline(row, measures, score))

        result = run(scenario, out, resume=resume, progress=progress)
        progress(result.rounds.to_dict("records")[-1])  # pyright: ignore[reportArgumentType]
    with whole_file(out / "overview.png") as file:
        plot_overview(result).savefig(file, format="png", dpi=130)
    if _has_own_data_or_model(scenario):
        _say_of_data(result.manifest, "Data")
    say("\n".join(run_findings(result)))
    say(f"\nLog:  {out}\nPlot: {out / 'overview.png'}")


def sweep_command(
    source: str,
    out: Path | None,
    settings: list[str],
    grid: list[str],
    resume: bool,
    options: dict[str, Any],
) -> bool:
    """`fedmarket sweep`. Returns whether every run finished."""
    scenario = load_scenario(source, overrides(settings))
    vary = {key: parse_values(values) for key, values in by_key(grid, "--vary").items()}
    out = out or default_folder(source, resume, "-sweep")

    from ...analysis.findings.of_sweeps import sweep_findings
    from ..sweeps.driver import sweep

    with bar_of_runs("checking the cells") as progress:
        result = sweep(scenario, out, vary=vary, resume=resume, progress=progress, **options)
    if _has_own_data_or_model(scenario):
        for _, first in itertools.islice(result.runs(), 1):
            _say_of_data(first.manifest, "Data of the first run")
    for line in sweep_findings(result):
        say(line, error=line.startswith("Failed: "))
    say(f"\nSummary: {out / 'summary.parquet'}")
    return len(result.finished) == len(result.summary)


def _has_own_data_or_model(scenario: Scenario) -> bool:
    if not (training := scenario.training):
        return False
    from ...federated.models import is_built_in

    return not isinstance(training.dataset, str) or not is_built_in(training.model)


def _say_of_data(manifest: dict[str, Any], title: str) -> None:
    notes = manifest.get("data", [])
    if len(notes) > _MOST_NOTES:
        notes = [*notes[: _MOST_NOTES - 4], "… (manifest.json has them all)", *notes[-3:]]
    say("".join([f"{title}:\n", *(f"  {note}\n" for note in notes)]) if notes else "")


def overrides(settings: list[str]) -> dict[str, Any]:
    """The keys and values of `--set`."""
    return {key: parse_value(value) for key, value in map(split_setting, settings)}


def by_key(settings: list[str], flag: str) -> dict[str, str]:
    """The text that a repeated flag gives each key."""
    texts = dict(map(split_setting, settings))
    if len(texts) < len(settings):
        raise ScenarioError(f"{flag} names a key twice; give all its values at once")
    return texts


def split_setting(setting: str) -> tuple[str, str]:
    """The two sides of KEY=VALUE."""
    key, equals, value = setting.partition("=")
    if not (equals and key.strip()):
        raise ScenarioError(f"{setting!r} must be KEY=VALUE, as in mechanism.name=realfm")
    return key.strip(), value


def default_folder(source: str, resume: bool, suffix: str = "") -> Path:
    """runs/NAME, then runs/NAME-2 and so on: the first that is free, or the last to resume."""
    path = Path(source)
    home = path if path.is_dir() else path.parent
    if resume and (path.is_dir() or path.name == "scenario.toml") and holds_results(home):
        return home
    name = (home.absolute().name if path.name == "scenario.toml" else path.stem) + suffix
    folder, last, number = Path("runs", name), None, 1
    while folder.exists():
        last, number = folder, number + 1
        folder = Path("runs", f"{name}-{number}")
    return last if resume and last else folder
