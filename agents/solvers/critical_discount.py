"""How patient devices must be to keep to play from which some would gain by leaving."""

from dataclasses import dataclass

import numpy as np

from ..base import Floats
from ..game.actions import Actions
from ..game.game import Game
from ..game.settlement import below
from .best_responses import expectations
from .equilibrium import equilibrium

MOST_DEVICES = 2000


@dataclass(frozen=True)
class CriticalDiscount:
    """The discount factor that is needed, and the row of the device that needs it."""

    discount: float
    row: int


def critical_discount(game: Game, choice: Floats) -> CriticalDiscount | None:
    """For choices that leave some regret. None if best responses from them never come to rest.

    A device that deviates gains for one round, and then has the equilibrium for good. With the
    discount factor δ it holds back if rest ≥ (1 − δ)·deviation + δ·equilibrium, so it needs
    δ ≥ (deviation − rest) / (deviation − equilibrium). No δ will do if the equilibrium is no worse.
    """
    if (end := equilibrium(game, Actions(choice, game.mode))) is None:
        return None
    rest, regret = _expected(game, choice)
    punished = _expected(game.in_modes(end.mode), end.amount)[0]
    deviation, needed = rest + regret, np.where(regret > 0, np.inf, 0.0)
    deterred = (regret > 0) & below(punished, rest)
    needed[deterred] = regret[deterred] / (deviation - punished)[deterred]
    return CriticalDiscount(float(needed.max()), int(needed.argmax()))


def _expected(game: Game, choice: Floats) -> tuple[Floats, Floats]:
    return expectations(game, choice, game.truth.collected(np.maximum(choice, 0)))
