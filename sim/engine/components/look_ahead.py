"""`[stackelberg]`: a server that picks one of its mechanism's parameters by looking ahead."""

from collections.abc import Iterator
from typing import Any

from ....agents.game.mechanism import Mechanism
from ....agents.game.outcome import Outcome
from ....agents.solvers.stackelberg import CHOSEN
from ...scenario.coherence import check_stackelberg
from ...scenario.scenario import Scenario
from ..columns import NUMBER, Row, Tables
from ..record import Record
from ..state import Component, State


class LookAhead(Component):
    """The search itself is `agents.solvers.stackelberg`."""

    def is_on(self, state: State) -> bool:
        return bool(state.now.stackelberg)

    def stacks(self, state: State) -> bool:
        return True

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        return {"rounds": {CHOSEN: NUMBER}} if settings.stackelberg else {}

    def check(self, state: State) -> None:
        check_stackelberg(state.now.stackelberg, state.mechanism)

    def inform(self, state: State) -> dict[str, Any]:
        return {"stackelberg": state.now.stackelberg}

    def figures(self, state: State, record: Record) -> Row:
        terms = record.outcome.game.terms  # a subclass of Server need not have looked ahead
        return {CHOSEN: terms[CHOSEN]} if CHOSEN in terms else {}

    def cautions(self, state: State, outcome: Outcome) -> Iterator[str]:
        if outcome.game.context.stackelberg and outcome.game.forecast is not outcome.game.terms:
            yield (
                "[stackelberg] looks one round ahead, but devices plan with a forecast, which may "
                "follow its choice only in later rounds; a fixed value can then do better, so "
                "sweep the parameter too"
            )
