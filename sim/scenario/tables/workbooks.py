"""A workbook's sheets as rows of text, with each merged value in all of its cells."""

import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, CellError

from .oddities import NO_STORED_VALUE
from .sheet import is_number

_FORMULA_WITHOUT_VALUE = re.compile(rb"(</f>|<f[^<>]*/>)\s*(<v\s*/>|<v></v>)?\s*</c>")
_ODS = re.compile(rb"opendocument")
_MERGED_ROWS_IN_ODS = re.compile(rb'number-rows-spanned="(?!1")')


def open_workbook(path: Path) -> CalamineWorkbook:
    """Whatever the file's name."""
    with path.open("rb") as file:
        return CalamineWorkbook.from_filelike(file)


class Tab:
    """One sheet. Rows and columns count from 0."""

    def __init__(self, path: Path, book: CalamineWorkbook, name: str) -> None:
        self._path, self._name = path, name
        self._is_ods = self._holds(_ODS, "mimetype")
        self._sheet = book.get_sheet_by_name(name, load_merged_cells=not self._is_ods)

    def rows(self) -> Iterator[list[str]]:
        """The rows as they are stored: a merged value stands in its first cell alone."""
        return ([_text(cell) for cell in row] for row in self._cells())

    def rows_with_header_at(self, place: int) -> Iterator[list[str]]:
        """The rows with merged cells filled. A header of several rows is joined into one."""
        merges = [each for each in self._merges if each[0][0] <= place <= each[1][0]]
        spanned = {at for (_, a), (_, b) in merges if a < b for at in range(a, b + 1)}
        own, below = [*islice(self.rows(), place, place + 2), []][:2]
        is_divided = any(below) and not any(
            cell and (is_number(cell) or (own[at] and at not in spanned))
            for at, cell in enumerate(below)
        )
        last = max([place + bool(spanned and is_divided), *(end for _, (end, _) in merges)])
        rows = self._filled()
        top = list(islice(rows, last + 1))
        first = min([place, *(row for (row, _), _ in merges)])
        first -= any(end == first - 1 and left < right for (_, left), (end, right) in self._merges)
        columns = zip_longest(*top[first:], fillvalue="")
        stacks = [list(dict.fromkeys(filter(None, each))) for each in columns]
        # One column may be merged from several, to make it wider.
        later = (at for at in range(1, len(stacks)) if {at - 1, at} <= spanned)
        copies = [at for at in later if stacks[at] == stacks[at - 1]]
        stacks = [[] if at in copies else each for at, each in enumerate(stacks)]
        uses = Counter(each[-1] for each in stacks if each)
        names = [" ".join(it if it and uses[it[-1]] > 1 else it[-1:]) for it in stacks]
        yield from (names if at == place else [] for at in range(len(top)))
        for row in rows:
            for at in (each for each in reversed(copies) if row[each] == row[each - 1]):
                row[at] = ""
            yield row

    def _filled(self) -> Iterator[list[str]]:
        """A cell that is merged across the whole table is a heading or a note, and no value."""
        starting, running, formulas = defaultdict(list), [], self._formulas()
        for (top, left), (bottom, right) in self._merges:
            if right - left + 1 < self._sheet.width:
                starting[top].append((bottom, left, right))
        for at, cells in enumerate(self._cells()):
            row = [_text(cell) for cell in cells]
            for column in formulas.get(at, ()):
                if column >= len(row) or cells[column] is None:
                    row += [""] * (column + 1 - len(row))
                    row[column] = NO_STORED_VALUE
            running += [
                (*each, row[each[1]]) for each in starting.pop(at, ()) if each[1] < len(row)
            ]
            running = [each for each in running if each[0] >= at]
            for _, left, right, value in running:
                row[left : right + 1] = [value] * len(row[left : right + 1])
            yield row

    def _cells(self) -> Iterator[list[Any]]:
        """The library leaves out the empty columns at the left, but not the rows at the top."""
        if self._sheet.start:
            yield from self._sheet.iter_rows(preserve_errors=True, empty_as_none=True)

    @cached_property
    def _merges(self) -> list[tuple[tuple[int, int], tuple[int, int]]]:
        if self._is_ods and self._holds(_MERGED_ROWS_IN_ODS, "content.xml"):
            raise ValueError("has merged rows, which are not read from .ods; save it as .xlsx")
        merges, left = [] if self._is_ods else self._sheet.merged_cell_ranges, self._left
        return [((top, a - left), (end, b - left)) for (top, a), (end, b) in merges if a >= left]

    @property
    def _left(self) -> int:
        return (self._sheet.start or (0, 0))[1]

    def _formulas(self) -> dict[int, list[int]]:
        """The columns of each row's, if some have no value. Only openpyxl tells, and it is slow."""
        if not self._holds(_FORMULA_WITHOUT_VALUE, "xl/worksheets/"):
            return {}
        from openpyxl import load_workbook

        found = defaultdict(list)
        with self._path.open("rb") as file:
            for row in load_workbook(file, read_only=True)[self._name].iter_rows():
                for cell in (each for each in row if each.data_type == "f"):
                    found[cell.row - 1].append(max(cell.column - 1 - self._left, 0))  # pyright: ignore[reportOptionalOperand]
        return found

    def _holds(self, pattern: re.Pattern[bytes], within: str) -> bool:
        if not zipfile.is_zipfile(self._path):
            return False
        with zipfile.ZipFile(self._path) as archive:
            parts = (name for name in archive.namelist() if name.startswith(within))
            return any(pattern.search(archive.read(name)) for name in parts)


def _text(cell: Any) -> str:
    """A workbook holds 7 as 7.0."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.value if isinstance(cell, CellError) else "" if cell is None else str(cell)
