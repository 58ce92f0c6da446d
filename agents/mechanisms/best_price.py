"""The Stackelberg price. The equilibrium solver says what each price would bring.

Two things are particular to a price, and make this faster than `[stackelberg]`. Many prices can
be solved side by side. And where only the total matters, a higher price buys no less, which rules
out whole ranges of them.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..base import Floats, Numbers
from ..devices.profiles import Profiles
from ..game.equilibrium import side_by_side
from ..game.game import Game
from ..game.mechanism import Context, Mechanism, Terms, Totals
from ..game.stackelberg import POINTS, starting_choices
from ..game.zooming import Tries, beside_peaks, best_value

_FEW_DEVICES = 16
"""Up to so many, each device's own break-even price is tried."""
_MANY_DEVICES, _SLACK = 64, 1e-4
"""In a crowd, the work creeps from device to device long after the total, which is all that the
server pays for, has settled."""
_SCAN = 64
"""How many more prices are tried at first, where no range of them can be ruled out."""
_NARROW = 0.01
HIGHEST_PRICE = 1e15


class _PriceByRow(Mechanism):
    """Copies of one market, each with a price of its own."""

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        return accuracy, terms["prices"][own.row] * contribution


def best_price(reports: Profiles, context: Context) -> float:
    """The price that is best for the server once the devices have come to rest."""
    first, ceilings = first_prices(reports), partial(_ceilings, context)
    if not (context.belief.goes_by_total and np.all(reports.falls_back)):
        first, ceilings = wider_prices(first, _SCAN), _ceilings_at_peaks
    attempt, last = partial(try_prices, reports, context), context.last_terms.get("price")
    return best_value(attempt, first, ceilings, _at_once(reports), last)


def wider_prices(first: Floats, between: int = 0) -> Floats:
    """`first_prices` where more may be needed to move a device, with so many even steps added."""
    higher = np.minimum(first.max() * np.geomspace(1.5, 1e3, 10), HIGHEST_PRICE)
    return np.concatenate([first, higher, np.linspace(0, first.max(), between)])


def first_prices(reports: Profiles) -> Floats:
    """From 0 to a price at which every device gives its whole capacity."""
    capacity = np.maximum(reports.capacity, 1)
    break_even = (reports.cost_of(capacity) + reports.joining_cost) / capacity
    top = 1.001 * float((break_even * np.maximum(reports.cost_exponent, 1)).max()) + 1e-12
    prices = [[0.0], np.geomspace(top / 1e3, top, _at_once(reports))]
    if len(reports) <= _FEW_DEVICES:  # an indifferent device gives the least, so try both sides
        prices += [break_even * (1 - 2e-7), break_even * (1 + 2e-7)]
    return np.minimum(np.concatenate(prices), HIGHEST_PRICE)


def try_prices(reports: Profiles, context: Context, prices: Floats) -> Tries:
    """What the server expects of each price: `stackelberg.try_values`, side by side."""
    numbers = reports.holdings.label_mix.size if reports.holdings else len(reports)
    batches = min(1 + len(prices) * numbers // 100_000, len(prices))
    choice = np.concatenate(
        [_choices_at_rest(reports, context, each) for each in np.array_split(prices, batches)]
    )
    totals = context.belief.totals_of(reports, choice)
    worth, total = context.server_value(context.belief.accuracy(totals)), totals["contribution"]
    return Tries(prices, worth - prices * total, total)


def _choices_at_rest(reports: Profiles, context: Context, prices: Floats) -> Floats:
    """As [prices, devices]."""
    count, markets = len(reports), len(prices)
    copies = reports.take(np.tile(np.arange(count), markets))
    copies = replace(copies, row=np.arange(count * markets))
    game = Game(_PriceByRow(), context, {"prices": np.repeat(prices, count)}, copies, copies)
    start = game.options.nearest(np.tile(starting_choices(reports, context), markets))
    slack = _SLACK if count > _MANY_DEVICES else None
    return side_by_side(game, start.reshape(markets, count), POINTS, slack)[0]


def _ceilings(context: Context, tries: Tries) -> Floats:
    """At best, a gap's lower price would buy any total between those of its two ends."""
    totals = np.linspace(tries.total[:-1], tries.total[1:], 33)
    worth = context.server_value(context.expected_accuracy(totals))
    return (worth - tries.value[:-1] * totals).max(axis=0)


def _ceilings_at_peaks(tries: Tries) -> Floats:
    """Only the best peaks are looked into, and each only until it is seen to be too low.

    A narrow gap is taken to hide no better model than its ends have, and no smaller total.
    """
    low, high, worth = tries.value[:-1], tries.value[1:], tries.utility + tries.value * tries.total
    at_best = np.maximum(worth[:-1], worth[1:]) - low * np.minimum(
        tries.total[:-1], tries.total[1:]
    )
    return np.minimum(beside_peaks(tries), np.where(high - low < _NARROW * high, at_best, np.inf))


def _at_once(reports: Profiles) -> int:
    """Small markets are solved for many prices in the time of one."""
    return int(np.clip(512 // len(reports), 4, 16 if reports.holdings else 64))
