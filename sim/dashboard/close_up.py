"""Why one device chose as it did in the latest round: the options that it had, and their worth."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ...agents.base import Floats, Totals
from ...agents.competition.either import prospect_of
from ...agents.game.game import Game
from ...agents.game.options import Range
from ...analysis.metrics.words import amount, device_in_words, listing
from ...analysis.plots.lettering import literal
from ...analysis.plots.style import COLOURS, finish, pen
from ...analysis.report.html import Picture, picture
from ..engine.record import AnyRecord

_MOST_LISTED_DEVICES = 500
_MOST_LINES, _MOST_DOTS = 6, 12


@dataclass(frozen=True, eq=False)
class CloseUp:
    """One device in the latest round."""

    number: int
    listed: dict[str, int]
    """Each device's number by what it is called. It is empty if there are too many to list."""
    text: str
    picture: Picture | None


class Option(NamedTuple):
    """One mode at one server: what a device could give there, and what it expected of each."""

    where: str
    amounts: Floats
    utility: Floats


def close_up_of(record: AnyRecord, number: int) -> CloseUp:
    """The device with a number, or word that there is none."""
    numbers = record.outcome.game.truth.device
    listed = {}
    if len(numbers) <= _MOST_LISTED_DEVICES:
        listed = {_called(record, row): each for row, each in enumerate(numbers.tolist())}
    if number not in numbers:
        text = f"Device {number} is not in the market. Pick one from {numbers[0]} to {numbers[-1]}."
        return CloseUp(number, listed, text, None)
    row = int(numbers.searchsorted(number))
    if (names := record.outcome.game.truth.names) and names.count[row] > 1:
        pooled = "It is one of several names of a member, and so has no options of its own."
        return CloseUp(number, listed, f"{_doings(record, row)} {pooled}", None)
    options = sorted(options_of(record, row), key=lambda each: -each.utility.max())
    text = f"{_doings(record, row)} {_weighed(record, row, options)}"
    caption = "What it could expect of each option, given the others' final choices."
    draw = partial(_plot, record, row, options[:_MOST_LINES])
    return CloseUp(number, listed, text, picture(caption, draw) if options else None)


def options_of(record: AnyRecord, row: int) -> Iterator[Option]:
    """Each mode at each server in which a device was offered anything."""
    game, choice = record.outcome.game, record.outcome.choice
    for place, server in enumerate(game.by_server):
        own, others = prospect_of(game, choice, np.array([row]), place)
        for in_mode, has_it in own.each_mode():
            if has_it[0] and len(amounts := _amounts(in_mode, others, choice[row])):
                where = _where(str(np.ravel(in_mode.truth.modes.now.name)[0]), server)
                yield Option(where, amounts, in_mode.value(amounts[:, None], others)[:, 0])


def _amounts(own: Game, others: Totals, chosen: float) -> Floats:
    marks = np.array([own.best_response(others)[0][0], chosen, own.truth.local_optimum[0]])
    tries = own.options.grid(400, max(2.5 * marks.max(), 20))[:, 0]
    if isinstance(own.options, Range):
        tries = np.append(tries, own.options.nearest(marks))
    return np.unique(tries[tries >= 0])


def _where(mode: str, server: str) -> str:
    return f" in the mode {mode}" * bool(mode) + f" at {server}" * bool(server)


def _called(record: AnyRecord, row: int) -> str:
    number = int(record.outcome.game.truth.device[row])
    name = str(record.standing["name"][row]) if "name" in record.standing else ""
    return device_in_words(number, {number: name} if name else {})


def _doings(record: AnyRecord, row: int) -> str:
    logged = record.agents
    group, strategy, mode, server = (
        str(logged[key][row]) if key in logged else ""
        for key in ("group", "strategy", "mode", "server")
    )
    claimed, given = record.outcome.choice[row], logged["contribution"][row]
    did = "stayed out" if claimed < 0 else f"gave {amount(given)}"
    did += f" but claimed {amount(claimed)}" * bool(claimed > given) + _where(mode, server)
    regret = amount(logged["regret"][row])
    return f"It is in the group {group}, and plays {strategy}. It {did}, with regret {regret}."


def _weighed(record: AnyRecord, row: int, options: list[Option]) -> str:
    if not options:
        if not record.outcome.game.truth.capacity[row]:
            return "It had no option, since it has no capacity."
        return (
            "It had no option but to stay out: its bid lost, or the mechanism offered nothing "
            "that it could deliver."
        )
    peaks = ((it.utility.max(), it.amounts[it.utility.argmax()], it.where) for it in options)
    best = listing(
        (f"{amount(top)} for a claim of {amount(at)}{how}" for top, at, how in peaks), "; "
    )
    alone = amount(record.agents["utility_alone"][row])
    return f"The utility that it could expect at best was {best}. Staying out was worth {alone}."


def _plot(record: AnyRecord, row: int, options: list[Option], ax: Axes) -> Axes:
    outcome, expected = record.outcome, record.expected_utility[row]
    alone, choice = record.agents["utility_alone"][row], outcome.choice[row]
    for number, (where, amounts, utility) in enumerate(options):
        look = pen(number)
        if len(amounts) <= _MOST_DOTS:
            look.update(linestyle="", marker="s")
        ax.plot(amounts, utility, label=literal(where.strip() or "if it joins"), **look)
    ax.axhline(alone, linestyle="--", color=COLOURS[7], label="if it stays out")
    if choice >= 0:
        chose = "its false claim" if outcome.effort.collected[row] < choice else "its choice"
        ax.plot(choice, expected, "o", color="black", fillstyle="none", ms=11, label=chose)
    if optimum := outcome.game.truth.local_optimum[row]:
        ax.axvline(optimum, linestyle=":", color="0.35", label="local optimum")
    peaks = [expected, alone, *(each.utility.max() for each in options)]
    lowest = min(each.utility.min() for each in options)
    top, bottom = max(peaks), min(*peaks, max(lowest, -abs(max(peaks))))
    margin = 0.1 * (top - bottom) or 0.1
    ax.set_ylim(bottom - margin, top + margin)
    ax.update_datalim([(0, alone)])
    ax.autoscale(axis="x")
    return finish(ax, "contribution", "expected utility", legend=True)
