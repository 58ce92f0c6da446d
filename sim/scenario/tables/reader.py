"""Reading CSV, Parquet, a workbook or a DataFrame. A file's first bytes tell which it is."""

import csv
import itertools
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ....agents.base import unknown
from ...limits import MOST_TABLE_BYTES
from .delimited import SEPARATORS, Delimited
from .grid import TITLE_ROWS, Header, columns_under, find_header, require_size, tidied
from .oddities import refuse_errors, refuse_totals
from .sheet import Sheet, compute, decimal_mark, key_for, visible

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Expected:
    """What the caller knows of a table."""

    columns: Collection[str]
    """Keys that its header may have."""
    numeric: Collection[str] = ()
    """The columns that tell the decimal mark. If it has none of them, all but `columns` do."""
    sheet: str | None = None
    """Which of a workbook's."""
    ignored: Collection[str] = ()
    """The columns that will not be used, and so may hold anything."""


def read_sheet(source: Any, expected: Expected) -> Sheet:
    """`source` is a path or a DataFrame."""
    if isinstance(source, Path) and not source.is_file():
        raise ValueError(f"there is no file {source}")
    name = source.name if isinstance(source, Path) else "the DataFrame"
    try:
        sheet = _file(source, expected) if isinstance(source, Path) else _frame(source, expected)
    except (ValueError, OSError, csv.Error, pa.ArrowException) as error:
        raise ValueError(f"{name}: {error}") from None
    sheet = replace(sheet, name=name, warnings=tuple(f"{name}: {each}" for each in sheet.warnings))
    refuse_totals(sheet, expected.columns, expected.ignored)
    refuse_errors(sheet, expected.ignored)
    return sheet


def whole_frame(frame: Any) -> Sheet:
    """A DataFrame with every one of its rows, even an empty one."""
    names, columns = _arrow_columns(frame)
    cells = dict(
        zip(map(key_for, names), map(visible, map(_numbers_or_text, columns)), strict=True)
    )
    mark = decimal_mark(cells.values()) or "."
    return Sheet("the DataFrame", cells, np.arange(len(frame)) + 1, mark)


def _file(path: Path, expected: Expected) -> Sheet:
    _require_bytes(path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(4)
    if start in _WORKBOOKS:
        return _workbook(path, expected)
    if expected.sheet is not None:
        raise ValueError("is not a workbook, so it has no sheet to choose")
    return _parquet(path, expected) if start == b"PAR1" else _text(path, expected)


def _text(path: Path, expected: Expected) -> Sheet:
    file = Delimited(path, expected.ignored)
    headers = {each: _header_with(file.rows(each), expected) for each in SEPARATORS}
    separator, header = _likeliest(headers, expected)
    cells, lines = file.columns(separator, header)
    mark = _decimal_mark(cells, expected) or ("." if separator == "," else "")
    return Sheet("", cells, lines, mark, _doubts(header, cells))


def _header_with(rows: Iterator[list[str]], expected: Expected) -> Header | None:
    early: list[list[str]] = []
    with suppress(csv.Error):  # with the wrong separator, a wide row is one cell that is too long
        early.extend(itertools.islice(rows, TITLE_ROWS))
    return find_header(early, expected.columns)


def _workbook(path: Path, expected: Expected) -> Sheet:
    from python_calamine import CalamineError, SheetTypeEnum, SheetVisibleEnum

    from .workbooks import Tab, open_workbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _require_bytes(sum(each.file_size for each in archive.infolist()))
        book = open_workbook(path)
        tabs = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        if expected.sheet is None:
            names = [each.name for each in tabs if each.visible == SheetVisibleEnum.Visible]
        elif not (names := [t.name for t in tabs if key_for(t.name) == key_for(expected.sheet)]):
            raise ValueError(unknown("sheet", expected.sheet, [each.name for each in tabs]))
        sheets = {name: Tab(path, book, name) for name in names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"cannot be read as a workbook ({error}); save it again") from None

    headers = {name: _header_with(tab.rows(), expected) for name, tab in sheets.items()}
    # Where a sheet's header starts says nothing of which sheet is meant.
    fits = {name: header and header._replace(earliness=0) for name, header in headers.items()}
    name, fit = _likeliest(fits, expected)
    header = headers[name]
    assert header
    rows = sheets[name].rows_with_header_at(-header.earliness)
    cells, lines = columns_under(rows, header, expected.ignored)
    warnings = _doubts(header, cells)
    if rivals := [other for other in fits if other != name and fits[other] == fit]:
        warnings += (f"only the sheet {name!r} is read, and not {', '.join(map(repr, rivals))}",)
    return Sheet("", cells, lines, ".", warnings)


def _parquet(path: Path, expected: Expected) -> Sheet:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level")]
        require_size(file.metadata.num_rows, len(names))
        table = file.read(names)
    return _typed(table.column_names, table.columns, expected)


def _frame(frame: Any, expected: Expected) -> Sheet:
    require_size(*frame.shape)
    return _typed(*_arrow_columns(frame), expected)


def _arrow_columns(frame: Any) -> tuple[list[str], list[Any]]:
    """An index with a name counts as a column, as it does in Parquet."""
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    columns = []
    for _, series in frame.items():
        if series.dtype == object:  # it may mix numbers and text
            series = series.astype(str).where(series.notna(), "")
        column = pa.array(series, from_pandas=True)
        columns.append(
            column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
        )
    return list(map(str, frame.columns)), columns


def _typed(names: list[str], columns: list[Any], expected: Expected) -> Sheet:
    if not columns:
        raise ValueError("has no columns")
    cells, lines = tidied(names, list(map(_numbers_or_text, columns)), 1, expected.ignored)
    return Sheet("", cells, lines, _decimal_mark(cells, expected) or ".")


def _numbers_or_text(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64()):
        return column
    if column.type not in (pa.string(), pa.large_string()):
        text = [None if cell is None else str(cell) for cell in column.to_pylist()]
        column = pa.chunked_array([text], pa.string())
    return compute.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))


def _likeliest(headers: dict[str, Header | None], expected: Expected) -> tuple[str, Header]:
    """The separator or the sheet with the best header. The first wins a tie."""
    found = [(key, header) for key, header in headers.items() if header]
    if not found:
        example = next(iter(expected.columns))
        raise ValueError(f"has no header row that names its columns, such as {example}")
    return max(found, key=lambda each: each[1])


def _doubts(header: Header, cells: dict[str, Any]) -> tuple[str, ...]:
    if header.known or "owner" in cells:
        return ()
    names = ", ".join(itertools.islice(cells, 3))
    return (f"no column has a known name, so row {1 - header.earliness} is the header: {names}",)


def _decimal_mark(cells: dict[str, Any], expected: Expected) -> str:
    telling = cells.keys() & set(expected.numeric) or cells.keys() - set(expected.columns)
    return decimal_mark(column for key, column in cells.items() if key in telling)


def _require_bytes(size: int) -> None:
    if size > MOST_TABLE_BYTES:
        raise ValueError(f"is over the limit of {MOST_TABLE_BYTES >> 30} GB")
