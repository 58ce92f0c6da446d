"""A group of devices from a table with one row for each."""

import difflib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ..errors import MarketWarning
from .components import FAMILIES
from .distributions import SPANS
from .messages import describe
from .plugins import is_import_path
from .table_reader import Sheet, key_for, read_sheet
from .text import parse_value

_KEYS = (*SPANS, "payoff", "strategy", "keeps_model")
_TRUTH = dict.fromkeys(["true", "yes", "y", "1"], True) | dict.fromkeys(
    ["false", "no", "n", "0"], False
)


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
    """The others."""


def read_table(path: Path, folder: Path) -> DeviceTable:
    """Read and check a table. Plug-ins that it names are looked for in `folder`."""
    sheet = read_sheet(path, (*_KEYS, "name"), SPANS)
    columns: dict[str, Any] = {}
    attributes: dict[str, np.ndarray] = {}
    for name in sheet.cells:
        if name in SPANS:
            columns[name] = sheet.numbers(name, SPANS[name])
        elif name in _KEYS:
            columns[name] = _each_distinct(sheet, name, _reader(name, folder))
        else:
            attributes[name] = _attribute(sheet, name)
    return DeviceTable(f"inputs/{path.name}", sheet.content, len(sheet.lines), columns, attributes)


def _reader(key: str, folder: Path) -> Callable[[str], Any]:
    def read(cell: str) -> Any:
        if key not in FAMILIES:
            if cell.lower() not in _TRUTH:
                raise ValueError("write true or false")
            return _TRUTH[cell.lower()]
        exact = cell.startswith("{") or is_import_path(cell)
        return FAMILIES[key].parse(parse_value(cell) if exact else key_for(cell), folder)

    return read


def _each_distinct(sheet: Sheet, column: str, read: Callable[[str], Any]) -> tuple[Any, ...]:
    cells, values = sheet.cells[column], {}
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
    close = difflib.get_close_matches(name, absent, n=1, cutoff=0.75)
    if close := close or [key for key in absent if name.startswith(f"{key}_")]:
        warnings.warn(
            f"{sheet.name}: the column {name!r} is kept as an attribute for plug-ins; did you "
            f"mean {close[0]!r}?",
            MarketWarning,
            stacklevel=2,
        )
    cells = sheet.cells[name]
    if name != "name" and not any(cell and np.isnan(sheet.number(cell)) for cell in cells):
        return sheet.numbers(name, None)
    return np.array(cells)
