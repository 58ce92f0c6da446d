"""What a round brought each device: as settled, and as it was expected."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..base import Booleans, Floats, Numbers
from ..search import Rows
from .game import Game, Valued
from .mechanism import Totals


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

    A flagged device gets nothing, and the rest are settled as if it had not joined. `deliver`
    maps the accuracy that is owed to that of a real model. `as_tested` is the model's accuracy for
    each device, where that is not the common one. `value` is what each upload was worth.
    """

    def seen(rows: Rows) -> Numbers:
        return accuracy if as_tested is None else as_tested[rows]

    def valued(rows: Rows, claims: Floats) -> Valued | None:
        if value is None:
            return None
        own, total = value[rows] + 0 * claims, np.maximum(value[rewarded], 0).sum()
        return lambda: own, lambda: total

    truth, joined = game.truth, choice >= 0
    rewarded = joined & ~flagged
    totals = {name: float(part[rewarded].sum()) for name, part in game.parts(choice).items()}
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
    if flagged.any():  # they are given no model, so even those that cannot fall back use their own
        is_left_alone = flagged & ~truth.keeps_model
        enjoyed = np.where(is_left_alone, truth.curve(collected), enjoyed)
    gains = (truth.payoff(enjoyed) > truth.payoff(truth.curve(collected))) | (payment > 0)
    return Settlement(
        totals=totals,
        entitled=entitled,
        delivered=delivered,
        accuracy=np.where(joined, enjoyed, truth.accuracy_alone),
        payment=payment,
        utility=np.where(joined, game.utility(enjoyed, payment, collected), truth.utility_alone),
        free_riding=shirking(game, choice, collected) & gains,
    )


def shirking(game: Game, choice: Floats, collected: Floats) -> Booleans:
    """Who joined, and really gave less than it would collect alone, or nothing at all."""
    too_little = collected < np.maximum(game.truth.local_optimum, 1)
    return (choice >= 0) & too_little & (game.mechanism.buys == "samples")


def expectations(game: Game, choice: Floats, collected: Floats) -> tuple[Floats, Floats]:
    """Each device's expected utility and its regret, given the others' final choices.

    Its report stays as made, and it bears its true cost.
    """
    others, alone = game.others(choice), game.truth.utility_alone
    joining = game.joining_utility(np.maximum(choice, 0), others, collected)
    expected = np.where(choice >= 0, joining, alone)
    response, best = game.best_response(others)
    plays_best = (response == choice) & (collected == np.maximum(choice, 0))
    return expected, np.where(plays_best, 0.0, np.maximum(np.maximum(best, alone) - expected, 0))


def below(utility: Floats, alone: Floats) -> Booleans:
    """Where a utility is under the stand-alone one by more than rounding."""
    return utility < alone - 1e-9 * np.maximum(np.abs(alone), 1)
