"""A group of devices from a table with one row for each."""

import difflib
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ...errors import warn
from ..distributions import OPTIONAL_SPANS, SPANS
from ..families import FAMILIES
from ..messages import describe
from ..own_tests import parse_test
from ..plugins import is_import_path
from ..text import parse_value
from .names import lookalikes
from .reader import Expected, read_sheet
from .sheet import Sheet, is_number, key_for

_NUMBERS = SPANS | OPTIONAL_SPANS
_KEYS = (*_NUMBERS, "payoff", "strategy", "keeps_model", "falls_back", "tests_on")
_TRUE, _FALSE = ("true", "yes", "y", "1"), ("false", "no", "n", "0")
_MOST_COMPARED = 100_000


@dataclass(frozen=True, eq=False)
class DeviceTable:
    """A checked table."""

    path: str
    """Where a run's folder keeps its copy."""
    content: bytes
    rows: int
    columns: dict[str, Any]
    """The columns that are keys of a group."""
    attributes: dict[str, np.ndarray]
    """The other columns."""
    sheet: Sheet
    """The other columns as they are written, for one that names a data set's owners."""


def read_table(path: Path, folder: Path, no_keys: Collection[str] = ()) -> DeviceTable:
    """Read and check a table. Plug-ins that it names are looked for in `folder`.

    The columns in `no_keys` are attributes, whatever they are called.
    """
    sheet = read_sheet(path, Expected((*_KEYS, "name"), _NUMBERS))
    for warning in sheet.warnings:
        warn(warning)
    columns: dict[str, Any] = {}
    attributes: dict[str, np.ndarray] = {}
    for name in sheet.cells:
        if name in no_keys or name not in _KEYS:
            attributes[name] = _attribute(sheet, name)
        elif name in _NUMBERS:
            columns[name] = sheet.numbers(name, _NUMBERS[name])
        else:
            columns[name] = _each_distinct(sheet, name, _reader(name, folder))
    if "name" in attributes:
        _warn_of_twins(sheet.name, attributes["name"].tolist())
    others = replace(sheet, cells={name: sheet.cells[name] for name in attributes})
    content = path.read_bytes()
    return DeviceTable(
        f"inputs/{path.name}", content, len(sheet.lines), columns, attributes, others
    )


def _warn_of_twins(file: str, names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        warn(f"{file}: several rows are called {repeated[0]!r}, and each is a device of its own")
    elif pair := lookalikes(names[:_MOST_COMPARED]):
        warn(f"{file}: the names {pair[0]!r} and {pair[1]!r} are taken as two devices")


def _reader(key: str, folder: Path) -> Callable[[str], Any]:
    def read(cell: str) -> Any:
        if key == "tests_on":
            return parse_test(cell.lower())
        if key not in FAMILIES:
            if cell.lower() not in _TRUE + _FALSE:
                raise ValueError("write true or false")
            return cell.lower() in _TRUE
        exact = cell.startswith("{") or is_import_path(cell)
        return FAMILIES[key].parse(parse_value(cell) if exact else key_for(cell), folder)

    return read


def _each_distinct(sheet: Sheet, column: str, read: Callable[[str], Any]) -> tuple[Any, ...]:
    cells, values = sheet.text(column), {}
    for cell in dict.fromkeys(cells):
        try:
            values[cell] = read(cell)
        except ValueError as error:
            why = describe(error) if isinstance(error, ValidationError) else error
            sheet.refuse(cells.index(cell), column, f"is not understood: {why}")
    return tuple(values[cell] for cell in cells)


def _attribute(sheet: Sheet, name: str) -> np.ndarray:
    """Numbers, with NaN for empty cells, if that is all that the column holds. Else text."""
    absent = [key for key in _KEYS if key not in sheet.cells]
    if name == "principal":
        warn(f"{sheet.name}: the column {name!r} is kept as an attribute; the group has that key")
    close = difflib.get_close_matches(name, absent, n=1, cutoff=0.75)
    if close := close or [key for key in absent if name.startswith(f"{key}_")]:
        warn(
            f"{sheet.name}: the column {name!r} is kept as an attribute for plug-ins; did you "
            f"mean {close[0]!r}?"
        )
    if name != "name" and (sheet.is_among(name, [""]) | ~np.isnan(sheet.values(name))).all():
        return sheet.numbers(name, None)
    cells = sheet.text(name)
    if name != "name" and all(map(is_number, filter(None, cells))):
        warn(
            f"{sheet.name}: the column {name!r} is kept as text, since its decimal mark is not "
            f"the table's, which is {sheet.decimal_mark or '.'!r}"
        )
    return np.array(cells)
