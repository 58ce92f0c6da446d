"""All that a market knows, with nothing of Mesa in it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...agents.base import MarketError
from ...agents.solvers.best_responses import BestResponses
from ...analysis.store.folder import FORMAT_VERSION
from ..engine.columns import scenario_columns
from ..engine.figures import Row
from ..engine.population.changes import Changes
from ..engine.record import ByDevice, Outcome, standing
from ..engine.state import World, check_start, too_late
from ..errors import blame
from ..scenario.comparing import differences_until
from ..scenario.scenario import Scenario
from .records.checkpoints import Checkpoint, played
from .records.logbook import Logbook


@dataclass(frozen=True, kw_only=True)
class State:
    """A core between two rounds. It shares the arrays, which never change, so it costs little."""

    scenario: Scenario
    round: int
    world: dict[str, Any]
    last_terms: dict[str, Any]
    standing: ByDevice
    latest: Outcome | None
    changes: Changes
    logbook: Logbook

    def under(self, scenario: Scenario) -> "State":
        """The same state, going on under a scenario that differs only in what is still to come."""
        if scenario is self.scenario:
            return self
        if found := differences_until(self.round, self.scenario, scenario):
            listed = "".join(f"\n  {each}" for each in found[:20])
            raise MarketError(
                f"the two scenarios may differ only in rounds, and in events after round "
                f"{self.round}:{listed}"
            )
        logbook = self.logbook.copy()
        if scenario.document().get("events") != self.scenario.document().get("events"):
            with blame(scenario.origin):
                check_start(scenario)
            logbook.note(self.round + 1, "the scenario's events were changed")
        return replace(self, scenario=scenario, logbook=logbook)


class Core:
    """The world, the logbook and the latest round. Make one with `started` or `resumed`."""

    standing: ByDevice
    """The devices as they were when the latest round opened."""

    def __init__(self, scenario: Scenario, cache: Path | None = None) -> None:
        self.logbook = Logbook()
        self.changes = Changes()
        self.round = 0
        """How many rounds have been played."""
        self.is_open = False
        """Whether the next one is being played now."""
        self.last_terms: dict[str, Any] = {}
        self.latest: Outcome | None = None
        self.responses: BestResponses | None = None
        """Those of the last regrets. They are checked before any use, so no state holds them."""
        with blame(scenario.origin):
            self.world = World(scenario, self.logbook.warn, cache)
            self._add_columns()

    @classmethod
    def started(cls, scenario: Scenario, cache: Path | None = None) -> "Core":
        """Before round 1. Cores with the same `cache` folder share their calibration."""
        core = cls(scenario, cache)
        with blame(scenario.origin):
            core.world.start()
        core.standing = standing(core.world)
        return core

    @classmethod
    def resumed(
        cls, scenario: Scenario, checkpoint: Checkpoint, rows: list[Row], cache: Path | None = None
    ) -> "Core":
        """At a checkpoint, with these rows of `rounds` behind it."""
        core = cls(scenario, cache)
        core.world.require_same_training(checkpoint)
        core.round, core.last_terms = checkpoint["round"], checkpoint["last_terms"]
        core.logbook.add_rows(rows)
        reached = {
            too_late(stage.round) for stage in scenario.stages if stage.round <= scenario.rounds
        }
        core.logbook.warnings.extend(each for each in checkpoint["warnings"] if each not in reached)
        with blame(scenario.origin):
            core.world.restore(checkpoint, core.round)
        core.standing = standing(core.world)
        return core

    @property
    def scenario(self) -> Scenario:
        """The scenario from its start, with all its events."""
        return self.world.scenario

    def require_closed(self, action: str) -> None:
        """Refuse what can only be done between rounds."""
        if self.is_open:
            raise MarketError(f"cannot {action} while a round is open; close or abandon it first")

    def checkpoint(self) -> Checkpoint:
        """What a run needs to be audited, or to go on, after the latest round."""
        assert self.latest
        return {
            "format": FORMAT_VERSION,
            "round": self.round,
            "last_terms": self.last_terms,
            "warnings": list(self.logbook.warnings),
            "interventions": list(self.logbook.interventions),
            "played": played(self.latest),
            **self.world.state(),
        }

    def state(self) -> State:
        """What `go_back_to` needs."""
        return State(
            scenario=self.scenario,
            round=self.round,
            world=self.world.state(),
            last_terms=self.last_terms,
            standing=self.standing,
            latest=self.latest,
            changes=self.changes.copy(),
            logbook=self.logbook.copy(),
        )

    def go_back_to(self, state: State) -> None:
        """Be as at another time, which may also be a later one."""
        if state.scenario is not self.scenario:
            with blame(state.scenario.origin):
                self.world = World(state.scenario, self.logbook.warn)
        self.round, self.last_terms, self.is_open = state.round, state.last_terms, False
        self.standing, self.latest = state.standing, state.latest
        self.changes = state.changes.copy()
        self.logbook.go_back_to(state.logbook)
        self._add_columns()
        self.world.restore(state.world, state.round)

    def __reduce__(self) -> tuple[Any, ...]:
        """The data set and the network are loaded afresh, and not copied."""
        self.require_closed("copy the market")
        return _from_state, (self.state(),)

    def _add_columns(self) -> None:
        self.logbook.add_columns(scenario_columns(self.scenario, self.world.population))


def _from_state(state: State) -> Core:
    core = Core(state.scenario)
    core.world.require_same_training(state.world)
    core.go_back_to(state)
    return core
