"""The audit's question whether a group would do better with a federation of its own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from ...agents.base import Integers, rows_by_kind
from ...agents.competition.breakaway import breakaways
from ...agents.competition.competition import Competition
from ...agents.competition.either import actions_in, beliefs_in, play_out
from ...agents.progress import tell
from ...analysis.metrics.words import amount, counted, device_in_words, listing
from .exploits.one_round import Posed, among, candidates, rounding
from .last_round import LastRound

FIGURE = "breakaway_gain"
_POOL, _MOST_WHOLE, _MOST_NAMED = 8, 2_000, 6
"""Small groups are made of so many devices, and a whole one may have so many."""
_MOST_OF_A_KIND = 8
_NEGLIGIBLE = 1e-5
"""A gain of this part of the members' utilities is none, as some rules hold back a millionth."""


@dataclass(frozen=True)
class Secession:
    """A group that does better in a federation of its own. Each tuple goes with `devices`."""

    devices: tuple[int, ...]
    amounts: tuple[float, ...]
    gains: tuple[float, ...]
    needs_side_payments: bool


def breakaway_figures(last: LastRound, most: int) -> dict[str, Any]:
    """The audit's fields, with `tried` or else `untested`. Small groups have up to `most`."""
    played, state = Posed.as_played(last), last.opened
    pool = candidates(last, played, _POOL)
    if why_not := _objection(last, most, len(pool)):
        return {"untested": why_not}
    small = [each for size in range(2, most + 1) for each in combinations(sorted(pool), size)]
    whole = {tuple(rows.tolist()) for rows in _whole_groups(last, played)} - set(small)
    tell("trying groups that break away")
    game, actions = last.game, actions_in(last.game, last.choice)
    outcome = play_out(game, actions, beliefs_in(game), played.scripted)
    usual = np.maximum(outcome.utility_on_average, outcome.utility_alone)  # any could leave alone
    least = rounding(game, np.abs(usual).max())
    noise = last.tolerance.regret + _NEGLIGIBLE * np.abs(usual) + least
    found = breakaways(Competition.of(game), last.choice, usual, [*small, *sorted(whole)], noise)
    tried = f"{counted(len(small), 'group')} of up to {most} among {among(len(pool), played)}"
    tried += f", and {counted(len(whole), 'larger one')}" * bool(whole)
    figures = {"tried": tried, FIGURE: max((float(it.gains.sum()) for it in found), default=0.0)}
    if not found:
        return figures
    best = max(found, key=lambda it: (it.gains.min() >= -least, float(f"{it.gains.sum():.9g}")))
    columns = state.truth.device[best.rows], best.moves.amount, best.gains
    devices, amounts, gains = (tuple(each.tolist()) for each in columns)
    return figures | {"breakaway": Secession(devices, amounts, gains, bool(min(gains) < -least))}


def _objection(last: LastRound, most: int, able: int) -> str | None:
    if most < 2:
        return f"the largest group was set to {most}"
    if not last.opened.now.resource.is_data:
        return "where updates are bought, a device has no belief about a model"
    if last.opened.scenario.continues:
        return "the model continues, and a new federation would take many rounds to catch up"
    return "fewer than two devices can be tried" if able < 2 else None


def _whole_groups(last: LastRound, played: Posed) -> Iterator[Integers]:
    """All who can be tried, and those of each of the scenario's groups and of each server."""
    able = np.flatnonzero(played.can_deviate)
    for kind in 0 * last.group, last.group, Competition.of(last.game).moves(last.choice).server:
        for _, places in list(rows_by_kind(kind[able]))[:_MOST_OF_A_KIND]:
            if 2 <= len(places) <= _MOST_WHOLE:
                yield able[places]


def breakaway_in_words(
    found: Secession | None, largest: float, tried: str, names: Mapping[int, str]
) -> tuple[str, str]:
    """The short answer, and the figures."""
    if not found:
        return "none found", f"none gains by a federation of its own, of {tried}"
    count, gain = len(found.devices), sum(found.gains)
    if count > _MOST_NAMED:
        who, giving = f"{count:,} devices", f"{amount(sum(found.amounts))} in all"
    else:
        each = [device_in_words(number, names) for number in found.devices]
        who = listing(each) if names.keys() & found.devices else f"devices {listing(found.devices)}"
        giving = listing(map(amount, found.amounts))
    figures = f"{who} gain {amount(gain)} together in a federation of their own, giving {giving}"
    if found.needs_side_payments:
        return "with side payments", f"{figures}; but one of them loses {amount(-min(found.gains))}"
    more = f"; with side payments, a group gains {amount(largest)}" * (largest > gain * 1.001)
    return "yes", f"{figures}, and none of them loses{more}"
