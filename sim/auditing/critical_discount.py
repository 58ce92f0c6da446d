"""The audit's question whether patient devices could keep to play that is no equilibrium."""

from typing import Any

from ...agents.base import Floats
from ...agents.competition.either import AnyGame
from ...agents.devices.modes import SCRIPTED
from ...agents.game.game import Game
from ...agents.solvers.critical_discount import MOST_DEVICES, critical_discount
from ...analysis.store.runs import Run


def discount_needed(run: Run, game: AnyGame, choice: Floats) -> tuple[dict[str, Any], list[str]]:
    """For a run whose play rests: the audit's figures, or else a note on why there are none."""
    last = run.rounds.iloc[-1]
    if last["max_regret"] == 0:
        return {}, []
    has_forgers = last["total_claimed"] != last["total_contribution"]
    if not isinstance(game, Game):
        why = "it is defined for one server, and no rivalry"
    elif has_forgers and (game.truth.modes.is_neutral or (game.mode == SCRIPTED).any()):
        why = "a strategy forges, and the others do not know what they gain by this play"
    elif len(choice) > MOST_DEVICES:
        why = f"it takes up to {MOST_DEVICES:,} devices"
    elif found := critical_discount(game, choice):
        device = int(game.truth.device[found.row])
        return {"discount_needed": found.discount, "device_needing_most_patience": device}, []
    else:
        why = "best responses from this play do not come to rest"
    return {}, [f"The discount that this play needs was not worked out: {why}."]
