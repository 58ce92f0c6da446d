"""Tables as people save them: any separator, either decimal mark, a title, blank rows."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from ...agents.base import Floats
from ..limits import MOST_DEVICES, MOST_TABLE_BYTES
from .distributions import Span
from .text import decode

_SEPARATORS = (";", ",", "\t", "|")
_TITLE_ROWS = 50
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other} '’\xa0\u202f]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_SPELLING = {
    mark: str.maketrans(mark, ".", f"{other} '’\xa0\u202f") for mark, other in (".,", ",.")
}
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


@dataclass(frozen=True)
class Sheet:
    """Text cells by column, under headers in lower case with underscores."""

    name: str
    content: bytes
    cells: dict[str, tuple[str, ...]]
    lines: list[int]
    """Each row's number, as a spreadsheet shows it."""
    decimal_mark: str
    """A point or a comma, or "" where nothing in the file tells."""

    def refuse(self, row: int, column: str, problem: str) -> NoReturn:
        """Raise an error that points at a cell."""
        cell = self.cells[column][row]
        raise ValueError(
            f"{self.name}, row {self.lines[row]}, column {column}: "
            f"{repr(cell[:40]) if cell else 'an empty cell'} {problem}"
        )

    def number(self, cell: str) -> float:
        """A cell's value, or NaN."""
        mark = self.decimal_mark or "."
        try:
            return (
                float(cell.translate(_SPELLING[mark])) if _NUMBER[mark].fullmatch(cell) else np.nan
            )
        except ValueError:
            return np.nan

    def numbers(self, column: str, span: Span | None) -> Floats:
        """A column's values. With a `span`, each must lie in it. Otherwise the rest are NaN."""
        cells = self.cells[column]
        for row, cell in enumerate(cells):
            if not self.decimal_mark and _EITHER_WAY.fullmatch(cell):
                plain = re.sub("[.,]", "", cell)
                self.refuse(row, column, f"is ambiguous; write {plain} or {cell}0")
        values = np.array([self.number(cell) for cell in cells])
        if span and (bad := span.outside(values)).any():
            row = int(bad.argmax())
            other, mark = (".", "comma") if self.decimal_mark == "," else (",", "point")
            hint = f"; this file has a decimal {mark}" if other in cells[row] else ""
            self.refuse(row, column, f"is not {span}{hint}")
        return values


def key_for(text: str) -> str:
    """A header or a name without its case and spacing."""
    return re.sub(r"[\s_-]+", "_", text.strip().lower())


def read_sheet(path: Path, known: Collection[str], numeric: Collection[str]) -> Sheet:
    """Read CSV or Parquet. The header is the early row that names the most `known` columns."""
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    if path.stat().st_size > MOST_TABLE_BYTES:
        raise ValueError(f"{path.name} is over the limit of {MOST_TABLE_BYTES >> 20} MB")
    content = path.read_bytes()
    try:
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise ValueError("is a workbook; save its sheet as CSV")
        separator, rows = _parquet(content) if content[:4] == b"PAR1" else _text(content, known)
        cells, lines = _columns(rows)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path.name}: {error}") from None
    written = (cell for column in cells if column in numeric for cell in cells[column])
    return Sheet(path.name, content, cells, lines, _decimal_mark(written, separator))


Rows = Iterator[tuple[int, list[str]]]


def _parquet(content: bytes) -> tuple[str, Rows]:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(io.BytesIO(content))
    if file.metadata.num_rows > MOST_DEVICES:
        raise ValueError(f"has over {MOST_DEVICES:,} rows")
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level")]
    columns = (column.to_pylist() for column in file.read(names).columns)
    rows = (
        ["" if cell is None else str(cell) for cell in row] for row in zip(*columns, strict=True)
    )
    return ",", enumerate(itertools.chain([names], rows))


def _text(content: bytes, known: Collection[str]) -> tuple[str, Rows]:
    if max(content.count(b"\n"), content.count(b"\r")) > MOST_DEVICES + _TITLE_ROWS:
        raise ValueError(f"has over {MOST_DEVICES:,} rows")
    text = decode(content)

    def rows(separator: str, part: str) -> Rows:
        lines = io.StringIO(part, newline="")
        return enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1)

    headers = [
        (len({key_for(cell) for cell in row} & set(known)), -number, separator)
        for separator in _SEPARATORS
        for number, row in itertools.islice(rows(separator, text[:100_000]), _TITLE_ROWS)
    ]
    found, number, separator = max(headers, key=lambda each: each[:2], default=(0, 0, ""))
    if not found:
        raise ValueError(f"has no header row that names a column such as {next(iter(known))}")
    return separator, itertools.islice(rows(separator, text), -number - 1, None)


def _columns(rows: Rows) -> tuple[dict[str, tuple[str, ...]], list[int]]:
    header = [key_for(cell) for cell in next(rows)[1]]
    for name in filter(None, header):
        if header.count(name) > 1:
            raise ValueError(f"has two columns called {name}")
    # An unnamed first column is the index that pandas and R write.
    named = [place for place, name in enumerate(header) if name]
    kept, lines, columns = {0, *named}, [], [[] for _ in named]
    for number, row in rows:
        row = [cell.strip() for cell in row]
        if not any(row):
            continue
        if any(cell and place not in kept for place, cell in enumerate(row)):
            raise ValueError(
                f"row {number} has a value under no header; is a comma both the separator and "
                "the decimal mark?"
            )
        row += [""] * (len(header) - len(row))
        lines.append(number)
        for column, place in zip(columns, named, strict=True):
            column.append(row[place])
    if not lines:
        raise ValueError("has no rows under its header")
    if columns[0][-1].lower().rstrip(":") in _SUMMARIES:
        raise ValueError(f"row {lines[-1]} ({columns[0][-1]}) sums up the others; delete it")
    return {header[place]: tuple(each) for place, each in zip(named, columns, strict=True)}, lines


def _decimal_mark(cells: Iterator[str], separator: str) -> str:
    """The mark in the first number that can be read only one way."""
    for cell in cells:
        if ("." in cell or "," in cell) and not _EITHER_WAY.fullmatch(cell):
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
    return "." if separator == "," else ""
