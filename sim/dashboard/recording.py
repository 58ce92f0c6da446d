"""The log of a market that plays for as long as its user likes."""

from dataclasses import replace

from ...analysis.store.runs import Run
from ..limits import MOST_HELD_ROWS
from ..market.core import Core
from ..market.records.parts import Part
from ..market.runner import run_of


class Recording:
    """Every round's totals. As the rows of `agents` near their limit, it keeps fewer rounds."""

    def __init__(self, every: int) -> None:
        self._every, self._rows = every, 0
        self._earlier: list[Part] = []
        self._latest: list[Part] = []

    def add(self, part: Part) -> None:
        """The latest round always has its devices."""
        self._earlier += (kept := list(map(self._thinned, self._latest)))
        self._rows += sum(each.devices for each in kept)
        self._latest = [part]
        while self._rows > MOST_HELD_ROWS:
            self._every *= 2
            self._earlier = list(map(self._thinned, self._earlier))
            self._rows = sum(each.devices for each in self._earlier)

    def as_run(self, core: Core) -> Run:
        """The rounds so far. The user's changes are events, and so no interventions."""
        run = run_of(core, [*self._earlier, *self._latest])
        log = run.scenario.get("log", {}) | {"every": self._every}
        manifest = run.manifest | {"interventions": []}
        return replace(run, scenario=run.scenario | {"log": log}, manifest=manifest)

    def _thinned(self, part: Part) -> Part:
        return replace(part, agents={}) if part.round % self._every else part
