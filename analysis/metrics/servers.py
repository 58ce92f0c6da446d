"""Where there are `[servers]`: who went where, and each server's result."""

from collections.abc import Iterator

import pandas as pd

from ..store.runs import Run, means_by_server, stretches_of
from ..store.stretches import last_quarter, spoken_rounds
from .coverage import device_names, recent_rounds, thinning_in_words
from .devices import needs
from .measures import contribution_unit, outcome_column
from .words import amount, counted, in_words, listing

NO_SERVER = "(stayed out)"
_RULES = ["mechanism", "entry"]
_FIGURES = ["participants", "total_contribution", "accuracy", "payments", "server_utility"]
_MOST_NAMED = 8
_LEAST_DRIFT_ROUNDS, _DRIFT = 4, 0.04


@needs("server", "[servers]")
def by_server(run: Run) -> pd.DataFrame:
    """One row for each `server` that is open in the last `round`, with its `mechanism`, its
    `entry`, and its means of the table `servers` over the `window`.

    `idle_share` is the share of those rounds that gave it no data. Its accuracy is over the rest.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> analysis.by_server(sim.run("two_pots"))[["server", "participants"]].to_numpy().tolist()
    [['north', 4.0], ['south', 2.0]]
    """
    return _means(run, run.window)


@needs("server", "[servers]")
def membership(run: Run) -> pd.DataFrame:
    """By round and `server`: its `members`, and their `share` of all the devices.

    The rest are at "(stayed out)". This covers every device, whatever the log keeps.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> analysis.membership(sim.run("two_pots"))["members"].tail(3).tolist()
    [4, 2, 0]
    """
    out = run.rounds["devices"] - run.rounds["participants"]
    rows = pd.concat([run.servers, run.rounds.assign(server=NO_SERVER, participants=out)])
    rows = rows.assign(members=rows["participants"], share=rows["participants"] / rows["devices"])
    rows = rows.sort_values("round", kind="stable", ignore_index=True)
    return pd.DataFrame(rows, columns=["round", "server", "members", "share"])


@needs("server", "[servers]")
def who_went_where(run: Run) -> pd.DataFrame:
    """By round, `group` and `server`: how many of the logged `devices` were there.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> print(analysis.who_went_where(sim.run("two_pots")).tail(2).to_string(index=False))
     round group server  devices
        12   all  north        4
        12   all  south        2
    """
    rows = servers_of(run.read_agents(["group", "server"]))
    return rows.groupby(["round", "group", "server"]).size().reset_index(name="devices")


def servers_of(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of `agents`, with a word for the server of those that were at none."""
    return rows.assign(server=rows["server"].replace("", NO_SERVER))


def terms_of(run: Run) -> list[str]:
    """The mechanisms' own columns, which only the servers have."""
    numbers = run.servers.select_dtypes("number")
    return [name for name in numbers.columns if name not in run.rounds]


def servers_in_words(run: Run, rounds: pd.DataFrame) -> Iterator[str]:
    """A line for each server at the end of a stretch, which is some rows of `rounds`."""
    outcome = outcome_column(run)
    words, unit = in_words(outcome, run), contribution_unit(run)
    for own in _means(run, last_quarter(rounds)["round"].tolist()).to_dict("records"):
        terms = [f"{in_words(it)} {amount(own[it])}" for it in terms_of(run) if own[it] == own[it]]
        rules = ", ".join(
            [own["mechanism"], *terms[:3], *["by consent"] * (own["entry"] != "open")]
        )
        members, given = counted(own["participants"], "member"), amount(own["total_contribution"])
        gave, score = f"{members} gave {given} {unit}", f"{words} {amount(own[outcome])}"
        paid = f"It paid {amount(own['payments'])}"
        if 0 < own["idle_share"] < 1:
            share = f"{1 - own['idle_share']:.0%}"
            figures = (
                f"it got data in {share} of those rounds, with {score}. Over all, {gave}. {paid}"
            )
        else:
            figures = f"{gave}, for {score}. {paid}" if own["participants"] else "nobody joined"
        utility = amount(own["server_utility"])
        yield f"{own['server']} ({rules}): {figures}, and its utility is {utility}."


def drifting_terms(run: Run) -> str:
    """A sentence on the servers' terms that have only risen, or only fallen, in the last rounds."""
    if "servers" not in run.scenario:
        return ""
    rounds = stretches_of(run)[-1]["round"].tail(max(len(run.window), _LEAST_DRIFT_ROUNDS))
    found = []
    for name, rows in run.servers[run.servers["round"].isin(rounds)].groupby("server", sort=False):
        for term in terms_of(run):
            own, first, last = rows[term], rows[term].iloc[0], rows[term].iloc[-1]
            is_one_way = own.is_monotonic_increasing or own.is_monotonic_decreasing
            has_stopped = (own.tail(2 * len(run.servers["server"].unique())) == last).all()
            if is_one_way and not has_stopped and abs(last - first) > _DRIFT * own.abs().max():
                found.append(
                    f"{name}'s {in_words(term)} went from {amount(first)} to {amount(last)}"
                )
    if not found:
        return ""
    return (
        f"The servers' terms are still moving: over {spoken_rounds(rounds.min(), rounds.max())}, "
        f"{listing(found)}. Play more rounds before you read the result."
    )


def server_findings(run: Run) -> Iterator[str]:
    """Who is where at the end, and whether that is still changing."""
    yield from filter(None, [drifting_terms(run)])
    rows = servers_of(run.read_agents(["group", "server"], recent_rounds(run)))
    if rows.empty:
        return
    number = rows["round"].max()
    last, names = rows[rows["round"] == number], device_names(run, [number])
    by_group = last["group"].nunique() > 1
    each = {name: _who(own, names, by_group) for name, own in last.groupby("server")}
    out = [f"{each.pop(NO_SERVER)} stayed out"] if NO_SERVER in each else []
    places = [*(f"{name} had {who}" for name, who in each.items()), *out]
    yield f"In round {number}, {'; '.join(places)}."
    if thinning_in_words(run) or rows["round"].nunique() < 2:
        return
    before = rows.groupby("device")["server"].shift()
    when = spoken_rounds(rows["round"].min(), number)
    if moves := int((before.notna() & (before != rows["server"])).sum()):
        yield f"Membership has not settled: over {when}, devices moved {counted(moves, 'time')}."
    else:
        yield f"Nobody moved over {when}."


def results_of_stretches(run: Run) -> pd.DataFrame:
    """`by_server` at the end of each stretch, with the stretch in words, for a page."""
    figures = [outcome_column(run) if it == "accuracy" else it for it in _FIGURES]
    return pd.concat(
        pd.DataFrame(
            _means(run, last_quarter(rows)["round"].tolist()),
            columns=["server", "stretch", *_RULES, *terms_of(run), *figures, "device_utility"],
        ).assign(stretch=spoken_rounds(rows["round"].iloc[0], rows["round"].iloc[-1]))
        for rows in stretches_of(run)
    )


def _means(run: Run, rounds: list[int]) -> pd.DataFrame:
    rows = run.servers[run.servers["round"].isin(rounds)].groupby("server", sort=False)
    idle = rows["total_claimed"].agg(lambda each: (each == 0).mean()).rename("idle_share")
    return rows[["round", *_RULES]].last().join([means_by_server(run, rounds), idle]).reset_index()


def _who(rows: pd.DataFrame, names: dict[int, str], by_group: bool) -> str:
    if len(rows) <= _MOST_NAMED and all(names.get(each) for each in rows["device"]):
        return listing(names[each] for each in rows["device"])
    if not by_group:
        return counted(len(rows), "device")
    sizes = rows.groupby("group", sort=False).size().items()
    return listing(f"{counted(size, 'device')} in {group}" for group, size in sizes)
