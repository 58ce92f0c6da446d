"""What a spreadsheet leaves in a table that is no data: rows of sums, and cells with errors."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from .sheet import Sheet, compute, is_text

NO_STORED_VALUE = "#FORMULA"
"""Stands in for a formula whose workbook has never been calculated."""
_ERRORS = ["#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"]
_SUMMARY = (
    r"(?i)^((grand |sub-? ?)?totals?|sum|mean|average|gesamt|summe|totale|totaal|итого|合计|合計)"
    r"( ?\(.*\))? ?:?$"
)
_ROWS_AT_THE_END = 3
"""A source or a note may follow a total."""
_ROWS_TRIED_FIRST = 1000


def refuse_errors(sheet: Sheet, ignored: Collection[str]) -> None:
    """Refuse a cell whose formula gave no value."""
    faults = pa.array([*_ERRORS, NO_STORED_VALUE])
    for key, cells in sheet.cells.items():
        if is_text(cells) and key not in ignored:
            row = compute.index(compute.is_in(cells, faults), True).as_py()
            if row >= 0 and cells[row].as_py() == NO_STORED_VALUE:
                raise ValueError(
                    f"{sheet.name}, row {sheet.lines[row]}, column {key}: is a formula with no "
                    "stored value; open the workbook in a spreadsheet program, and save it"
                )
            if row >= 0:
                sheet.refuse(row, key, "is a spreadsheet's error; mend its formula, or empty it")


def refuse_totals(sheet: Sheet) -> None:
    """Refuse a row that sums up others, by a word in any column or by its numbers."""
    for row, word in _totals(sheet):
        raise ValueError(
            f"{sheet.name}: row {sheet.lines[row]}{f' ({word})' if word else ''} sums up the "
            "others; delete it, or if it is data, move it among them"
        )


def _totals(sheet: Sheet) -> Iterator[tuple[int, str]]:
    count = len(sheet.lines)
    ends = dict.fromkeys([*range(count)[: -_ROWS_AT_THE_END - 1 : -1], 0])
    for cells in filter(is_text, sheet.cells.values()):
        for row in ends:  # a word that other rows have too is a category
            is_summary = compute.match_substring_regex(word := cells[row], _SUMMARY).as_py()
            if is_summary and compute.sum(compute.equal(cells, word)).as_py() == 1:
                yield row, word.as_py()
        row = compute.index(compute.match_substring_regex(cells, r"(?i)total"), True).as_py()
        if row > 0 and any(_sums(sheet, row, range(row))):  # the first of some subtotals
            yield row, cells[row].as_py()
    for row in ends:
        others = range(row) if row else range(1, count)
        sums = _sums(sheet, row, others)
        if any(sums) and (_lacks_a_name(sheet, row, others) or _is_all_sums(sheet, sums, others)):
            yield row, ""


def _sums(sheet: Sheet, row: int, others: range) -> list[bool]:
    """For each number in the row, whether it is the sum of two or more in the other rows."""
    found = []
    for key in sheet.cells:
        if not np.isnan(total := _values(sheet, key, range(row, row + 1))[0]):
            may_be = np.nansum(_values(sheet, key, others[:_ROWS_TRIED_FIRST])) <= total * 1.001
            parts = _values(sheet, key, others) if may_be else np.zeros(0)
            is_close = abs(np.nansum(parts) - total) <= 1e-6 * total
            found.append(bool(is_close and (parts > 0).sum() > 1 and not (parts < 0).any()))
    return found


def _lacks_a_name(sheet: Sheet, row: int, others: range) -> bool:
    blanks = (sheet.is_among(key, [""]) for key in sheet.cells)
    return any(each[row] and not each[others.start : others.stop].any() for each in blanks)


def _is_all_sums(sheet: Sheet, sums: list[bool], others: range) -> bool:
    """In a table with nothing but numbers. 1, 2, 3 may be data."""
    return len(sums) == len(sheet.cells) and all(sums) and len(others) > 2


def _values(sheet: Sheet, key: str, rows: range) -> np.ndarray:
    return replace(sheet, cells={key: sheet.cells[key][rows.start : rows.stop]}).values(key)
