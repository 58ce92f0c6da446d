"""A market's state with its log, and with nothing of Mesa in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ...agents.base import MarketError
from ...agents.solvers.best_responses import BestResponses
from ...analysis.store.folder import FORMAT_VERSION
from ..engine.assessment import standing
from ..engine.columns import Row
from ..engine.lifecycle import check_start, restored, saved, started, too_late
from ..engine.population.changes import Changes
from ..engine.record import AnyRecord, ByDevice
from ..engine.state import State
from ..errors import blame
from ..scenario.comparing import differences_until
from ..scenario.scenario import Scenario
from .records.checkpoints import Checkpoint, played
from .records.logbook import Logbook


@dataclass(frozen=True, kw_only=True)
class SavedCore:
    """A core between two rounds. It shares the state, which never changes, so it costs little."""

    state: State
    standing: ByDevice
    latest: AnyRecord | None
    changes: Changes
    logbook: Logbook

    def under(self, scenario: Scenario) -> "SavedCore":
        """This core, going on under a scenario that differs only in what is still to come."""
        if scenario is self.state.scenario:
            return self
        if found := differences_until(self.state.round, self.state.scenario, scenario):
            listed = "".join(f"\n  {each}" for each in found[:20])
            raise MarketError(
                f"the two scenarios may differ only in rounds, and in events after round "
                f"{self.state.round}:{listed}"
            )
        logbook = self.logbook.copy()
        if scenario.document().get("events") != self.state.scenario.document().get("events"):
            with blame(scenario.origin):
                check_start(scenario)
            logbook.note(self.state.round + 1, "the scenario's events were changed")
        was = self.state
        state = restored(scenario, saved(was), was.history, server_rows=was.server_rows)
        return replace(self, state=state, logbook=logbook)

    def reloaded(self) -> "SavedCore":
        """This core with a data set and a network of its own, for another market."""
        return _unpacked(*self.__reduce__()[1])

    def __reduce__(self) -> tuple[Any, ...]:
        """The data set and the network are loaded afresh, and not copied."""
        state, rest = self.state, {key: it for key, it in vars(self).items() if key != "state"}
        return _unpacked, (state.scenario, saved(state), state.history, state.server_rows, rest)

    def __deepcopy__(self, memo: Any = None) -> Self:
        return self  # it never changes


def _unpacked(
    scenario: Scenario,
    kept: dict[str, Any],
    history: Sequence[Row],
    server_rows: Sequence[Row],
    rest: dict[str, Any],
) -> SavedCore:
    return SavedCore(state=restored(scenario, kept, history, server_rows=server_rows), **rest)


class Core:
    """The state, the logbook and the latest round. Make one with `started` or `resumed`."""

    state: State
    _shown: State

    def __init__(self) -> None:
        self.logbook = Logbook()
        self.changes = Changes()
        self.is_open = False
        """Whether the next round is being played now."""
        self.latest: AnyRecord | None = None
        self.responses: BestResponses | None = None
        """The last search for regrets. It is checked before any use, so no state holds it."""

    @classmethod
    def started(cls, scenario: Scenario, cache: Path | None = None) -> "Core":
        """The core before round 1. Those with the same `cache` folder share their calibration."""
        core = cls()
        with blame(scenario.origin):
            core.move_to(started(scenario, core.logbook.warn, cache))
        core.show()
        return core

    @classmethod
    def resumed(
        cls,
        scenario: Scenario,
        checkpoint: Checkpoint,
        rows: list[Row],
        cache: Path | None = None,
        server_rows: Sequence[Row] = (),
    ) -> "Core":
        """The core at a checkpoint, with these rows of `rounds` and of `servers` behind it."""
        core, state = cls(), restored(scenario, checkpoint, rows, cache, server_rows)
        reached = {
            too_late(stage.round) for stage in scenario.stages if stage.round <= scenario.rounds
        }
        core.logbook.warnings.extend(each for each in checkpoint["warnings"] if each not in reached)
        core.move_to(state)
        core.logbook.add_rows(rows)
        core.show()
        return core

    @property
    def scenario(self) -> Scenario:
        """The scenario from its start, with all its events."""
        return self.state.scenario

    @property
    def round(self) -> int:
        """How many rounds have been played."""
        return self.state.round

    def move_to(self, state: State) -> None:
        """Go on in a state, and let the logbook have its new warnings and its columns."""
        given = self.state.warn.given if hasattr(self, "state") else ()
        self.state = state
        self.logbook.add_columns(state.columns)
        for message in state.warn.given:
            if message not in given:
                self.logbook.warn(message)

    def show(self) -> None:
        """Let `standing` have the devices of the present state."""
        self._shown = self.state
        vars(self).pop("standing", None)

    @cached_property
    def standing(self) -> ByDevice:
        """The devices as they were when the latest round opened."""
        return standing(self._shown)

    def require_closed(self, action: str) -> None:
        """Refuse what can only be done between rounds."""
        if self.is_open:
            raise MarketError(f"cannot {action} while a round is open; close or abandon it first")

    def checkpoint(self) -> Checkpoint:
        """What a run needs to be audited, or to go on, after the latest round."""
        assert self.latest
        return {
            "format": FORMAT_VERSION,
            "warnings": list(self.logbook.warnings),
            "interventions": list(self.logbook.interventions),
            "played": played(self.latest),
            **saved(self.state),
        }

    def save(self) -> SavedCore:
        """What `go_back_to` needs."""
        return SavedCore(
            state=self.state,
            standing=self.standing,
            latest=self.latest,
            changes=self.changes.copy(),
            logbook=self.logbook.copy(),
        )

    def go_back_to(self, other: SavedCore) -> None:
        """Be as at another time, which may also be a later one."""
        self.standing, self.latest, self.is_open = other.standing, other.latest, False
        self.changes = other.changes.copy()
        self.logbook.go_back_to(other.logbook)
        self.move_to(other.state)

    def __reduce__(self) -> tuple[Any, ...]:
        self.require_closed("copy the market")
        return _copied, self.save().__reduce__()[1]


def _copied(*packed: Any) -> Core:
    core = Core()
    core.go_back_to(_unpacked(*packed))
    return core
