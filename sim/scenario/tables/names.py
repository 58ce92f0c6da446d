"""When two cells name the same class, category or owner."""

import re
import unicodedata
from collections.abc import Iterable

_WHOLE = re.compile(r"^([+-]?\d+)[.,]0{1,2}$")


def tidy(cell: str) -> str:
    """A cell with single spaces, 7 for 7.0, and a date without its midnight."""
    return _WHOLE.sub(r"\1", " ".join(cell.split())).removesuffix(" 00:00:00")


def folded(cell: str) -> str:
    """What is equal for two spellings of one name, whatever their letter case."""
    return re.sub("[\u200c\u200d]", "", unicodedata.normalize("NFKC", tidy(cell))).casefold()


def lookalikes(names: Iterable[str]) -> tuple[str, str] | None:
    """Two names that differ only in case, spaces, punctuation or leading zeros.

    St Anna and St. Anna do, and so do Ward 1 and Ward 01. A- is not A, and 1.05 is not 1.5.
    """
    first: dict[str, str] = {}
    for name in names:
        bare = re.sub(r"(?<![\d.,])0+(?=\d)", "", folded(name)).rstrip(".,;:")
        if re.search(r"[^\W\d]{3}", bare):
            bare = re.sub(r"[\s.,;:'’_-]", "", bare)
        if first.setdefault(bare, name) != name:
            return first[bare], name
    return None
