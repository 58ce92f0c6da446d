"""What a round brought each device: as settled, and as it was expected."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..base import Booleans, Floats, Integers, Numbers, Totals
from ..search import Rows
from ..solvers.best_responses import BestResponses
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


def settle(
    game: Game,
    choice: Floats,
    collected: Floats,
    accuracy: float,
    flagged: Booleans,
    deliver: Callable[[Floats], Floats] | None = None,
    as_tested: Floats | None = None,
    value: Floats | None = None,
) -> Settlement:
    """Apply the rule to the claims in `choice`, at the measured accuracy.

    A flagged device gets nothing, and the rest are settled as if it had not joined. It still owes
    its charges, and any fine. `deliver` maps the accuracy that is owed to that of a real model.
    `as_tested` is the model's accuracy for each device, where that is not the common one. `value`
    is what each upload was worth.
    """

    def seen(rows: Rows) -> Numbers:
        return accuracy if as_tested is None else as_tested[rows]

    def valued(rows: Rows, claims: Floats) -> Valued | None:
        if value is None:
            return None
        own, total = value[rows] + 0 * claims, np.maximum(value[rewarded], 0).sum()
        return lambda: own, lambda: total + np.maximum(own, 0) * flagged[rows]

    def unflagged(rows: Integers) -> tuple[Floats, Numbers]:
        """The accuracy and the payment that each of these would have had, had it been spared."""
        own, told = game.take(rows), {name: totals[name] + parts[name][rows] for name in parts}
        told = {"accuracy": accuracy, **told}
        given, paid = own.reward(
            game.terms, choice[rows], told, seen(rows), valued(rows, choice[rows])
        )
        return own.enjoyed(given, collected[rows], seen(rows)), paid

    truth, joined = game.truth, choice >= 0
    rewarded, parts = joined & ~flagged, game.claimed_parts(choice)
    totals = {name: float(part[rewarded].sum()) for name, part in parts.items()}
    entitled, payment = np.zeros(len(choice)), np.zeros(len(choice))
    if len(rows := np.flatnonzero(rewarded)):
        paid = game if rewarded.all() else game.take(rows)
        told = {"accuracy": accuracy, **totals}
        entitled[rows], payment[rows] = paid.reward(
            game.terms, choice[rows], told, seen(rows), valued(rows, choice[rows])
        )
        # Asking twice at once about one device exposes a rule that sums over its arrays.
        row = rows[choice[rows].argmax()]
        one, twice = np.array([row]), np.full((2, 1), choice[row])
        probe = game.take(one).reward(game.terms, twice, told, seen(one), valued(one, twice))
        settled = entitled[row], payment[row]
        if not all(np.allclose(a, b, 1e-9, 1e-12) for a, b in zip(probe, settled, strict=True)):
            raise game.broken(
                "treats a device differently when asked about it alone; a rule must not sum or "
                "average over its arrays, so use totals, summands or post for that"
            )
    delivered = deliver(entitled) if deliver else entitled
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
        free_riding=shirking(game, choice, collected) & gains,
        unpaid_utility=unpaid,
    )


def shirking(game: Game, choice: Floats, collected: Floats) -> Booleans:
    """Who joined, and really gave less than it would collect alone, or nothing at all."""
    careful = collected * game.truth.modes.now.care if game.truth.modes else collected
    too_little = careful < np.maximum(game.truth.local_optimum, 1)
    return (choice >= 0) & too_little & (game.mechanism.buys == "samples")


def best_responses(game: Game, choice: Floats, known: BestResponses | None = None) -> BestResponses:
    """To the others' final choices. They are the `known` ones, if nothing has changed."""
    others = game.others(choice)
    return known if known and known.answer(game, others) else BestResponses(game, others)


def expectations(
    game: Game, choice: Floats, collected: Floats, responses: BestResponses | None = None
) -> tuple[Floats, Floats]:
    """Each device's expected utility and its regret, given the others' final choices.

    Its report stays as made, and it bears its true cost. `game` has the devices in their modes.
    """
    responses, alone = responses or best_responses(game, choice), game.truth.utility_alone
    joining = game.joining_utility(np.maximum(choice, 0), responses.others, collected)
    expected = np.where(choice >= 0, joining, alone)
    response, best = responses.choices, responses.values
    is_honest = collected == game.truth.collected(np.maximum(choice, 0))  # or forges by its mode
    plays_best = (response.amount == choice) & (response.mode == game.mode) & is_honest
    return expected, np.where(plays_best, 0.0, np.maximum(np.maximum(best, alone) - expected, 0))


def below(utility: Floats, other: Floats, tolerance: Numbers = 0.0) -> Booleans:
    """Where a utility is under another by more than the tolerance, and rounding."""
    return utility < other - tolerance - 1e-9 * np.maximum(np.abs(other), 1)
