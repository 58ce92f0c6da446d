"""Where there are `[servers]`: who went where, and each server's result."""

import pandas as pd

from ..store.runs import Run, means_by_server, stretches_of
from ..store.stretches import last_quarter, spoken_rounds
from .devices import needs
from .measures import measures_of
from .terms import terms_of
from .words import amount, in_words, listing

NO_SERVER = "(stayed out)"
_RULES = ["mechanism", "entry"]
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
    return means_over(run, run.window)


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


def results_of_stretches(run: Run) -> pd.DataFrame:
    """`by_server` at the end of each stretch, with the stretch in words, for a page."""
    own = measures_of(run)
    figures = ["participants", "total_contribution", own.outcome, "payments", *own.sides]
    return pd.concat(
        pd.DataFrame(
            means_over(run, last_quarter(rows)["round"].tolist()),
            columns=["server", "stretch", *_RULES, *terms_of(run), *dict.fromkeys(figures)],
        ).assign(stretch=spoken_rounds(rows["round"].iloc[0], rows["round"].iloc[-1]))
        for rows in stretches_of(run)
    )


def means_over(run: Run, rounds: list[int]) -> pd.DataFrame:
    """`by_server`, for any rounds."""
    rows = run.servers[run.servers["round"].isin(rounds)].groupby("server", sort=False)
    idle = rows["total_claimed"].agg(lambda each: (each == 0).mean()).rename("idle_share")
    return rows[["round", *_RULES]].last().join([means_by_server(run, rounds), idle]).reset_index()
