"""The parts of a page on one run, in a report or on the dashboard."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby

import pandas as pd

from ..findings.of_runs import drawings_of, what_happened, what_to_keep_in_mind
from ..metrics import coverage
from ..metrics.changes import changes
from ..metrics.devices import by_device
from ..metrics.measures import measures_of
from ..metrics.servers import results_of_stretches, who_went_where
from ..metrics.stretches import by_stretch
from ..metrics.words import amount, in_words, some_rounds
from ..store.runs import Run
from ..store.stretches import spoken_rounds
from .html import Block, Grid, picture

_MOST_TABLE_ROWS = 200
_MOST_IN_TURN = 3


def run_blocks(run: Run) -> Iterator[Block]:
    """From the findings to the details."""
    yield Block("What happened", list(what_happened(run)))
    yield Block("What to keep in mind", list(_left_out(run)), run.manifest["warnings"])
    if run.rounds.empty:
        return
    yield _stretches(run)
    if "servers" in run.scenario:
        yield from _servers(run)
    figures = [picture(it.caption, partial(it.draw, run)) for it in drawings_of(run)]
    yield Block("Plots", figures=figures)
    if _lists_devices(run):
        yield _devices(run)
    yield Block("Data", run.manifest.get("data", []))


def _lists_devices(run: Run) -> bool:
    return (
        coverage.shows_devices(run)
        and run.read_agents([], run.window)["device"].nunique() <= _MOST_TABLE_ROWS
    )


def _left_out(run: Run) -> Iterator[str]:
    yield from what_to_keep_in_mind(run)
    if run.rounds.empty:
        return
    yield f"This is one draw of luck, seed {run.scenario['seed']}. A sweep shows how seeds differ."
    if not coverage.shows_devices(run):
        why = "is too large" if coverage.is_large(run) else "lacks the last rounds"
        yield f"Single devices and groups are not plotted, as their log {why}."
        return
    if coverage.sample_in_words(run):
        yield "There is no Lorenz curve, since a sample can miss the few devices that give most."
    if not _lists_devices(run):
        yield "There are too many devices to list. analysis.by_device gives their table."


def _stretches(run: Run) -> Block:
    table = by_stretch(run)
    if len(table) < 2:
        return Block("")
    own, changed = measures_of(run), {each.round: each.settings for each in changes(run)}
    measures = [own.outcome, "free_rider_share", "participants", "total_contribution", *own.sides]
    measures = list(dict.fromkeys([*measures, *[own.goal] * (own.goal != "welfare")]))
    rows = [
        [
            spoken_rounds(it["first"], it["last"]),
            "; ".join(filter(None, (it["mechanism"], changed.get(it["first"])))),
            *(amount(it[m]) for m in measures),
        ]
        for it in table.to_dict("records")
    ]
    titles = ["stretch", "mechanism and changes", *(in_words(it, run) for it in measures)]
    note = "Means over the last quarter of each stretch."
    return Block("Each stretch", tables=[Grid(titles, rows, texts=(0, 1))], note=note)


def _servers(run: Run) -> Iterator[Block]:
    table = results_of_stretches(run).rename(columns={"participants": "members"})
    texts = ["server", "stretch", "mechanism", "entry"]
    note = (
        "Means over the last quarter of each stretch. A server's model counts only in the rounds "
        "in which it got data, and device utility is that of its members."
    )
    yield Block("Each server", tables=_grid(run, table, texts).in_parts(2), note=note)
    if coverage.shows_devices(run):
        rows = who_went_where(run).loc[lambda it: it["round"].isin(run.window)]
        counts = rows.pivot_table("devices", "group", "server", aggfunc="sum", fill_value=0)
        means = counts / rows["round"].nunique()
        cells = [[str(group), *map(amount, own)] for group, own in means.iterrows()]
        grid = Grid(["group", *means.columns], cells[:_MOST_TABLE_ROWS], texts=(0,))
        note = f"Logged devices, as means over {some_rounds(rows['round'])}."
        yield Block("Who went where", tables=grid.in_parts(1), note=note)


def _grid(run: Run, table: pd.DataFrame, texts: list[str]) -> Grid:
    """A table with the words of some columns as they are, and blanks for NaN."""
    rows = [
        ["" if pd.isna(it) else it if isinstance(it, str) else amount(it) for it in row]
        for row in table.itertuples(index=False)
    ]
    places = [at for at, name in enumerate(table) if name in texts]
    return Grid([in_words(it, run) for it in table.columns], rows, places)


def _devices(run: Run) -> Block:
    """Columns that would say nothing are left out."""
    table, measures = by_device(run), measures_of(run)
    texts = ["strategy", *(it for it in ("server", "mode") if it in table)]
    rows = run.read_agents(texts, run.window)
    for column in texts:
        table[column] = table["device"].map(rows.groupby("device")[column].agg(_in_turn))
    first = table["device"].map(run.read_agents([]).groupby("device")["round"].min())
    last = table.pop("last_round")
    del table["first_round"]  # which is only the window's
    if coverage.logs(run, "alias_of"):
        real = run.read_agents(["alias_of"], run.window).groupby("device")["alias_of"].last()
        false = table["device"].map(real).dropna()
        table.loc[false.index, "name"] = [f"a false name of device {it:.0f}" for it in false]
    stays = map(partial(_stay, end=rows["round"].max()), first, last)
    table.insert(3, "present", list(stays))
    says_nothing = {
        "name": (table["name"] == "").all(),
        "claimed": (table["claimed"] == table["contribution"]).all(),
        "accuracy": measures.outcome != "accuracy",
        **{each: table[each].nunique() == 1 for each in ("group", "strategy", "present")},
    }
    table = table.drop(columns=[name for name, is_idle in says_nothing.items() if is_idle])
    sample = coverage.sample_in_words(run)
    note = (
        f"Means over {some_rounds(rows['round'])}"
        + ", or over those of them in which a device was present" * ("present" in table)
        + f"{f', for {sample}' * bool(sample)}. Contributions are in {measures.unit}. "
        f"{'Joined and flagged are shares' if 'flagged' in table else 'Joined is a share'} of "
        "those rounds."
        + " A device's score is that of the model that it uses, perhaps its own."
        * ("accuracy" in table)
    )
    grid = _grid(run, table.astype({"device": str}), ["name", "group", "present", *texts])
    return Block("Each device", tables=grid.in_parts(2 if "name" in table else 1), note=note)


def _stay(first: int, last: int, end: int) -> str:
    return spoken_rounds(first, last) + (", then left" if last < end else "")


def _in_turn(values: pd.Series) -> str:
    """What a device had, in order, as in "honest, then forged"."""
    turns = [str(each) for each, _ in groupby(values.fillna(""))]
    if turns[_MOST_IN_TURN:]:
        return f"{' or '.join(it or 'none' for it in dict.fromkeys(turns))}, by turns"
    return ", then ".join(each or "none" * bool(turns[1:]) for each in turns)
