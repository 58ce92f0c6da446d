"""From the searches of a tournament to its league's files."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import pandas as pd

from ...analysis.metrics.answers import axis_in_words, setting_in_words
from ...analysis.metrics.standings import EXPLOITS, measures_for, standings
from ...analysis.report.league import league_as_latex, league_as_markdown, render_league
from ...analysis.store.designs import Design, load_design
from ...analysis.store.files import write_whole
from ...analysis.store.frames import write_table
from ...analysis.store.leagues import FILES, League, load_league
from ..searches.cautions import OPEN_EDGE
from ..sweeps.summary import mixed_versions
from .lineup import Lineup

Refusals = dict[tuple[int, int], str]
"""Why an entrant cannot play in a world, by their numbers."""
_ENTRIES = [
    "world",
    "entrant",
    "left_out",
    "ranges",
    "trials",
    "setting",
    "at_edge",
    "notes",
    "search",
]


def save_league(lineup: Lineup, refusals: Refusals) -> League:
    """Write every table and the page, and mark the tournament as over."""
    goal, home = lineup.rules["maximise"], lineup.folder.path
    entries, runs, searches, failing = [], [], [], {}
    for world, entrant in product(range(len(lineup.worlds)), range(len(lineup.entrants))):
        who = {"world": lineup.worlds[world]["name"], "entrant": lineup.entrants[entrant].name}
        if (entrant, world) in refusals:
            entries.append(who | _entry(None, refusals[entrant, world]))
            continue
        name = lineup.search_name(entrant, world)
        search = load_design(home / name)
        searches.append(search)
        if failed := int((search.runs["status"] == "failed").sum()):
            failing[who["entrant"]] = failing.get(who["entrant"], 0) + failed
        left_out = _why_unscored(search, goal)
        entries.append(who | _entry(search, left_out) | {"search": name})
        if not left_out:
            runs += [who | row for row in _scored(search, name, goal)]
    columns = [
        "world",
        "entrant",
        "seed",
        "run",
        *dict.fromkeys([*measures_for(goal), "collapsed"]),
    ]
    tables = {"runs": pd.DataFrame(runs, columns=columns)}
    tables["entries"] = pd.DataFrame(entries, columns=_ENTRIES)
    worlds = [each["name"] for each in lineup.worlds]
    tables["table"], tables["pairs"] = standings(tables["runs"], worlds, goal)
    for name, table in tables.items():
        write_table(home / FILES[name], table)
    has_failed = any(each.manifest["status"] != "finished" for each in searches)
    lineup.save("failed" if has_failed else "finished", list(_cautions(searches, failing)))
    league = load_league(home)
    for file, text in (
        ("report.html", render_league),
        ("league.md", league_as_markdown),
        ("league.tex", league_as_latex),
    ):
        write_whole(home / file, text(league).encode())
    return league


def _why_unscored(search: Design, goal: str) -> str:
    """A mean over only the runs that went well would not be fair."""
    needed = (it for it in measures_for(goal) if it not in EXPLOITS or it == goal)  # if untested
    if missing := [it for it in needed if it not in set(search.best["measure"])]:
        errors = search.runs.loc[search.runs["error"] != ""].sort_values("fresh")["error"]
        return (
            f"a run failed: {errors.iloc[-1]}" if len(errors) else f"some run has no {missing[0]}"
        )
    return ""


def _entry(search: Design | None, left_out: str) -> dict[str, Any]:
    if search is None or left_out:
        return dict.fromkeys(_ENTRIES[2:], "") | {
            "left_out": left_out,
            "trials": 0,
            "at_edge": False,
        }
    over = search.manifest["question"]["over"]
    ranges = "; ".join(f"{key} {axis_in_words(axis)}" for key, axis in over.items())
    setting = setting_in_words(search.best.iloc[0].to_dict(), search.keys)
    # A reader of the league runs no best.toml.
    notes = "\n".join(each for each in search.warnings if not each.startswith("best.toml"))
    words = {"ranges": ranges, "setting": setting, "notes": notes}
    plain = {name: text.replace("mechanism.", "") for name, text in words.items()}
    return plain | {"left_out": "", "trials": len(search.trials), "at_edge": OPEN_EDGE in notes}


def _scored(search: Design, folder: str, goal: str) -> Iterator[dict[Any, Any]]:
    for row in search.runs.loc[search.runs["fresh"]].to_dict("records"):
        figures = {name: row.get(name, math.nan) for name in (*measures_for(goal), "collapsed")}
        yield {"seed": row["seed"], "run": f"{folder}/{row['run']}"} | figures


def _cautions(searches: list[Design], failing: dict[str, int]) -> Iterator[str]:
    for entrant, count in failing.items():
        yield f"{count} runs of {entrant} failed; its notes say why, and resuming tries them again"
    if mixed := mixed_versions(it for each in searches for it in each.manifest["versions"]):
        yield mixed
