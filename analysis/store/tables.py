"""One table of a run on disk: a folder of Parquet files, each with a stretch of rounds.

A part is named after its first round, and states its last. The newest part is replaced as it
grows, so no file is ever removed under a reader, and no round is ever in two files. Part 0 has no
rows, and gives the columns. In format 1 each part has one round, and states nothing.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .files import DamageError, naming, whole_file
from .seals import checksum

MOST_ROUNDS_PER_PART = 250
_MOST_ROWS_PER_PART = 10_000
"""A part is written again in every round, so it must stay small. One large round may exceed it."""
_BLANK_IN_OLD_ROUNDS = (
    "shirker_share",
    "forged_share",
    "communication_rounds",
    "beliefs",
    "loss",
    "rmse",
    "belief_error",
    "own_belief_error",
)
"""Columns of `rounds` that are unknown in the rounds that lack them, which is not the same as 0."""

Seals = dict[int, tuple[int, int]]
"""By a part's first round: its last round, and the CRC-32 of its file."""


@dataclass(frozen=True)
class _Part:
    first: int
    last: int
    rows: pa.Table


class TableFolder:
    """Reads and writes one table."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.seals: Seals = {}
        """The checksums of the parts that were written or checked here. Checkpoints keep them."""
        self._growing: _Part | None = None
        self._rounds_in_growing = 0

    def files(self) -> dict[int, Path]:
        """The parts that have rounds, by their first."""
        files = sorted(self.path.glob("[0-9]" * 6 + ".parquet"))
        return {int(file.stem): file for file in files if int(file.stem)}

    def schema(self) -> pa.Schema:
        """The table's columns and their types."""
        return self._read(0).rows.schema

    def last_round(self) -> int:
        """Where the newest part ends, or 0."""
        return self._read(max(self.files(), default=0), ["round"]).last

    def read(
        self, rounds: Collection[int], required: Collection[int], columns: Sequence[str]
    ) -> pa.Table:
        """The rows of some rounds. It is an error if no part covers one that is `required`."""
        firsts, wanted = np.array([0, *self.files()]), np.fromiter(rounds, np.int64)
        holding = np.unique(firsts[firsts.searchsorted(wanted, side="right") - 1]).tolist()
        parts = [self._read(first, columns) for first in holding if first]
        covered = {number for part in parts for number in range(part.first, part.last + 1)}
        if lost := set(required) - covered:
            raise DamageError(f"{self.path} has a hole: it lacks round {min(lost)}")
        rows = [_only(part.rows, wanted) for part in parts]
        try:
            return pa.concat_tables([self._read(0, columns).rows, *rows])
        except pa.ArrowInvalid:
            raise DamageError(f"{self.path} has parts with unlike columns") from None

    def check(self, sealed: Seals, sealed_until: int) -> list[int]:
        """Seal the sound parts, and return the first round of each of the others.

        `sealed` is what was known after round `sealed_until`. A part is sound if it still has that
        checksum. One that has grown since, or has no seal, is sound if it can be read.
        """
        self.seals, damaged = {}, []
        for first, file in self.files().items():
            found = checksum(file)
            if first in sealed and sealed[first][1] == found:
                self.seals[first] = sealed[first]
                continue
            with suppress(DamageError):
                last = self._read(first).last
                if first not in sealed or last > sealed_until:
                    self.seals[first] = last, found
                    continue
            damaged.append(first)
        return damaged

    def sound_rows(self) -> list[dict[str, Any]]:
        """The rows of all the parts that passed `check`."""
        return [row for first in self.seals for row in self._read(first).rows.to_pylist()]

    def rows_of(self, round_number: int) -> pa.Table | None:
        """One round's rows, if a part that passed `check` has any."""
        for first, (last, _) in self.seals.items():
            if first <= round_number <= last:
                rows = _only(self._read(first).rows, np.array([round_number]))
                return rows if len(rows) else None
        return None

    def surviving_schema(self) -> pa.Schema | None:
        """The columns, from the newest part that passed `check`, since part 0 may be damaged."""
        return self._read(max(self.seals)).rows.schema if self.seals else None

    def set_columns(self, schema: pa.Schema) -> None:
        """Give every part these columns. Part 0, which readers go by, is last."""
        with naming(self.path):
            self.path.mkdir(exist_ok=True)
        if (before := self.surviving_schema()) and before.names != schema.names:
            self._growing = None
            for first in self.files():  # the newest is last, so it shows that all were done
                part = self._read(first)
                self._write(_Part(first, part.last, widened(self.path.name, part.rows, schema)))
        self._write(_Part(0, 0, schema.empty_table()))

    def append(self, rounds: Mapping[int, pa.Table]) -> None:
        """Add some rounds, each to the newest part or to a new one. A part is written once."""
        growing = self._growing
        first, held = (growing.first, [growing.rows]) if growing else (0, [])
        changed: dict[int, tuple[int, list[pa.Table]]] = {}
        for number, rows in rounds.items():
            is_full = sum(map(len, held)) + len(rows) > _MOST_ROWS_PER_PART
            if not held or is_full or self._rounds_in_growing >= MOST_ROUNDS_PER_PART:
                first, held, self._rounds_in_growing = number, [], 0
            held.append(rows)
            changed[first] = number, held
            self._rounds_in_growing += 1
        for first, (last, held) in changed.items():
            part = _Part(first, last, _joined(held))
            self._write(part)
            self._growing = part if len(part.rows) < _MOST_ROWS_PER_PART else None

    def cut(self, last: int) -> None:
        """Drop the rounds after `last`, newest first. The table must have been checked."""
        self._growing = None
        for first, file in reversed(self.files().items()):
            if first > last:
                file.unlink()
                self.seals.pop(first, None)
            elif self.seals[first][0] > last:
                rows = self._read(first).rows
                self._write(_Part(first, last, rows.filter(rows["round"].to_numpy() <= last)))

    def _file(self, first: int) -> Path:
        return self.path / f"{first:06}.parquet"

    def _read(self, first: int, columns: Sequence[str] | None = None) -> _Part:
        file = self._file(first)
        if not file.exists():
            raise DamageError(f"{file} is missing")
        with pa.OSFile(str(file)) as source:
            try:
                opened = pq.ParquetFile(source, page_checksum_verification=True)
                last = int((opened.metadata.metadata or {}).get(b"last_round", first))
                rows = opened.read(columns).replace_schema_metadata()
                rows = rows if columns is None else rows.select(columns)
                numbers = rows["round"].to_numpy()
                if ((numbers < first) | (numbers > last)).any():
                    raise ValueError("it holds other rounds than its name says")
            except (OSError, ValueError, KeyError, NotImplementedError) as error:
                raise DamageError(f"{file} is damaged ({str(error).strip()})") from None
        return _Part(first, last, rows)

    def _write(self, part: _Part) -> None:
        schema, file = part.rows.schema, self._file(part.first)
        repeating: Any = [each.name for each in schema if not pa.types.is_floating(each.type)]
        with (
            whole_file(file) as target,
            pq.ParquetWriter(
                target,
                schema,
                store_schema=False,
                use_dictionary=repeating,
                write_page_checksum=True,
            ) as writer,
        ):
            writer.write_table(part.rows)
            writer.add_key_value_metadata({"last_round": str(part.last)})
        if part.first:
            self.seals[part.first] = part.last, checksum(file)


def widened(name: str, part: pa.Table, schema: pa.Schema) -> pa.Table:
    """A part with all its table's columns."""
    had = set(part.column_names)

    def column(field: pa.Field) -> pa.Array | pa.ChunkedArray:
        if field.name in had:
            return part[field.name]
        return pa.repeat(pa.scalar(filler(name, field.name), field.type), len(part))

    return pa.table({field.name: column(field) for field in schema})


def filler(table: str, column: str) -> float | None:
    """What a column holds in the rounds before it came. A mechanism's terms are 0 there."""
    return 0.0 if table == "rounds" and column not in _BLANK_IN_OLD_ROUNDS else None


def _only(rows: pa.Table, rounds: np.ndarray) -> pa.Table:
    wanted = np.isin(rows["round"].to_numpy(), rounds)
    return rows if wanted.all() else rows.filter(wanted)


def _joined(tables: list[pa.Table]) -> pa.Table:
    if len(tables) == 1:
        return tables[0]
    return pa.concat_tables(map(_plain, tables)).combine_chunks()


def _plain(rows: pa.Table) -> pa.Table:
    """A table with text in place of dictionaries, which differ from round to round."""
    if not any(map(pa.types.is_dictionary, rows.schema.types)):
        return rows
    kinds = (pa.string() if pa.types.is_dictionary(each) else each for each in rows.schema.types)
    return rows.cast(pa.schema(zip(rows.column_names, kinds, strict=True)))
