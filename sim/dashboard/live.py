"""A market whose settings can be changed while it plays."""

from typing import Any

import numpy as np

from ...agents.base import Floats
from ...agents.game.game import take_totals
from ...agents.game.options import Range
from ...analysis.store.runs import Run
from ..market.market import Market
from ..market.world import check_start
from ..scenario.components import MECHANISM
from ..scenario.loading import load_scenario
from ..scenario.merging import merge, nest
from ..scenario.scenario import Scenario

_MOST_ROUNDS = 1000
_RIDING = {"name": "fixed", "contribution": 0}


class LiveMarket(Market):
    """Each change becomes an event before the next round, so the scenario repeats what was seen."""

    def __init__(self, preset: str, **kwargs: Any) -> None:
        """`kwargs` takes what SolaraViz adds of its own accord."""
        super().__init__(preset)
        people = self.core.world.population
        self._first = {name: people["cost"][people.rows_of(name)] for name in self._steady_groups()}
        self._pending: dict[str, Any] = {}
        self.knobs = {"costs": 1.0, "riders": 0.0}

    @property
    def next_mechanism(self) -> dict[str, Any]:
        """The table of the mechanism that the next round will have."""
        return MECHANISM.table(self.planned().at(self.round + 1).mechanism)

    def set_mechanism(self, name: str) -> None:
        """Post another mechanism. One that needs a budget gets half of what all supply costs."""
        truth = self.core.world.truth
        table: dict[str, Any] = {"name": name}
        if name in ("auction", "reputation_auction", "uniform"):
            supply = 1.0 if name == "uniform" else truth.capacity
            table["budget"] = float(f"{truth.cost_of(supply).sum() / 2:.3g}")
        self.change({"mechanism": table})

    def set_costs(self, factor: float) -> None:
        """Make every cost a multiple of what it was at the start."""
        self.change(
            {
                "devices": {
                    name: {"cost": (factor * costs).tolist()} for name, costs in self._first.items()
                }
            }
        )
        self.knobs["costs"] = factor

    def set_riders(self, share: float) -> None:
        """Make a share of each group give nothing. The rest go back to the group's strategy."""
        changes = {}
        for name, costs in self._first.items():
            own, riders = self.settings.devices[name].value("strategy"), round(share * len(costs))
            own = own if isinstance(own, tuple) else (own,) * len(costs)
            changes[name] = {"strategy": [_RIDING] * riders + list(own[riders:])}
        self.change({"devices": changes})
        self.knobs["riders"] = share

    def change(self, changes: dict[str, Any]) -> None:
        """Let these keys hold from the next round. Raises `ValueError` if they cannot."""
        pending = merge(self._pending, nest(changes))
        check_start(self._with(pending))
        self._pending = pending

    def planned(self) -> Scenario:
        """The scenario with all changes so far, and at least the rounds that were played."""
        return self._with(self._pending)

    def step(self) -> None:
        pending, self._pending = self._pending, {}
        if pending:
            self.settings = self._with(pending)
        super().step()
        self.running = self.round < _MOST_ROUNDS

    def so_far(self) -> Run:
        """The rounds played, for plotting."""
        import pyarrow as pa

        rounds = pa.Table.from_pylist(list(self.history), self.core.logbook.schemas["rounds"])
        return Run.in_memory(self.settings.document(), {}, {"rounds": rounds})

    def prospects(self, row: int) -> tuple[Floats, Floats]:
        """What a device could give in the last round, and its expected utility of each."""
        latest = self.core.latest
        assert latest
        game, rows = latest.game, np.array([row])
        own, others = game.take(rows), take_totals(game.others(latest.choice), rows)
        best = own.best_response(others)[0]
        marks = np.array([best[0], latest.choice[row], own.truth.local_optimum[0]])
        tries = own.options.grid(400, max(2.5 * marks.max(), 20))[:, 0]
        if isinstance(own.options, Range):
            tries = np.append(tries, own.options.nearest(marks))
        tries = np.unique(tries[tries >= 0])
        return tries, own.value(tries[:, None], others)[:, 0]

    def _with(self, changes: dict[str, Any]) -> Scenario:
        events, rounds = self.settings.events, self.round
        if changes:
            events, rounds = [*events, {"round": self.round + 1} | changes], self.round + 1
        return load_scenario(
            self.settings, {"events": events, "rounds": max(self.settings.rounds, rounds)}
        )

    def _steady_groups(self) -> list[str]:
        """Those whose count no event changes, so that a list per device stays valid."""
        stages = [stage.settings.devices for stage in self.settings.stages]
        return [name for name in stages[0] if len({each[name].size for each in stages}) == 1]
