"""Competition: several servers, and devices that mind their rivals."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from ...metrics import coverage
from ...metrics.measures import contribution_unit, measures_of, outcome_column
from ...metrics.servers import NO_SERVER, drifting_terms, means_over, servers_of
from ...metrics.terms import terms_of
from ...metrics.words import amount, counted, in_words, listing, percent, some_rounds
from ...plots import servers
from ...store.runs import Run
from ...store.stretches import last_quarter
from .base import Drawing, Topic, group_means
from .market import MOST_TERMS

_MOST_NAMED = 8


class Servers(Topic):
    """Who is where at the end, and whether that is still changing."""

    def applies(self) -> bool:
        return "servers" in self.run.scenario

    def sentences(self) -> Iterator[str]:
        yield from filter(None, [drifting_terms(self.run)])
        if (rows := servers_of(self.late_rows("server"))).empty:
            return
        number = rows["round"].max()
        last, names = rows[rows["round"] == number], coverage.device_names(self.run, [number])
        has_groups = last["group"].nunique() > 1
        each = {name: _who(own, names, has_groups) for name, own in last.groupby("server")}
        out = [f"{each.pop(NO_SERVER)} stayed out"] if NO_SERVER in each else []
        places = [*(f"{name} had {who}" for name, who in each.items()), *out]
        yield f"In round {number}{self.in_sample}, {'; '.join(places)}."
        if coverage.thinning_in_words(self.run) or rows["round"].nunique() < 2:
            return
        before = rows.groupby("device")["server"].shift()
        when = some_rounds(rows["round"]) + self.in_sample
        if moves := int((before.notna() & (before != rows["server"])).sum()):
            times = counted(moves, "time")
            yield f"Membership has not settled: over {when}, devices moved {times}."
        else:
            yield f"Nobody moved over {when}."

    def drawings(self) -> Iterator[Drawing]:
        run, measures = self.run, measures_of(self.run)
        yield Drawing("Each server's share of the devices.", servers.plot_membership, False, True)
        for column in measures.outcome, *terms_of(run)[:MOST_TERMS], measures.sides[0]:
            words = in_words(column, run).removeprefix("server ")
            draw = partial(servers.plot_servers, column=column)
            yield Drawing(f"Each server's {words}.", draw, of_devices=False)
        yield Drawing("Who went where. White is absent.", servers.plot_who_went_where)


class Rivalry(Topic):
    """What devices lose by their rivals' models."""

    def applies(self) -> bool:
        return self.logs("rivalry_cost")

    def sentences(self) -> Iterator[str]:
        rows = self.late_rows("rivalry_cost")
        return self.mean_by_group(
            rows, group_means(rows, "rivalry_cost"), "cost of rivals' accuracy"
        )


def servers_in_words(run: Run, rounds: pd.DataFrame) -> Iterator[str]:
    """A line for each server at the end of a stretch, which is some rows of `rounds`."""
    outcome = outcome_column(run)
    words, unit = in_words(outcome, run), contribution_unit(run)
    for own in means_over(run, last_quarter(rounds)["round"].tolist()).to_dict("records"):
        terms = [f"{in_words(it)} {amount(own[it])}" for it in terms_of(run) if own[it] == own[it]]
        rules = ", ".join(
            [own["mechanism"], *terms[:3], *["by consent"] * (own["entry"] != "open")]
        )
        members, given = counted(own["participants"], "member"), amount(own["total_contribution"])
        gave, score = f"{members} gave {given} {unit}", f"{words} {amount(own[outcome])}"
        paid = f"It paid {amount(own['payments'])}"
        if 0 < own["idle_share"] < 1:
            share = percent(1 - own["idle_share"])
            figures = (
                f"it got data in {share} of those rounds, with {score}. Over all, {gave}. {paid}"
            )
        else:
            figures = f"{gave}, for {score}. {paid}" if own["participants"] else "nobody joined"
        if "server_utility" in measures_of(run).sides:
            figures += f", and its utility is {amount(own['server_utility'])}"
        yield f"{own['server']} ({rules}): {figures}."


def _who(rows: pd.DataFrame, names: dict[int, str], has_groups: bool) -> str:
    if len(rows) <= _MOST_NAMED and all(names.get(each) for each in rows["device"]):
        return listing(names[each] for each in rows["device"])
    if not has_groups:
        return counted(len(rows), "device")
    sizes = rows.groupby("group", sort=False).size().items()
    return listing(f"{counted(size, 'device')} in {group}" for group, size in sizes)
