"""A league as a page, as Markdown, as LaTeX and for a terminal. All show the same tables."""

import math
from functools import partial
from typing import Any

import pandas as pd

from ..metrics.answers import seeds_in_words
from ..metrics.standings import EXPLOITS, MEASURES
from ..metrics.words import percent
from ..plots.leagues import plot_league
from ..store.leagues import ALL_WORLDS, League
from .html import Grid, Picture, picture, render
from .markup import in_latex, in_markdown, latex_table, markdown_table, plain_table

_TITLES = {
    "server_utility": "server's utility",
    "device_utility": "devices' utility",
    "free_rider_share": "free-riders",
    "max_misreport_gain": "gain from lying",
    "below_alone_share": "worse off than alone",
}
_KINDS = dict(zip(EXPLOITS[1:], ("regret", "lie", "group", "split", "copy", "plan"), strict=True))
_ON_EXPLOITS = (
    "The gains from exploits are the audit's, for one round, as means over the scored runs: by one "
    "device's best response or lie, by a group of up to 3, by up to 3 names, and by a plan of 10 "
    "rounds. Exploitability is each run's largest. They rest on beliefs, but names are trained "
    "where pay goes by value or a detector reads the uploads. They have no part in the ranking."
)
_NEGLIGIBLE = 1e-9
_ALL_WORLDS_ARE = "Each seed's mean over the worlds. An entrant is tuned for each world by itself."
_SCORING = (
    "Figures are means over all the rounds. Welfare is the server's utility plus the devices', so "
    "money cancels in it. The server's column is less what joined devices lost against alone.",
    "Entrants are compared on the same seeds. ± is a paired interval, widened so that those of all "
    "the pairs in a table hold at once with 95%. Two are tied, and share a letter, if theirs "
    "includes 0. So a place can be a range. The intervals do not cover the luck of tuning.",
)
_EARLIER_SCORING = (
    "An earlier release scored this league, on the last quarter of the rounds, with fines counted "
    "for the server. ± is a paired 95% interval, with no allowance for the number of pairs, and "
    "entrants share a letter if theirs includes 0. Play it again before you quote it.",
)


def render_league(league: League) -> str:
    """A league as one HTML page."""
    worlds = [
        {
            "name": world,
            "about": about,
            "table": (table := _table(league, world)),
            "exploits": _exploits(league, world),
            "remarks": _remarks(league, world),
            "differences": _against_the_leader(league, world),
            "tuning": _tuning(league, world),
            "notes": _notes(league, world),
            "figures": [_picture(league, world)] if table.rows[1:] else [],
        }
        for world, about in _worlds(league).items()
    ]
    title, warnings = league.path.name, league.warnings
    return render("league", title=title, method=_method(league), warnings=warnings, worlds=worlds)


def league_as_markdown(league: League) -> str:
    """The method, and a table for each world."""
    parts = ["# League", "\n".join(f"- {in_markdown(line)}" for line in _method(league))]
    parts += map(in_markdown, _warnings(league))
    for world, about in _worlds(league).items():
        parts += [f"## {in_markdown(world)}", in_markdown(about)]
        parts += [
            *(markdown_table(each) for each in _tables(league, world)),
            *map(in_markdown, _remarks(league, world)),
        ]
    return "\n\n".join(parts) + "\n"


def league_as_latex(league: League) -> str:
    """A league's table as LaTeX, for `\\input`."""
    parts = [in_latex(" ".join([*_method(league), *_warnings(league)]))]
    for world, about in _worlds(league).items():
        caption = " ".join([f"{world}: {about}", *_remarks(league, world)])
        captions = caption, f"{world}: the gain from each kind of exploit."
        parts += map(latex_table, _tables(league, world), captions)
    return "\n\n".join(parts) + "\n"


def league_findings(league: League) -> list[str]:
    """The table over all the worlds, and who leads in each."""
    first, *others = _worlds(league)
    lines = [f"In {first}:"]
    lines += [it for each in _tables(league, first) for it in (*plain_table(each).splitlines(), "")]
    lines += [_first_place(league, world) for world in others]
    tuned = ((entrant, setting) for entrant, *_, setting in _tuning(league, first).rows)
    lines += [f"{entrant} was tuned to {setting}." for entrant, setting in tuned if setting]
    lines += [line for world in (first, *others) for line in _remarks(league, world)]
    return [*lines, *_method(league)]


def _first_place(league: League, world: str) -> str:
    order = league.table.loc[league.table["world"] == world, "entrant"].tolist()
    if not order:
        return f"In {world}, no entrant is ranked."
    pairs = league.pairs
    tied = pairs.loc[pairs["world"].eq(world) & pairs["measure"].eq(league.goal)]
    tied = tied.loc[tied["rival"].eq(order[0]) & tied["verdict"].eq("tie"), "entrant"].tolist()
    if not tied:
        return f"In {world}, {order[0]} wins."
    return f"In {world}, {order[0]} ties with {', '.join(sorted(tied, key=order.index))}."


def _method(league: League) -> list[str]:
    rules = league.manifest["rules"]
    return [
        f"In each world, each entrant had {rules['trials']} trials on {seeds_in_words(rules)} to "
        f"maximise {league.goal}, or fewer if it has fewer settings. Its best setting was scored "
        f"on {seeds_in_words(rules, fresh=True)}. The server's payoff is linear.",
        *(_EARLIER_SCORING if league.manifest["format_version"] < 3 else _SCORING),
        "Utilities are for one round, and the devices' is their sum. The gain from lying is the "
        "most that one device expects from a false report. Those worse off than alone are a share "
        "of those that joined.",
        *[_ON_EXPLOITS] * ("exploitability" in league.table),
    ]


def _measures(league: League) -> list[str]:
    """The goal, and then the others that the league has."""
    return [name for name in dict.fromkeys([league.goal, *MEASURES]) if name in league.table]


def _warnings(league: League) -> list[str]:
    return [f"Warning: {each}." for each in league.warnings]


def _worlds(league: League) -> dict[str, str]:
    """Each world that the league has, and what it is like."""
    about = {each["name"]: each["about"] for each in league.manifest["worlds"]}
    worlds = {name: about.get(name, "") for name in league.entries["world"].unique()}
    return {ALL_WORLDS: _ALL_WORLDS_ARE} | worlds if len(worlds) > 1 else worlds


def _table(league: League, world: str) -> Grid:
    goal, *others = _measures(league)
    rows = league.table.loc[league.table["world"] == world]

    def cells(row: dict[Any, Any]) -> list[str]:
        place = "–".join(map(str, dict.fromkeys([row["best_place"], row["worst_place"]])))
        means = [_figure(row[name], rows[name]) for name in (goal, *others)]
        gap = _difference(row["gap"], row["gap_high"], rows[goal])
        return [place, row["entrant"], row["ties"].replace(" ", ""), means[0], gap, *means[1:]]

    titles = ["place", "entrant", "ties", _title(goal), "less the leader's", *map(_title, others)]
    return Grid(titles, [cells(row) for row in rows.to_dict("records")], range(3))


def _exploits(league: League, world: str) -> Grid:
    """Each entrant's gains from exploits. A league of an earlier release has none."""
    rows = league.table.loc[league.table["world"] == world]
    scale = rows.reindex(columns=EXPLOITS)["exploitability"]
    found = rows.to_dict("records") if "exploitability" in rows else []
    cells = [[row["entrant"], *(_figure(row[name], scale) for name in EXPLOITS)] for row in found]
    return Grid(["entrant", "exploitability", *_KINDS.values()], cells, range(1))


def _tables(league: League, world: str) -> list[Grid]:
    exploits = _exploits(league, world)
    return [_table(league, world), *[exploits] * bool(exploits.rows)]


def _against_the_leader(league: League, world: str) -> Grid:
    """The paired differences in every measure."""
    measures, rows = _measures(league), league.table.loc[league.table["world"] == world]
    order = rows["entrant"].tolist()
    own = league.pairs.loc[league.pairs["world"].eq(world) & league.pairs["rival"].isin(order[:1])]
    pairs = own.set_index(["entrant", "measure"]).to_dict("index")

    def cell(entrant: str, measure: str) -> str:
        if not (pair := pairs.get((entrant, measure))):
            return ""
        text = _difference(pair["mean"], pair["high"], rows[measure])
        return f"{text}\ntie" if pair["verdict"] == "tie" else text

    cells = [[entrant, *(cell(entrant, name) for name in measures)] for entrant in order[1:]]
    return Grid(["entrant", *map(_title, measures)], cells, range(1))


def _title(measure: str) -> str:
    return _TITLES.get(measure, measure.replace("_", " "))


def _difference(mean: float, high: float, column: pd.Series) -> str:
    return "" if math.isnan(mean) else f"{_figure(mean, column)} ± {_figure(high - mean, column)}"


def _figure(value: float, column: pd.Series) -> str:
    """All of a column have the same decimals: enough for its typical figure, whatever outliers."""
    if math.isnan(value):
        return "not tested"
    sizes = column.abs()
    typical = sizes[(sizes > _NEGLIGIBLE) & (sizes < math.inf)].median()
    decimals = max(2 - math.floor(math.log10(typical)), 2) if typical > 0 else 2
    is_share = str(column.name).endswith("_share")
    return (percent(value, 1) if is_share else f"{value:z,.{decimals}f}").replace("-", "−")


def _remarks(league: League, world: str) -> list[str]:
    """Who is missing from a world's table, and whose figures may mislead."""
    runs = league.runs.loc[league.runs["world"] == world]
    counts = runs.groupby("entrant", sort=False)["collapsed"].sum()
    seeds = league.manifest["rules"]["fresh_seeds"]
    collapses = [
        f"In {world}, the market of {entrant} collapsed on {count:.0f} of {seeds} seeds."
        for entrant, count in counts[counts > 0].items()
    ]
    entries = league.entries.loc[league.entries["world"].eq(world) & league.entries["at_edge"]]
    edges = [
        f"In {world}, {row['entrant']} was tuned to an edge ({row['setting']}), and may do better."
        for row in entries.to_dict("records")
    ]
    return [*_left_out(league, world), *collapses, *edges]


def _left_out(league: League, world: str) -> list[str]:
    absent = league.entries.loc[league.entries["left_out"] != ""]
    if world == ALL_WORLDS:
        names = ", ".join(absent["entrant"].unique())
        return [f"Not ranked over all worlds, for lack of some: {names}."] if names else []
    rows = absent.loc[absent["world"] == world].to_dict("records")
    return [f"Left out of {world}: {row['entrant']}, because {row['left_out']}." for row in rows]


def _tuning(league: League, world: str) -> Grid:
    columns = ["entrant", "ranges", "trials", "setting"]
    entries = league.entries
    rows = entries.loc[(entries["world"] == world) & (entries["left_out"] == ""), columns]
    cells = [[str(each) for each in row] for row in rows.itertuples(index=False)]
    return Grid(columns, cells, range(len(columns)))


def _notes(league: League, world: str) -> list[str]:
    """Each warning of the searches once, after the entrants that had it."""
    entrants: dict[str, list[str]] = {}
    for row in league.entries.loc[league.entries["world"] == world].to_dict("records"):
        for note in row["notes"].splitlines():
            entrants.setdefault(note, []).append(row["entrant"])
    return [f"{', '.join(names)}: {note}." for note, names in entrants.items()]


def _picture(league: League, world: str) -> Picture:
    caption = "Behind the leader, with the table's intervals. One that crosses 0 is a tie with it."
    return picture(caption, partial(plot_league, league, world))
