"""Servers that compete, and devices that are rivals: their columns, and what they cannot have."""

from ....agents.competition.posting import MOST_DEVICES
from ....agents.game.mechanism import Mechanism
from ....agents.game.probes import picks_its_own
from ...scenario.scenario import Scenario
from ..columns import NUMBER, SERVERS, Tables
from ..state import Component, State


class Competing(Component):
    """The round itself is `agents.competition`, and `sim/engine/competition.py` logs it."""

    def is_on(self, state: State) -> bool:
        return state.scenario.is_competition

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        return {"agents": {"rivalry_cost": NUMBER}} if settings.has_rivalry else {}

    def check(self, state: State) -> None:
        if not self.is_on(state):
            return
        mechanism, ours = state.mechanism, {*SERVERS, "rivalry_cost"}
        if taken := ours & {*mechanism.columns, *mechanism.first_memory()}:
            raise ValueError(f"mechanism: cannot log {min(taken)}, which is a column of the market")
        if state.server and "server" in state.population.blanks:
            raise ValueError(
                "server: is the column that says where a device went; give your attribute another "
                "name, and keep a device at one server by a script"
            )
        if (state.now.stackelberg or picks_its_own(mechanism)) and len(state.truth) > MOST_DEVICES:
            raise ValueError(
                f"stackelberg: among servers or rivals, a look ahead takes up to {MOST_DEVICES:,} "
                "devices; state the parameter, or let the server learn it"
            )
