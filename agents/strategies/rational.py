"""Strategies that maximise expected utility."""

from ..base import Numbers
from .base import Situation, Strategy


class BestResponse(Strategy):
    """The best choice against the others' latest ones."""

    def choose(self, situation: Situation) -> Numbers:
        return situation.game.best_response(situation.others)[0]
