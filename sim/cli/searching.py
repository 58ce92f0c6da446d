"""What `design` and `tournament` do, once their arguments are read."""

from pathlib import Path
from typing import Any

from ..errors import warn
from ..scenario.text import parse_value
from .commands import by_key, default_folder, overrides, split_setting
from .console import bar_of_runs, say


def design_command(
    source: str,
    out: Path | None,
    settings: list[str],
    axes: list[str],
    resume: bool,
    options: dict[str, Any],
) -> bool:
    """`fedmarket design`. Returns whether every run finished."""
    changes, over = overrides(settings), by_key(axes, "--over")
    for key in sorted(over.keys() & changes.keys()):
        warn(f"{key} is both set and searched, so the search's values replace the one that is set")
    out = out or default_folder(source, resume, "-design")

    from ...analysis.metrics.answers import design_findings
    from ..searches.driver import design
    from ..searches.space import base_of

    scenario = base_of(source, changes, over)
    with bar_of_runs("checking the ranges") as progress:
        found = design(scenario, out, over=over, resume=resume, progress=progress, **options)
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

    with bar_of_runs("checking the entrants") as progress:
        league = tournament(entrants, out, resume=resume, progress=progress, **options)
    say("\n".join(league_findings(league)))
    say(f"\nPage:   {out / 'report.html'}\nTables: {out / 'league'}.parquet, .md and .tex")
    return league.manifest["status"] == "finished"


def _entrant(text: str) -> tuple[str | None, Any]:
    """From MECHANISM, or NAME=MECHANISM."""
    if text.lstrip().startswith("{") or "=" not in text:
        return None, parse_value(text)
    name, mechanism = split_setting(text)
    return name, parse_value(mechanism)
