"""Several files with the same columns as one table."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from .columns import dates_in
from .grid import require_size
from .sheet import Sheet, compute, is_text


def joined(sheets: Iterable[Sheet], name: str, roles: dict[str, str]) -> Sheet:
    """Each file has its own format and order of columns, and may lack those that are ignored."""
    optional = {key for key, role in roles.items() if role == "ignore"}
    columns: dict[str, list[pa.ChunkedArray]] = {}
    read: list[Sheet] = []
    rows = 0
    for sheet in sheets:
        first = read[0] if read else sheet
        for has, lacks in (first, sheet), (sheet, first):
            if missing := [it for it in has.cells if it not in lacks.cells and it not in optional]:
                raise ValueError(
                    f"{lacks.name} lacks the column {missing[0]}, which {has.name} has; give every "
                    "file the same columns, or add that one to ignore"
                )
        for key in sheet.cells:
            parts = columns.setdefault(key, [])
            if key not in optional:
                dates = key not in roles and dates_in(sheet, key)
                parts.append(_as_iso(dates[0]) if dates else _with_point(sheet, key))
        read.append(sheet)
        rows += len(sheet.lines)
        require_size(rows, len(columns))
    lines = np.concatenate([each.lines for each in read])
    blank = pa.chunked_array([pa.nulls(len(lines), pa.float64())])
    return Sheet(
        name,
        {key: blank if key in optional else _stacked(parts) for key, parts in columns.items()},
        lines,
        ".",
        tuple(warning for each in read for warning in each.warnings),
        [each.name for each in read for _ in each.lines],
    )


def _as_iso(days: np.ndarray) -> pa.ChunkedArray:
    times = pa.array(np.rint(days * 86_400), from_pandas=True).cast(pa.int64())
    return pa.chunked_array([times.cast(pa.timestamp("s")).cast(pa.string()).fill_null("")])


def _with_point(sheet: Sheet, key: str) -> pa.ChunkedArray:
    """A column whose numbers have a decimal point, whatever their file has."""
    sheet.require_unambiguous(key)
    if not is_text(cells := sheet.cells[key]) or sheet.decimal_mark != ",":
        return cells
    plain = compute.replace_substring(compute.replace_substring(cells, ".", ""), ",", ".")
    return compute.if_else(np.isfinite(sheet.values(key)), plain, cells)


def _stacked(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len({each.type for each in parts}) > 1:
        parts = [each.cast(pa.string()).fill_null("") for each in parts]
    return pa.chunked_array([chunk for each in parts for chunk in each.chunks])
