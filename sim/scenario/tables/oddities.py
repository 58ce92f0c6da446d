"""What a spreadsheet leaves in a table that is no data: rows of sums, and cells with errors."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from .sheet import Sheet, compute, is_text, may_have_letters

NO_STORED_VALUE = "#FORMULA"
"""Stands in for a formula whose workbook has never been calculated."""
_ERRORS = ["#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"]
_TOTAL = r"(grand |sub-? ?)?totals?|gesamt(ergebnis)?|totale|totaal|итого|合计|合計"
_SUMMARY = rf"{_TOTAL}|sum|summe|mean|average|avg|median"
_IN_A_SUBTOTAL = r"(?i)total|\b(sum|summe|mean|average)\b|ergebnis"
_MANY = 10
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


def refuse_totals(sheet: Sheet, expected: Collection[str], ignored: Collection[str]) -> None:
    """Refuse a row that sums up others. It is known by a word, or by its numbers."""
    used = replace(sheet, cells={k: it for k, it in sheet.cells.items() if k not in ignored})
    for row, word in chain(_by_a_word(sheet, ignored), _by_numbers(sheet, used, expected)):
        raise ValueError(
            f"{sheet.name}: row {sheet.lines[row]}{f' ({word})' if word else ''} sums up the "
            "others; delete it, or if it is data, move it among them"
        )


def _ends(sheet: Sheet) -> list[int]:
    return list(dict.fromkeys([*range(len(sheet.lines))[: -_ROWS_AT_THE_END - 1 : -1], 0]))


def _by_a_word(sheet: Sheet, ignored: Collection[str]) -> Iterator[tuple[int, str]]:
    """A word that other rows have too is a category."""
    for key, cells in sheet.cells.items():
        pattern = rf"(?i)^({_TOTAL if key in ignored else _SUMMARY})( ?\(.*\))? ?:?$"
        for row in _ends(sheet) if is_text(cells) else ():
            is_summary = compute.match_substring_regex(word := cells[row], pattern).as_py()
            if is_summary and compute.sum(compute.equal(cells, word)).as_py() == 1:
                yield row, word.as_py()


def _by_numbers(sheet: Sheet, used: Sheet, expected: Collection[str]) -> Iterator[tuple[int, str]]:
    """The first row with a word of a subtotal, and the rows at either end, are added up."""
    for cells in filter(may_have_letters, sheet.cells.values()):
        rows = np.flatnonzero(compute.match_substring_regex(cells, _IN_A_SUBTOTAL).to_numpy())
        for row in rows[:1].tolist():
            below = range(row + 1, rows[1] if len(rows) > 1 else len(cells))
            if _is_a_sum(used, row, range(row)) or _is_a_sum(used, row, below):
                yield row, cells[row].as_py()
    names = [sheet.is_among(key, [""]) for key in used.cells if key in (*expected, "owner")]
    for row in _ends(sheet):
        others = range(row) if row else range(1, len(sheet.lines))
        lacks_one = any(it[row] and not it[others.start : others.stop].any() for it in names)
        if (lacks_one or len(others) > 2) and _is_a_sum(used, row, others, lacks_one):
            yield row, ""


def _is_a_sum(sheet: Sheet, row: int, others: range, is_suspect: bool = False) -> bool:
    """One number that adds up many is enough. Of few, most must, unless the row `is_suspect`."""
    counts = []
    for key in sheet.cells:
        if not np.isnan(total := _values(sheet, key, range(row, row + 1))[0]):
            parts = np.nan_to_num(_values(sheet, key, others[:_ROWS_TRIED_FIRST]))
            if len(others) > len(parts) and abs(total) > np.abs(parts).max():
                parts = np.nan_to_num(_values(sheet, key, others))
            is_sum = len(parts) == len(others) and abs(parts.sum() - total) < 1e-6 * abs(total)
            is_telling = abs(total) > np.abs(parts).max(initial=0) or (parts % 1).any()
            counts.append(np.count_nonzero(parts) if is_sum and is_telling else 0)
    sums = sum(each > 1 for each in counts)
    is_most = sums > max(len(counts) / 2, 1)
    return is_most or (is_suspect and sums > 0) or max(counts, default=0) >= _MANY


def _values(sheet: Sheet, key: str, rows: range) -> np.ndarray:
    return replace(sheet, cells={key: sheet.cells[key][rows.start : rows.stop]}).values(key)
