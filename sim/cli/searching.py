"""What `design` and `tournament` do, once their arguments are read."""

from pathlib import Path
from typing import Any

from ..errors import ScenarioError
from ..scenario.loading import load_scenario
from ..scenario.text import parse_value
from .commands import default_folder, overrides, split_setting
from .console import progress_bar, say


def design_command(
    source: str,
    out: Path | None,
    settings: list[str],
    axes: list[str],
    resume: bool,
    options: dict[str, Any],
) -> bool:
    """`fedmarket design`. Returns whether every run finished."""
    changes, over = overrides(settings), dict(map(split_setting, axes))
    if len(over) < len(axes):
        raise ScenarioError("--over names a key twice; give all its values at once")
    if both := over.keys() & changes.keys():
        raise ScenarioError(f"{min(both)} is both set and searched; leave out one of them")
    scenario = load_scenario(source, changes)
    out = out or default_folder(source, resume, "-design")

    from ...analysis.metrics.answers import design_findings
    from ..searches.driver import design

    with progress_bar(1, "checking the ranges") as show:
        found = design(
            scenario,
            out,
            over=over,
            resume=resume,
            progress=lambda done, total: show(done, "runs", total),
            **options,
        )
    say("\n".join(design_findings(found)))
    say(f"\nBest:   {out / 'best.toml'}\nTrials: {out / 'trials.parquet'}")
    say(f"Page:   {out / 'report.html'}")
    return found.manifest["status"] == "finished"


def tournament_command(
    mechanisms: list[str], out: Path | None, resume: bool, options: dict[str, Any]
) -> bool:
    """`fedmarket tournament`. Returns whether every run finished."""
    entrants = [_entrant(text) for text in mechanisms]
    out = out or default_folder("league", resume)

    from ...analysis.report.league import league_findings
    from ..tournaments.driver import tournament

    with progress_bar(1, "checking the entrants") as show:
        league = tournament(
            entrants,
            out,
            resume=resume,
            progress=lambda done, total: show(done, "runs", total),
            **options,
        )
    say("\n".join(league_findings(league)))
    say(f"\nPage:   {out / 'report.html'}\nTables: {out / 'league'}.parquet, .md and .tex")
    return league.manifest["status"] == "finished"


def _entrant(text: str) -> tuple[str | None, Any]:
    """From MECHANISM, or NAME=MECHANISM."""
    if text.lstrip().startswith("{") or "=" not in text:
        return None, parse_value(text)
    name, mechanism = split_setting(text)
    return name, parse_value(mechanism)
