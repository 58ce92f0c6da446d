"""Applying the mechanism's rule to what was measured."""

from dataclasses import dataclass

import numpy as np

from ..base import Booleans, Floats, Integers, Numbers, Totals, as_figure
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
    choice, collected = effort.choice, effort.collected
    flagged, value = measured.flagged, measured.value

    def seen(rows: Rows) -> Numbers:
        return _of(model_accuracy, rows)

    def told(rows: Rows) -> Totals:
        return {name: _of(each, rows) for name, each in {"accuracy": accuracy, **totals}.items()}

    def valued(rows: Rows, claims: Floats) -> Valued | None:
        if value is None:
            return None
        own, total = value[rows] + 0 * claims, _of(truth.sums(np.maximum(value, 0), rewarded), rows)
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
    unpaid = np.where(joined, game.utility(enjoyed, 0.0, collected), truth.utility_alone)
    gains = (truth.payoff(enjoyed) > truth.payoff(truth.own_model(collected))) | (payment > 0)
    return Settlement(
        totals=totals,
        entitled=entitled,
        delivered=delivered,
        accuracy=np.where(joined, enjoyed, truth.accuracy_alone),
        payment=payment,
        utility=unpaid + payment,
        free_riding=shirking(game, effort) & gains,
        unpaid_utility=unpaid,
        models=models,
    )


def _of(values: Numbers, rows: Rows) -> Numbers:
    """Some devices' entries. One number holds for all."""
    return values[rows] if np.ndim(values) else values


def shirking(game: Game, effort: Effort) -> Booleans:
    """Who joined, and really gave less than it would collect alone, or nothing at all."""
    careful = effort.collected * game.truth.modes.now.care
    too_little = careful < np.maximum(game.truth.local_optimum, 1)
    return (effort.choice >= 0) & too_little & RESOURCES[game.mechanism.buys].is_data


def below(utility: Floats, other: Floats, tolerance: Numbers = 0.0) -> Booleans:
    """Where a utility is under another by more than the tolerance, and rounding."""
    return utility < other - tolerance - 1e-9 * np.maximum(np.abs(other), 1)
