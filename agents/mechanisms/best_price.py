"""The Stackelberg price. The equilibrium solver says what each price would bring.

Two things are particular to a price, and make this faster than `[stackelberg]`. Many prices can
be solved as a batch. And where only the total matters, a higher price buys no less, which rules
out whole ranges of them.
"""

from functools import partial

import numpy as np

from ..base import Floats, Numbers
from ..devices.profiles import Profiles
from ..game.actions import Actions
from ..game.game import Game
from ..game.mechanism import Context, Mechanism
from ..solvers.grid_refinement import Evaluations, beside_peaks
from ..solvers.stackelberg import Leader, batch_size

_FEW_DEVICES = 16
"""Up to so many, each device's own break-even price is tried."""
_SCAN = 64
"""How many more prices are tried at first, where no range of them can be ruled out."""
_NARROW = 0.01
HIGHEST_PRICE = 1e15


def best_price(mechanism: Mechanism, reports: Profiles, context: Context, is_plain: bool) -> float:
    """The price that is best for the server once the devices have come to rest.

    The shortcuts hold only if the mechanism `is_plain`, and not a subclass with other rules.
    """
    first, last = first_prices(reports), context.last_terms.get("price")
    more = _outbidding_prices(reports, context) if context.competitors else np.zeros(0)
    if not is_plain:
        prices = np.append(wider_prices(first), more[::4])
        return Leader(mechanism, "price", reports, context).best(prices, last)
    leader = PriceLeader(mechanism, "price", reports, context.without_values(), True)
    if context.belief.goes_by_total and np.all(reports.falls_back) and not context.competitors:
        return leader.best(first, last, partial(_ceilings, context))
    return leader.best(
        np.append(wider_prices(first, _SCAN), more),
        last,
        _ceilings_at_peaks,
        lambda known: known.value * known.total,
    )


def _outbidding_prices(reports: Profiles, context: Context) -> Floats:
    """Among servers or rivals, costs do not bound the price, and only the model's worth does."""
    total = max(float(reports.capacity.sum()), 1)
    worth = np.clip(context.server_value(context.expected_accuracy(total)), 1e-12, HIGHEST_PRICE)
    return np.geomspace(1e-4 * worth / total, worth, 2 * _SCAN)


def _switching_prices(reports: Profiles) -> Floats:
    """Under a deadline: the prices from which it pays to join, or to take a mode that is faster."""
    if reports.deadline == np.inf:
        return np.zeros(0)
    in_each = reports.in_modes(np.arange(reports.modes.most)[:, None])
    amount = np.atleast_2d(in_each.most_in_time)
    cost = in_each.modes.cost_of(reports.cost_of(amount), amount) + reports.joining_cost
    amount, cost = (
        np.vstack([0 * reports.cost, each]) for each in np.broadcast_arrays(amount, cost)
    )
    more, dearer = amount[:, None] - amount, cost[:, None] - cost
    is_cut_short = (amount[1:] < reports.capacity).any(axis=0)
    is_switch = (more > 0) & (dearer > 0) & (dearer < HIGHEST_PRICE) & is_cut_short
    return np.unique(dearer[is_switch] / more[is_switch])


class PriceLeader(Leader):
    """What a plain price costs follows from the total, so nothing needs to be settled."""

    def figures(self, game: Game, actions: Actions) -> tuple[Numbers, Numbers]:
        context, in_modes = game.context, game.truth.in_modes(actions.mode)
        totals = context.belief.totals_of(in_modes, actions.amount, foreseen=True)
        gain, total = context.server_value(context.belief.accuracy(totals)), totals["contribution"]
        gain = gain - context.cost_of_time(in_modes, actions.amount)
        return gain - game.terms["price"] * total, total


def wider_prices(first: Floats, between: int = 0) -> Floats:
    """`first_prices` where more may be needed to move a device, with so many even steps added."""
    higher = np.minimum(first.max() * np.geomspace(1.5, 1e3, 10), HIGHEST_PRICE)
    return np.concatenate([first, higher, np.linspace(0, first.max(), between)])


def first_prices(reports: Profiles) -> Floats:
    """From 0 to a price at which every device gives all that it can deliver in time."""
    capacity = np.maximum(reports.capacity, 1)
    cost = reports.modes.least_cost(reports.cost_of(capacity), capacity)
    break_even = (cost + reports.joining_cost) / capacity
    top = 1.001 * float((break_even * np.maximum(reports.cost_exponent, 1)).max()) + 1e-12
    switching = _switching_prices(reports)
    break_even, top = np.append(break_even, switching), max(top, 1.001 * switching.max(initial=0))
    prices = [[0.0], np.geomspace(top / 1e3, top, batch_size(reports))]
    if len(reports) <= _FEW_DEVICES:  # an indifferent device gives the least, so try both sides
        prices += [break_even * (1 - 2e-7), break_even * (1 + 2e-7)]
    return np.minimum(np.concatenate(prices), HIGHEST_PRICE)


def _ceilings(context: Context, known: Evaluations) -> Floats:
    """At best, a gap's lower price would buy any total between those of its two ends."""
    totals = np.linspace(known.total[:-1], known.total[1:], 33)
    gain = context.server_value(context.expected_accuracy(totals))
    return (gain - known.value[:-1] * totals).max(axis=0)


def _ceilings_at_peaks(known: Evaluations) -> Floats:
    """Only the best peaks are looked into, and each only until it is seen to be too low.

    A narrow gap is taken to hide no better model than its ends have, and no smaller total.
    """
    low, high, gain = known.value[:-1], known.value[1:], known.utility + known.value * known.total
    least_total = np.minimum(known.total[:-1], known.total[1:])
    at_best = np.maximum(gain[:-1], gain[1:]) - low * least_total
    return np.minimum(beside_peaks(known), np.where(high - low < _NARROW * high, at_best, np.inf))
