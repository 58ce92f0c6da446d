"""Rewards that are real networks."""

from typing import Any

from ....agents.game.mechanism import Mechanism
from ...scenario.scenario import Scenario
from ..columns import DELIVERY, Tables
from ..state import Component, State


class Delivery(Component):
    """The networks are made by `environments.delivery`, and kept in the round's settlement."""

    def is_on(self, state: State) -> bool:
        return state.mechanism.delivers()

    def stacks(self, state: State) -> bool:
        return True

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        return {"agents": DELIVERY} if mechanism.delivers() else {}

    def equip(self, state: State) -> dict[str, Any]:
        return {"delivers": True}
