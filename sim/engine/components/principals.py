"""Principals and false names: their columns, and the markets that cannot have them."""

import numpy as np

from ....agents.game.mechanism import Mechanism
from ....agents.game.outcome import Outcome
from ...limits import MOST_COLLUDERS
from ...scenario.principals import states_any
from ...scenario.scenario import Scenario
from ..columns import NUMBER, TEXT, Tables
from ..record import ByDevice
from ..state import Component, State

_COLUMNS = {"principal": TEXT, "alias_of": NUMBER}


class Principals(Component):
    """`aliases.py` makes the names, and `planning.py` lets a principal's devices act together."""

    def is_on(self, state: State) -> bool:
        return bool(state.population.behind)

    def stacks(self, state: State) -> bool:
        return True

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        return {"agents": _COLUMNS} if states_any(settings.tables_of_devices) else {}

    def check(self, state: State) -> None:
        if not self.is_on(state):
            return
        population, names = state.population, state.population["names"]
        if taken := _COLUMNS.keys() & {*state.mechanism.first_memory(), *population.blanks}:
            raise ValueError(f"{min(taken)}: is a column of principals; give yours another name")
        valuation, detector = state.valuation, state.now.detector
        uploads = min(names.sum(), state.now.server.cohort or np.inf)
        for key, each in ("valuation", valuation), ("detector", detector):
            if each and (names > 1).any() and uploads > each.most_devices:
                raise ValueError(f"names: the {key} takes up to {each.most_devices} in all")
        colluding = state.play().responding & (population["principal"] != "")
        principals, which = np.unique(population["principal"][colluding], return_inverse=True)
        if (sizes := np.bincount(which, names[colluding])).max(initial=0) > MOST_COLLUDERS:
            raise ValueError(
                f"principal: {str(principals[sizes.argmax()])!r} has {sizes.max():,.0f} names that "
                f"best-respond together, and the limit is {MOST_COLLUDERS}"
            )

    def by_device(self, state: State, outcome: Outcome) -> ByDevice:
        member = state.population["alias_of"]
        alias_of = np.where(member < 0, np.nan, member)
        return {"principal": state.population["principal"], "alias_of": alias_of}
