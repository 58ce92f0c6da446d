"""A table in memory, and the numbers in its cells."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ....agents.base import Booleans, Floats, Integers
from ..distributions import Span

compute: Any = pyarrow.compute
"""Arrow's compute module, whose functions are made on import and hidden from type checkers."""

_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_THOUSANDS = {".": "[, '’\xa0\u202f]", ",": "[. '’\xa0\u202f]"}
"""What may stand between thousands, for each decimal mark."""
_NUMBER = {
    mark: rf"[+-]?((\d+|[1-9]\d{{0,2}}({between}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][+-]?\d+)?"
    for mark, between in _THOUSANDS.items()
}
_PERCENT = "[ \xa0\u202f]?%"
_UNSEEN = "\x00-\x08\x0e-\x1f\x7f\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff"
_JOINERS = "\u200c\u200d"
_INVISIBLE = f"[{_UNSEEN}]|(^|[ -~])[{_JOINERS}]+|[{_JOINERS}]+$"
"""Within Persian or an emoji, a joiner shows. The group is what stands before one that does not."""


@dataclass(frozen=True)
class Sheet:
    """Columns under headers in lower case with underscores."""

    name: str
    cells: dict[str, Any]
    """Arrow arrays of text, or of numbers where the file has types."""
    lines: Integers
    """Each row's number, as a spreadsheet shows it."""
    decimal_mark: str
    """A point or a comma, or "" where nothing in the file tells."""
    warnings: tuple[str, ...] = ()
    files: Sequence[str] = ()
    """Where several files were joined, the name of each row's."""

    def text(self, column: str) -> list[str]:
        """A column's cells."""
        return _as_text(self.cells[column])

    def distinct(self, column: str) -> tuple[list[str], Integers]:
        """A column's different cells, as they first appear, and each row's place among them."""
        encoded = self.cells[column].combine_chunks().dictionary_encode(null_encoding="encode")
        return _as_text(encoded.dictionary), encoded.indices.to_numpy()

    def is_among(self, column: str, words: Iterable[str]) -> Booleans:
        """Which cells are one of these words, in any letter case. "" stands for an empty one."""
        cells, words = self.cells[column], list(words)
        if not is_text(cells):
            return cells.is_null(nan_is_null=True).to_numpy() & ("" in words)
        return compute.is_in(compute.ascii_lower(cells), pa.array(words)).to_numpy()

    def refuse(self, row: int, column: str, problem: str) -> NoReturn:
        """Raise an error that points at a cell."""
        raise ValueError(f"{self.point_at(row, column)} {problem}")

    def point_at(self, row: int, column: str) -> str:
        """Where a cell is, and what it holds."""
        cell = self._cell(row, column)
        shown = repr(cell[:40]) if cell else "an empty cell"
        name = self.files[row] if len(self.files) else self.name
        return f"{name}, row {self.lines[row]}, column {column}: {shown}"

    def values(self, column: str) -> Floats:
        """A column's numbers, with NaN for all other cells. 94% is 0.94, as a workbook holds it."""
        cells, mark = self.cells[column], self.decimal_mark or "."
        if not is_text(cells):
            return cells.cast(pa.float64(), safe=False).to_numpy()
        plain = cells
        if compute.any(compute.match_substring_regex(cells, _THOUSANDS[mark])).as_py():
            plain = compute.replace_substring_regex(cells, _THOUSANDS[mark], "")
        is_plain = plain is cells
        plain = compute.replace_substring(plain, ",", ".") if mark == "," else plain
        with suppress(pa.ArrowInvalid):  # a column of bare numbers needs no slow look at each
            if is_plain and np.isfinite(values := plain.cast(pa.float64()).to_numpy()).all():
                return values
        numbers = compute.if_else(_matching(cells, _written(mark)), plain, None)
        return compute.replace_substring(numbers, "%", "e-2").cast(pa.float64()).to_numpy()

    def only(self, is_kept: Booleans) -> "Sheet":
        """A sheet with some of the rows. This one is left empty."""
        cells, files = kept_rows(self.cells, is_kept), tuple(compress(self.files, is_kept))
        return replace(self, cells=cells, lines=self.lines[is_kept], files=files)

    def keep_as_numbers(self, column: str, values: Floats) -> None:
        """Let a column's values replace its text, which is larger and slow to read again."""
        self.cells[column] = pa.chunked_array([values])
        pa.default_memory_pool().release_unused()

    def require_unambiguous(self, column: str) -> None:
        """Refuse 1.500 if nothing tells what the point means, and a bare 94 beside 95%."""
        if not is_text(cells := self.cells[column]):
            return
        if not self.decimal_mark and (row := _first(_matching(cells, _EITHER_WAY))) >= 0:
            cell = cells[row].as_py()
            self.refuse(row, column, f"is ambiguous; write {re.sub('[.,]', '', cell)} or {cell}0")
        if (is_percent := compute.ends_with(cells, "%").to_numpy()).any():
            values = self.values(column)
            is_doubtful = ~is_percent & (np.abs(values) > 1)
            if is_doubtful.any() and np.isfinite(values[is_percent]).any():
                advice = "others in the column have one, so give it one too"
                self.refuse(int(is_doubtful.argmax()), column, f"has no % sign; {advice}")

    def numbers(self, column: str, span: Span | None) -> Floats:
        """A column's values. With a `span`, each must lie in it. Otherwise the rest are NaN."""
        self.require_unambiguous(column)
        values = self.values(column).copy()
        if span and (bad := span.outside(values)).any():
            self.refuse_number(int(bad.argmax()), column, f"is not {span}")
        return values

    def refuse_number(self, row: int, column: str, problem: str) -> NoReturn:
        """`refuse`, with a hint if the cell has the wrong decimal mark."""
        other, mark = (".", "comma") if self.decimal_mark == "," else (",", "point")
        is_mixed_up = other in self._cell(row, column)
        hint = f"; this file has a decimal {mark}" if is_mixed_up else ""
        self.refuse(row, column, problem + hint)

    def _cell(self, row: int, column: str) -> str:
        return _as_text(self.cells[column].slice(row, 1))[0]


def kept_rows(cells: dict[str, Any], is_kept: Booleans) -> dict[str, Any]:
    """Columns with some of their rows. `cells` is emptied on the way, to spare memory."""
    return {key: cells.pop(key).filter(is_kept) for key in list(cells)}


def visible(cells: Any) -> Any:
    """A column without the characters that nobody can see, such as a zero-width space."""
    if not is_text(cells) or compute.all(compute.ascii_is_printable(cells)).as_py():
        return cells
    if _first(compute.match_substring_regex(cells, f"[{_UNSEEN}{_JOINERS}−]")) < 0:
        return cells
    cells = compute.replace_substring(cells, "−", "-")  # nor can they tell this minus apart
    return compute.utf8_trim_whitespace(compute.replace_substring_regex(cells, _INVISIBLE, r"\1"))


def key_for(text: str) -> str:
    """A header or a name without its case and spacing."""
    return re.sub(r"[\s_-]+", "_", re.sub(_INVISIBLE, r"\1", text).strip().lower())


def is_number(cell: str) -> bool:
    """Whether it is one with either decimal mark."""
    return any(re.fullmatch(_written(mark), cell) for mark in _NUMBER)


def is_text(cells: Any) -> bool:
    """Whether an Arrow array holds text."""
    return pa.types.is_string(cells.type)


def may_have_letters(cells: Any) -> bool:
    """A quick look at a column's bytes, in which digits and signs come before all letters."""
    data = (chunk.buffers()[2] for chunk in cells.chunks) if is_text(cells) else ()
    return any(np.frombuffer(each, np.uint8).max(initial=0) > ord("9") for each in data if each)


def decimal_mark(columns: Iterable[Any]) -> str:
    """The mark in the first number that can be read only one way, or else ""."""
    for chunk in (chunk for cells in columns if is_text(cells) for chunk in cells.chunks):
        marked = chunk.filter(compute.match_substring_regex(chunk, "[.,]"))
        telling = marked.filter(compute.invert(_matching(marked, f"{_EITHER_WAY}({_PERCENT})?")))
        point, comma = (_matching(telling, _written(mark)) for mark in ".,")
        if (row := _first(compute.xor(point, comma))) >= 0:
            return "." if point[row].as_py() else ","
    return ""


def _written(mark: str) -> str:
    return rf"{_NUMBER[mark]}|[+-]?(\d+([{mark}]\d*)?|[{mark}]\d+){_PERCENT}"


def _first(is_true: Any) -> int:
    """The place of the first true entry, or −1."""
    return compute.index(is_true, True).as_py()


def _matching(cells: Any, pattern: str) -> Any:
    return compute.match_substring_regex(cells, f"^({pattern})$")


def _as_text(cells: Any) -> list[str]:
    return ["" if cell is None or cell != cell else str(cell) for cell in cells.to_pylist()]
