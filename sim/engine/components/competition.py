"""Servers that compete, and devices that are rivals: their columns, and what they cannot have."""

from collections.abc import Iterator

from ....agents.competition import posting
from ....agents.competition.rivalry import Rivalry
from ....agents.game.mechanism import Mechanism
from ....agents.game.outcome import Outcome
from ....agents.game.probes import picks_its_own
from ...limits import MOST_ENTANGLED
from ...scenario.scenario import Scenario
from ...scenario.tables.names import lookalikes
from ..columns import NUMBER, SERVERS, Tables
from ..state import Component, State

_MOST_TOLD = 3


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
        if state.now.stackelberg or picks_its_own(mechanism):
            is_entangled, size = _is_entangled(state), state.now.size
            if size > (most := posting.MOST_ENTANGLED if is_entangled else posting.MOST_DEVICES):
                raise ValueError(
                    f"stackelberg: {'with rivalry or consent' if is_entangled else 'among servers'}"
                    f", a look ahead takes up to {most} devices, and there are {size:,}; state the "
                    "parameter, or let the server learn it"
                )

    def cautions(self, state: State, outcome: Outcome) -> Iterator[str]:
        if not self.is_on(state):
            return
        if len(state.truth) > MOST_ENTANGLED and _is_entangled(state):
            yield (
                f"turnover has grown the market past {MOST_ENTANGLED} devices, beyond which "
                "rivalry and consent are slow"
            )
        if (rivalry := Rivalry.among(state.truth)) and len(state.truth) > 1:
            is_lonely = (state.population["rivalry"] > 0) & (rivalry.weight == 0)
            sectors = state.truth.attributes["sector"][is_lonely] if is_lonely.any() else ()
            for sector in map(str, sectors[:_MOST_TOLD]):
                yield f"rivalry has no effect in the sector {sector!r}, which has only one device"
            if (stated := state.truth.attributes.get("sector")) is not None:
                one_of_each = dict(zip(rivalry.sector, map(str, stated), strict=True))
                if alike := lookalikes(one_of_each.values()):
                    yield "the sectors {!r} and {!r} look alike, but are no rivals".format(*alike)


def _is_entangled(state: State) -> bool:
    stages = (each.settings for each in state.scenario.stages)
    return state.scenario.ever_has_rivalry or any(each.by_consent for each in stages)
