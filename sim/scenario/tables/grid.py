"""From rows of text to named columns: finding the header, and leaving out what is not data."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ....agents.base import Integers
from ...limits import MOST_TABLE_CELLS, MOST_TABLE_ROWS
from .sheet import compute, is_number, is_text, kept_rows, key_for, visible

TITLE_ROWS = 50
"""The header is looked for among so many rows."""
_CELLS_PER_BATCH = 2**16


class Header(NamedTuple):
    """A row that may be the header. The greater of two is the likelier."""

    known: int
    """How many of the expected columns it names."""
    is_wide: bool
    """Whether it has several cells, as a title has not."""
    earliness: int
    """The header's place among the rows, negated."""


def find_header(rows: Sequence[list[str]], known: Collection[str]) -> Header | None:
    """The row that names the most `known` columns.

    If none names any, it is the first that is as full as the rows usually are, and has no number.
    """
    filled = [[cell for cell in map(str.strip, row) if cell] for row in rows]
    named = [
        Header(len(set(map(key_for, cells)) & set(known)), len(cells) > 1, -place)
        for place, cells in enumerate(filled)
        if cells
    ]
    if not named or max(named).known:
        return max(named, default=None)
    usual = median_low(len(cells) for cells in filled if cells)
    place = next(place for place, cells in enumerate(filled) if len(cells) >= usual)
    # With the wrong separator, a row of numbers is one cell.
    cells = filled[place] if usual > 1 else re.split("[;,\t|]", filled[place][0])
    return None if any(map(is_number, cells)) else Header(0, usual > 1, -place)


def columns_under(
    rows: Iterator[list[str]], header: Header, ignored: Collection[str] = ()
) -> tuple[dict[str, Any], Integers]:
    """The columns, and the number of each row that is kept."""
    names = next(itertools.islice(rows, -header.earliness, None))
    width, first = len(names), 2 - header.earliness
    chunks: list[list[Any]] = [[] for _ in names]
    count = 0
    while batch := list(itertools.islice(rows, _CELLS_PER_BATCH // width + 1)):
        for place in (place for place, row in enumerate(batch) if len(row) != width):
            if any(cell.strip() for cell in batch[place][width:]):
                raise ValueError(
                    f"row {first + count + place} has a value under no header; is a comma both the "
                    "separator and the decimal mark?"
                )
            batch[place] = (batch[place] + [""] * width)[:width]
        count += len(batch)
        require_size(count, width)
        cells = pa.array(list(itertools.chain.from_iterable(batch)), pa.string())
        cells = compute.utf8_trim_whitespace(cells)
        for place, column in enumerate(chunks):
            column.append(cells.take(np.arange(place, len(cells), width)))
    return tidied(names, [pa.chunked_array(each, pa.string()) for each in chunks], first, ignored)


def tidied(
    names: Iterable[str], columns: list[Any], first: int, ignored: Collection[str] = ()
) -> tuple[dict[str, Any], Integers]:
    """Columns by key, without the empty rows, and the others' numbers, which start at `first`.

    Only a key that is `ignored` may stand twice.
    """
    keys, cells = [key_for(name) for name in names], {}
    is_kept = np.zeros(len(columns[0]), dtype=bool)
    for place, (key, column) in enumerate(zip(keys, map(visible, columns), strict=True)):
        filled = compute.not_equal(column, "") if is_text(column) else column.is_valid()
        is_filled = filled.to_numpy()
        if key in cells and key not in ignored:
            raise ValueError(f"has two columns called {key}; rename one")
        if key:
            cells[key] = column
        elif place and is_filled.any():  # an unnamed first column is the index of pandas or R
            raise ValueError(
                f"row {first + int(is_filled.argmax())} has a value under no header: column "
                f"{place + 1} has no name in row {first - 1}. The header must be one row that "
                "names every column"
            )
        is_kept |= is_filled
    is_kept[_headers_again(cells)] = False
    if not (cells and is_kept.any()):
        raise ValueError("has no rows under its header")
    if not is_kept.all():
        del columns[:]  # so that each column's memory is free once it has been filtered
        cells = kept_rows(cells, is_kept)
    return cells, first + np.flatnonzero(is_kept)


def _headers_again(cells: dict[str, Any]) -> list[int]:
    """The rows that repeat the header, as where several files were pasted together."""
    if len(cells) < 2 or not all(map(is_text, cells.values())):
        return []
    key, first = next(iter(cells.items()))
    spelt = "(?i)^" + "[\\s_-]+".join(map(re.escape, key.split("_"))) + "$"
    rows = np.flatnonzero(compute.match_substring_regex(first, spelt).to_numpy()).tolist()
    return [at for at in rows if all(key_for(it[at].as_py()) == k for k, it in cells.items())]


def require_size(rows: int, columns: int) -> None:
    """Refuse a table that is too large."""
    if rows > MOST_TABLE_ROWS:
        raise ValueError(f"has over {MOST_TABLE_ROWS:,} rows")
    if rows * columns > MOST_TABLE_CELLS:
        raise ValueError(f"has over {MOST_TABLE_CELLS:,} cells")
