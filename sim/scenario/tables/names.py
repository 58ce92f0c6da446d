"""When two cells name the same class, category or owner."""

import re
import unicodedata

_WHOLE = re.compile(r"^([+-]?\d+)[.,]0{1,2}$")


def tidy(cell: str) -> str:
    """With single spaces, 7 for 7.0, and a date without its midnight."""
    return _WHOLE.sub(r"\1", " ".join(cell.split())).removesuffix(" 00:00:00")


def folded(cell: str) -> str:
    """What is equal for two spellings of one name, whatever their letter case."""
    return unicodedata.normalize("NFKC", tidy(cell)).casefold()


def lookalikes(names: list[str]) -> tuple[str, str] | None:
    """Two names that differ only in spaces and punctuation, as St Anna and St. Anna do."""
    first: dict[str, str] = {}
    for name in names:
        bare = re.sub(r"[\s.,;:'’_-]", "", folded(name))
        has_word = re.search(r"[^\W\d]{3}", bare)  # A- is not A
        if has_word and first.setdefault(bare, name) != name:
            return first[bare], name
    return None
