"""One round's rows of the log's tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ....agents.base import Integers
from ....agents.random_streams import RandomStreams
from ....analysis.store.tables import widened
from ...engine.columns import Columns, Row
from ...engine.record import ByDevice
from ...scenario.scenario import Scenario


@dataclass(frozen=True, kw_only=True)
class Part:
    """One round of the log. It holds the round's arrays, and makes tables only when asked."""

    row: Row
    agents: ByDevice
    """The logged devices' columns. Empty if the round is left out of `agents`."""
    progress: dict[str, Sequence[float]]
    """By server, the accuracy after each communication round."""
    servers: Sequence[Row] = ()

    @property
    def round(self) -> int:
        """The round's number."""
        return self.row["round"]

    @property
    def devices(self) -> int:
        """How many rows it adds to `agents`."""
        return len(self.agents.get("device", ()))

    def tables(self, columns: dict[str, Columns]) -> dict[str, pa.Table]:
        """The round's part of each table, with these columns, even those that came later."""
        steps = [(name, *it) for name, own in self.progress.items() for it in enumerate(own, 1)]
        values = {
            "training": {
                "round": [self.round] * len(steps),
                "server": [each[0] for each in steps],
                "communication_round": [each[1] for each in steps],
                "accuracy": [each[2] for each in steps],
            },
            "servers": {
                it: [row.get(it) for row in self.servers] for it in columns.get("servers", ())
            },
            "rounds": {name: [value] for name, value in self.row.items()},
            "agents": self.agents,
        }
        return {name: _table(name, values[name], columns[name]) for name in columns if values[name]}


def logged_devices(scenario: Scenario, devices: Integers) -> Integers | None:
    """The rows of the sample that `log.devices` asks for. None stands for all."""
    size = scenario.log.devices
    if size is None or size >= scenario.size:
        return None
    streams = RandomStreams(scenario.seed)
    founders = np.partition(streams.uniform("log", np.arange(scenario.size)), size - 1)
    return np.flatnonzero(streams.uniform("log", devices) <= founders[size - 1])


def _table(table: str, values: dict[str, Any], columns: Columns) -> pa.Table:
    had = {name: _array(values[name], kind) for name, kind in columns.items() if name in values}
    part = pa.table(had)
    return part if len(had) == len(columns) else widened(table, part, pa.schema(columns.items()))


def _array(values: Any, kind: pa.DataType) -> pa.Array:
    """Text that repeats stays a dictionary, which Parquet stores as text at far less cost."""
    return values if isinstance(values, pa.DictionaryArray) else pa.array(values, kind)
