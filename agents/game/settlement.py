"""Applying the mechanism's rule to what was measured."""

from dataclasses import dataclass

import numpy as np

from ..base import Booleans, Floats, Integers, Numbers, Totals, as_figure
from ..devices.names import PooledMembers
from ..devices.resources import RESOURCES
from ..search import Rows
from .effort import Effort
from .environment import Measurement, Models
from .game import Game, Valued


@dataclass(frozen=True)
class Settlement:
    """The outcome for every device present. Those that stayed out trained alone."""

    totals: Totals
    entitled: Floats
    """The accuracy that the mechanism owes."""
    delivered: Floats
    """The accuracy that it hands over."""
    accuracy: Floats
    """The accuracy that the device enjoys."""
    payment: Floats
    utility: Floats
    free_riding: Booleans
    unpaid_utility: Floats
    """The utility before any payment. Welfare is its sum, since huge payments would round."""
    models: Models
    """The real networks that were handed over, if any were."""


def settle(
    game: Game, effort: Effort, measured: Measurement, accuracy: Numbers, model_accuracy: Numbers
) -> Settlement:
    """Apply the rule to the claims, at the common `accuracy` and at each device's own.

    A flagged device gets nothing, and the rest are settled as if it had not joined. It still owes
    its charges, and any fine.
    """
    choice, collected = effort.choice, effort.for_own_model
    flagged, value = measured.flagged, measured.value

    def seen(rows: Rows) -> Numbers:
        return _of(model_accuracy, rows)

    def told(rows: Rows) -> Totals:
        return {name: _of(each, rows) for name, each in {"accuracy": accuracy, **totals}.items()}

    def valued(rows: Rows, claims: Floats) -> Valued | None:
        if value is None:
            return None
        own, total = value[rows] + 0 * claims, _of(truth.sums(np.maximum(value, 0), rewarded), rows)
        total = total + _of(measured.of_the_rest.get("value", 0.0), rows)
        return lambda: own, lambda: total + np.maximum(own, 0) * flagged[rows]

    def unflagged(rows: Integers) -> tuple[Floats, Numbers]:
        """The accuracy and the payment that each of these would have had, had it been spared."""
        own, spared = game.take(rows), {it: _of(totals[it], rows) + parts[it][rows] for it in parts}
        given, paid = own.reward(
            own.terms,
            choice[rows],
            {**told(rows), **spared},
            seen(rows),
            valued(rows, choice[rows]),
        )
        return own.enjoyed(given, collected[rows], seen(rows)), paid

    truth, joined = game.truth, choice >= 0
    rewarded, parts = joined & ~flagged, game.claimed_parts(choice)
    totals = {name: as_figure(truth.sums(part, rewarded)) for name, part in parts.items()}
    if measured.of_the_rest:
        totals = {name: each + measured.of_the_rest[name] for name, each in totals.items()}
    entitled, payment = np.zeros(len(choice)), np.zeros(len(choice))
    if len(rows := np.flatnonzero(rewarded)):
        paid = game if rewarded.all() else game.take(rows)
        entitled[rows], payment[rows] = paid.reward(
            paid.terms, choice[rows], told(rows), seen(rows), valued(rows, choice[rows])
        )
        # Asking twice at once about one device exposes a rule that sums over its arrays.
        row = rows[choice[rows].argmax()]
        one, twice = np.array([row]), np.full((2, 1), choice[row])
        alone = game.take(one)
        probe = alone.reward(alone.terms, twice, told(one), seen(one), valued(one, twice))
        settled = entitled[row], payment[row]
        if not all(np.allclose(a, b, 1e-9, 1e-12) for a, b in zip(probe, settled, strict=True)):
            raise game.broken(
                "treats a device differently when asked about it alone; a rule must not sum or "
                "average over its arrays, so use totals, summands or post for that"
            )
    delivered, models = measured.deliver(entitled) if measured.deliver else (entitled, {})
    enjoyed = game.enjoyed(delivered, collected, seen(slice(None)))
    if len(rows := np.flatnonzero(flagged)):
        left = game.take(rows).left_with(collected[rows], seen(rows))
        enjoyed[rows], payment[rows] = game.punished(left, *unflagged(rows))
    used, unpaid = _before_pay(game, effort, enjoyed)
    pooled = truth.members.mean(payment)
    gains = (truth.payoff(used) > truth.payoff(truth.own_model(collected))) | (pooled > 0)
    return Settlement(
        totals=totals,
        entitled=entitled,
        delivered=delivered,
        accuracy=used,
        payment=payment,
        utility=unpaid + pooled,
        free_riding=shirking(game, effort) & gains,
        unpaid_utility=unpaid,
        models=models,
    )


def net_of_flags(
    game: Game, effort: Effort, settled: Settlement, model_accuracy: Numbers
) -> Floats:
    """The utilities of a settlement with no flag, less what the foreseen ones are expected to cost.

    A member loses the model only if all its names that joined are flagged.
    """
    truth = game.truth
    if not truth.modes.foresees_flags:
        return settled.utility
    chance, left = truth.flag_chance * (effort.received > 0), game.left_with
    used, paid = game.punished(
        left(effort.for_own_model, model_accuracy), settled.accuracy, settled.payment
    )
    of_all = truth.members.product(np.where(effort.choice >= 0, chance, 1.0))
    lost = of_all * (settled.unpaid_utility - _before_pay(game, effort, used)[1])
    return settled.utility - lost - truth.members.mean(chance * (settled.payment - paid))


def _before_pay(game: Game, effort: Effort, enjoyed: Floats) -> tuple[Floats, Floats]:
    """The accuracy that each device uses, and its utility before any payment.

    A member with several names uses the best model that any of them gets, and they share its
    utility equally. Each bears the costs of joining. Copied samples cost what their dearest
    mode does, and only they spend privacy again.
    """
    truth, joined, members = game.truth, effort.choice >= 0, game.truth.members
    if not isinstance(members, PooledMembers):
        utility = np.where(joined, game.utility(enjoyed, 0.0, effort.held), truth.utility_alone)
        return np.where(joined, enjoyed, truth.accuracy_alone), utility
    part = np.divide(effort.collected, effort.held, out=0 * effort.held, where=effort.held > 0)
    exposed = effort.trained_on * (members.names.copies | members.leads(effort.trained_on))
    factor = truth.modes.now.cost_factor * (effort.trained_on > 0)
    factor = np.where(members.names.copies, members.most(factor), factor)
    cost = factor * part * truth.cost_of(effort.held) + truth.modes.cost_of(0 * part, exposed)
    takes_part, real = members.most(joined) > 0, truth.real
    used = np.where(takes_part, members.most(enjoyed * joined), real.accuracy_alone)
    utility = members.mean(
        truth.payoff(used) / members.names.count - (cost + truth.joining_cost) * joined
    )
    return used, np.where(takes_part, utility, real.utility_alone)


def _of(values: Numbers, rows: Rows) -> Numbers:
    """Some devices' entries. One number holds for all."""
    return values[rows] if np.ndim(values) else values


def shirking(game: Game, effort: Effort) -> Booleans:
    """Who joined, and really gave less than it would collect alone, or nothing at all."""
    careful = game.truth.members.sum(effort.collected * game.truth.modes.now.care)
    too_little = careful < np.maximum(game.truth.real.local_optimum, 1)
    return (effort.choice >= 0) & too_little & RESOURCES[game.mechanism.buys].is_data


def below(utility: Floats, other: Floats, tolerance: Numbers = 0.0) -> Booleans:
    """Where a utility is under another by more than the tolerance, and rounding."""
    return utility < other - tolerance - 1e-9 * np.maximum(np.abs(other), 1)
