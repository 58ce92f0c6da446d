"""What a market remembers of the rounds that it has played."""

from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from ....agents.base import MarketError
from ...engine.columns import Row, Tables, in_full, merged
from ...errors import warn
from ...limits import MOST_HELD_ROWS
from .parts import Part

_LEAST_ROWS = 100
"""A part's many small arrays take about as much memory as so many rows, however few it has."""


@dataclass
class Logbook:
    """The rows of `rounds`, the latest parts of the other tables, and notes for the manifest."""

    columns: Tables = field(default_factory=dict)
    """Each table's columns. They only ever grow."""
    history: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    interventions: list[dict[str, Any]] = field(default_factory=list)
    """What Python did that the scenario does not say: `what`, and the `round` in which it began."""
    last_done: dict[str, int] = field(default_factory=dict)
    """The latest round of each intervention."""
    parts: list[Part] = field(default_factory=list)
    latest_part: Part | None = None
    """The last of `parts` with its devices, even if `log.every` leaves them out."""
    rows_so_far: int = 0

    @property
    def schemas(self) -> dict[str, pa.Schema]:
        """`columns`, as Arrow states them."""
        return {table: pa.schema(columns.items()) for table, columns in self.columns.items()}

    def copy(self) -> "Logbook":
        """A logbook that later entries leave alone. No entry ever changes, so both share them."""
        held = {name: each for name, each in vars(self).items() if isinstance(each, list | dict)}
        return replace(self, **{name: each.copy() for name, each in held.items()})

    def go_back_to(self, earlier: "Logbook") -> None:
        """Take on a copy's entries. A list that a caller holds is never cut short under it."""
        vars(self).update(vars(earlier.copy()))

    def warn(self, message: str) -> None:
        """Give a warning, once."""
        if message not in self.warnings:
            self.warnings.append(message)
            warn(message)

    def note(self, round_number: int, what: str) -> None:
        """Record an intervention. One that goes on round after round is listed once."""
        if self.last_done.get(what) not in (round_number - 1, round_number):
            self.interventions.append({"round": round_number, "what": what})
        self.last_done[what] = round_number

    def add_columns(self, more: Tables) -> None:
        """Let the tables have these columns too."""
        before, self.columns = self.columns, merged(self.columns, more)
        if self.columns.get("rounds") is not before.get("rounds"):
            self.history[:] = [in_full(row, self.columns) for row in self.history]

    def add_rows(self, rows: list[Row]) -> None:
        """Add to `rounds`. A row that has every column is shared with the state, and not copied."""
        names = self.columns["rounds"].keys()
        self.history.extend(it if names <= it.keys() else in_full(it, self.columns) for it in rows)

    def add_part(self, part: Part, with_agents: bool) -> None:
        """Hold a round until `run` asks for it. Past a limit, only the latest is held."""
        self.latest_part = part
        if not with_agents:
            part = replace(part, agents={})
        self.rows_so_far += max(part.devices, _LEAST_ROWS)
        if self.rows_so_far > MOST_HELD_ROWS:
            self.parts.clear()
        self.parts.append(part)

    def parts_after(self, round_number: int) -> list[Part]:
        """The parts of all later rounds."""
        self.require_parts_after(round_number)
        wanted = len(self.history) - round_number
        return self.parts[len(self.parts) - wanted :]

    def require_parts_after(self, round_number: int) -> None:
        """Refuse if any later round is no longer held."""
        if len(self.history) - round_number > len(self.parts):
            raise MarketError(
                f"the market no longer holds round {round_number + 1}, because it keeps only "
                f"{MOST_HELD_ROWS:,} rows by itself. Give it to run before its first round, and "
                "make your changes in a step() of your own; or thin the log with [log]"
            )
