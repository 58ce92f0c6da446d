"""The Stackelberg price. The equilibrium solver says what each price would bring.

Two things are particular to a price, and make this faster than `[stackelberg]`. Many prices can
be solved side by side. And where only the total matters, a higher price buys no less, which rules
out whole ranges of them.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..base import Floats
from ..devices.profiles import Profiles
from ..game.mechanism import Context, Mechanism
from ..solvers.grid_refinement import Evaluations, beside_peaks, best_value
from ..solvers.one_term import at_once, choices_at_rest

_FEW_DEVICES = 16
"""Up to so many, each device's own break-even price is tried."""
_SCAN = 64
"""How many more prices are tried at first, where no range of them can be ruled out."""
_NARROW = 0.01
HIGHEST_PRICE = 1e15


def best_price(mechanism: Mechanism, reports: Profiles, context: Context) -> float:
    """The price that is best for the server once the devices have come to rest."""
    first, ceilings = first_prices(reports), partial(_ceilings, context)
    if not (context.belief.goes_by_total and np.all(reports.falls_back)):
        first, ceilings = wider_prices(first, _SCAN), _ceilings_at_peaks
    attempt = partial(try_prices, mechanism, reports, context)
    return best_value(attempt, first, ceilings, at_once(reports), context.last_terms.get("price"))


def wider_prices(first: Floats, between: int = 0) -> Floats:
    """`first_prices` where more may be needed to move a device, with so many even steps added."""
    higher = np.minimum(first.max() * np.geomspace(1.5, 1e3, 10), HIGHEST_PRICE)
    return np.concatenate([first, higher, np.linspace(0, first.max(), between)])


def first_prices(reports: Profiles) -> Floats:
    """From 0 to a price at which every device gives its whole capacity."""
    capacity = np.maximum(reports.capacity, 1)
    cost = reports.cost_of(capacity)
    cost = reports.modes.least_cost(cost, capacity) if reports.modes else cost
    break_even = (cost + reports.joining_cost) / capacity
    top = 1.001 * float((break_even * np.maximum(reports.cost_exponent, 1)).max()) + 1e-12
    prices = [[0.0], np.geomspace(top / 1e3, top, at_once(reports))]
    if len(reports) <= _FEW_DEVICES:  # an indifferent device gives the least, so try both sides
        prices += [break_even * (1 - 2e-7), break_even * (1 + 2e-7)]
    return np.minimum(np.concatenate(prices), HIGHEST_PRICE)


def try_prices(
    mechanism: Mechanism, reports: Profiles, context: Context, prices: Floats
) -> Evaluations:
    """What the server expects of each price."""
    context = replace(context, values=None)  # a price does not read them
    choice = choices_at_rest(mechanism, "price", reports, context, prices)
    in_modes = reports.in_modes(choice.mode)
    totals = context.belief.totals_of(in_modes, choice.amount, foreseen=True)
    worth, total = context.server_value(context.belief.accuracy(totals)), totals["contribution"]
    worth = worth - context.cost_of_time(in_modes, choice.amount)
    return Evaluations(prices, worth - prices * total, total)


def _ceilings(context: Context, tries: Evaluations) -> Floats:
    """At best, a gap's lower price would buy any total between those of its two ends."""
    totals = np.linspace(tries.total[:-1], tries.total[1:], 33)
    worth = context.server_value(context.expected_accuracy(totals))
    return (worth - tries.value[:-1] * totals).max(axis=0)


def _ceilings_at_peaks(tries: Evaluations) -> Floats:
    """Only the best peaks are looked into, and each only until it is seen to be too low.

    A narrow gap is taken to hide no better model than its ends have, and no smaller total.
    """
    low, high, worth = tries.value[:-1], tries.value[1:], tries.utility + tries.value * tries.total
    least_total = np.minimum(tries.total[:-1], tries.total[1:])
    at_best = np.maximum(worth[:-1], worth[1:]) - low * least_total
    return np.minimum(beside_peaks(tries), np.where(high - low < _NARROW * high, at_best, np.inf))
