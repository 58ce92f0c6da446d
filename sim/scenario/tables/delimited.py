"""Text with a separator between its cells."""

import csv
import itertools
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from ....agents.base import Integers
from ..text import encoding_of
from .grid import TITLE_ROWS, Header, columns_under, require_size, tidied
from .sheet import compute

SEPARATORS = (";", ",", "\t", "|")
_BLOCK = 2**20


class Delimited:
    """A CSV file, which is never in memory as a whole."""

    def __init__(self, path: Path, ignored: Collection[str] = ()) -> None:
        self._path, self._ignored = path, ignored
        self._encoding = encoding_of(self._blocks())

    def rows(self, separator: str) -> Iterator[list[str]]:
        """Each row's cells."""
        with self._path.open(encoding=self._encoding, errors="replace", newline="") as file:
            lines = itertools.chain([file.readline().removeprefix("\ufeff")], file)
            yield from csv.reader(lines, delimiter=separator, skipinitialspace=True)

    def columns(self, separator: str, header: Header) -> tuple[dict[str, Any], Integers]:
        """What `columns_under` gives for these rows."""
        return self.regular_columns(separator, header) or columns_under(
            self.rows(separator), header, self._ignored
        )

    def regular_columns(
        self, separator: str, header: Header
    ) -> tuple[dict[str, Any], Integers] | None:
        """The columns through Arrow, which is far faster. None for a file that it reads otherwise.

        That is one with rows of several lengths, a line break in the header or above it, or a space
        between a separator and a quote.
        """
        *_, names = top = list(itertools.islice(self.rows(separator), 1 - header.earliness))
        if any("\n" in cell or "\r" in cell for row in top for cell in row):
            return None
        chunks: list[list[Any]] = [[] for _ in names]
        count = 0
        try:
            for batch in self._batches(separator, len(top), len(names)):
                require_size(count := count + len(batch), len(names))
                for column, cells in zip(chunks, batch.columns, strict=True):
                    column.append(trimmed := compute.utf8_trim_whitespace(cells))
                    if compute.any(compute.starts_with(trimmed, '"')).as_py():
                        return None
        except (pa.ArrowInvalid, UnicodeError):
            return None
        columns = [pa.chunked_array(each, pa.string()) for each in chunks]
        return tidied(names, columns, len(top) + 1, self._ignored)

    def _batches(self, separator: str, skipped: int, width: int) -> Iterator[Any]:
        arrow: Any = pyarrow.csv
        names = [str(place) for place in range(width)]
        with arrow.open_csv(
            self._path,
            arrow.ReadOptions(
                use_threads=False,
                block_size=4 * _BLOCK,
                skip_rows=skipped,
                column_names=names,
                encoding=self._encoding,
            ),
            arrow.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ) as batches:
            yield from batches

    def _blocks(self) -> Iterator[bytes]:
        """The file's bytes. One with too many lines is refused on the way."""
        lines = -TITLE_ROWS
        with self._path.open("rb") as file:
            while block := file.read(_BLOCK):
                require_size(lines := lines + block.count(b"\n"), 1)
                yield block
