"""The audit's search for other equilibria."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.game.actions import Choice
from ...agents.game.game import Game
from ...agents.progress import tell
from ...agents.solvers.equilibrium import equilibrium
from ...agents.solvers.stackelberg import post


def other_equilibria(game: Game, sample: Integers) -> dict[str, Any]:
    """Where sequential best responses end from three starts, and with modes from a fourth."""
    if len(sample) < len(game.truth):
        truth, reports = (
            replace(each.take(sample), row=np.arange(len(sample)))
            for each in (game.truth, game.reports)
        )
        game = post(game.mechanism, game.context.among(sample), truth, reports)
    truth = game.truth
    starts = {
        "zero": Choice(0 * truth.capacity),
        "local_optimum": Choice(truth.local_optimum),
        "capacity": Choice(truth.capacity),
    }
    if game.most_modes > 1:
        starts["capacity_in_the_last_mode"] = Choice(truth.capacity, truth.modes.count - 1)
    ends: dict[str, Choice | None] = {}
    for name, start in starts.items():
        tell(f"seeking an equilibrium from {name.replace('_', ' ')}")
        ends[name] = equilibrium(game, start)
    found = [_by_mode(game, end) for end in ends.values() if end is not None]
    # Rounding to whole samples alone can leave two rests a sample or so apart.
    apart = any(np.abs(end - found[0]).sum() > max(len(truth), 0.01 * end.sum()) for end in found)
    totals = {name: end and float(_by_mode(game, end).sum()) for name, end in ends.items()}
    givers = {
        name: tuple(truth.device[end.amount > 0].tolist()) for name, end in ends.items() if end
    }
    unique = None if not apart and len(found) < len(starts) else not apart
    return {"equilibria": totals, "unique": unique, "givers": givers}


def _by_mode(game: Game, choice: Choice) -> Floats:
    """The claims as [modes, devices], so that the same amount in another mode is another rest."""
    return np.maximum(choice.amount, 0) * (np.arange(game.most_modes)[:, None] == choice.mode)
