"""How one column of a table becomes a model's inputs: as numbers, dates or categories."""

import re
from abc import ABC, abstractmethod

import numpy as np

from ....agents.base import Floats, Integers
from ...errors import warn
from .dates import YEARS, DateSpelling
from .names import folded, lookalikes, tidy
from .sheet import Sheet, is_number, is_text

NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "?")
"""What people write, in any letter case, where a value is missing."""
_NO_NUMBER = (*NO_VALUE, "none", "-", "--", "–", "—", ".", "missing", "unknown")
_MOST_CATEGORIES = 100
_FEW = 20
_ADVICE = "mend it, or add the column to categorical or to ignore"
_GAP = "(missing)"
_FLAGS: dict[str, str] = dict.fromkeys(("yes", "y", "true", "t", "1"), "yes")
_FLAGS |= dict.fromkeys(("no", "n", "false", "f", "0"), "no")


class Column(ABC):
    """A way to encode a column, with what the user should know of it."""

    def __init__(self, key: str) -> None:
        self.key, self.note = key, ""
        self.inputs: list[str] = []
        """The names of the inputs that it makes."""
        self.indicators: list[bool] = []
        self.warnings: list[str] = []
        self.counts_rows = False

    @abstractmethod
    def encode(self, sheet: Sheet) -> np.ndarray:
        """[rows, inputs]."""

    def content(self, sheet: Sheet) -> np.ndarray:
        """A 64-bit key for each cell, which is the same for every spelling of its value."""
        names, codes = self._categories(sheet)
        return hashed(np.array(list(map(folded, names)), dtype=object))[codes]

    def is_gap(self, sheet: Sheet) -> np.ndarray:
        """Which rows have no value."""
        return sheet.is_among(self.key, NO_VALUE)

    def _categories(self, sheet: Sheet) -> tuple[list[str], Integers]:
        return categories(sheet, self.key)


class LeftOut(Column):
    """A column that gives no input."""

    def __init__(self, key: str, why: str) -> None:
        super().__init__(key)
        self.note = f"left out, as {why}"

    def encode(self, sheet: Sheet) -> np.ndarray:
        return np.empty((len(sheet.lines), 0))


class Numbers(Column):
    """One input, in which a gap stays NaN until it is scaled, and another that marks the gaps."""

    holds, one = "numbers", "a number"

    def __init__(self, key: str, values: Floats) -> None:
        super().__init__(key)
        present = values[~np.isnan(values)]
        self.inputs, self.indicators, self.note = [key], [False], self.holds
        if gaps := len(values) - len(present):
            self.inputs, self.indicators = [key, f"{key} = {_GAP}"], [False, True]
            self.note += f"; {gaps:,} missing ones get the mean, and an input that marks them"
        largest = np.abs(present).max()
        self.needs_float64 = bool(largest > 1e30 or largest > 1e4 * present.std() > 0)

    def encode(self, sheet: Sheet) -> np.ndarray:
        values = self._values(sheet)
        if (row := _first_word(sheet, self.key, values)) is not None:
            sheet.refuse_number(row, self.key, f"is not {self.one}")
        return np.column_stack([values, np.isnan(values)][: len(self.inputs)])

    def content(self, sheet: Sheet) -> np.ndarray:
        return hashed(np.nan_to_num(self._values(sheet) + 0.0, nan=np.inf))

    def is_gap(self, sheet: Sheet) -> np.ndarray:
        return np.isnan(self._values(sheet))

    def _values(self, sheet: Sheet) -> Floats:
        return sheet.values(self.key)


class Dates(Numbers):
    """Points in time, as days."""

    holds, one = "dates, as points in time", "a date"

    def __init__(self, key: str, values: Floats, spelling: DateSpelling) -> None:
        super().__init__(key, values)
        self._spelling = spelling
        if spelling.day_first is not None:
            order = "day" if spelling.day_first else "month"
            self.note = self.note.replace("dates", f"dates with the {order} first")

    def _values(self, sheet: Sheet) -> Floats:
        is_read = not is_text(sheet.cells[self.key])
        return sheet.values(self.key) if is_read else self._spelling.days(sheet, self.key)


class Categories(Column):
    """An input for each category, or one for two. The rarest share one if there are too many."""

    def __init__(self, key: str, names: list[str], codes: Integers) -> None:
        from sklearn.preprocessing import OneHotEncoder

        super().__init__(key)
        self._names = names
        self._places = {folded(name): place for place, name in enumerate(names)}
        self._encoder = OneHotEncoder(
            drop="if_binary",
            max_categories=_MOST_CATEGORIES,
            sparse_output=False,
            dtype=np.float32,  # pyright: ignore[reportArgumentType]
        ).fit(codes[:, None])
        made = (each.removeprefix("x0_") for each in self._encoder.get_feature_names_out())
        self.inputs = [f"{key} = {names[int(n)] if n.isdigit() else '(rare)'}" for n in made]
        self.indicators = [True] * len(self.inputs)
        self.note = f"{len(names):,} categories ({listed(names)}), one-hot"
        if len(names) > _MOST_CATEGORIES:
            self.note += f"; the rarest {len(names) - _MOST_CATEGORIES + 1:,} share one input"

    def encode(self, sheet: Sheet) -> np.ndarray:
        names, codes = self._categories(sheet)
        places = np.array([self._places.get(folded(name), -1) for name in names])
        inputs = np.array(self._encoder.transform(np.maximum(places, 0)[:, None]))
        if new := [name for name, place in zip(names, places, strict=True) if place < 0]:
            inputs[places < 0] = np.nan
            warn(
                f"the column {self.key} has categories that were not trained on ({listed(new)}), "
                f"so they count as unknown; it knows {listed(self._names)}"
            )
        return inputs[codes]


class Flag(Categories):
    """Yes or no, however each is spelt."""

    def _categories(self, sheet: Sheet) -> tuple[list[str], Integers]:
        return as_flags(*categories(sheet, self.key))


def column_for(sheet: Sheet, key: str, is_categorical: bool) -> Column:
    """The encoding that suits what a column holds. `is_categorical` is the user's word for it."""
    if is_categorical:
        return Categories(key, *categories(sheet, key))
    values = sheet.values(key)
    numbers, row = np.count_nonzero(np.isfinite(values)), _first_word(sheet, key, values)
    if numbers and row is None:
        sheet.require_unambiguous(key)
        sheet.keep_as_numbers(key, values)
        column = Numbers(key, values)
        column.counts_rows = _counts_rows(key, values[~np.isnan(values)])
        if column.counts_rows:
            column.warnings.append(
                "looks like a row number or an identifier, which can give the label away; if it "
                "is one, add it to ignore"
            )
        return column
    if dates := dates_in(sheet, key):
        sheet.keep_as_numbers(key, dates[0])
        return Dates(key, *dates)
    names, codes = categories(sheet, key)
    if is_flag := are_flags(names):
        names, codes = as_flags(names, codes)
    if len(names) == 1:
        return LeftOut(key, "it is the same in every row")
    if is_flag:
        return Flag(key, names, codes)
    filled = len(codes) - np.count_nonzero(sheet.is_among(key, _NO_NUMBER))
    is_mostly_numbers = row is not None and numbers > filled / 2
    if (
        row is not None
        and len(names) > _FEW
        and (is_mostly_numbers or is_number(names[codes[row]]))
    ):
        sheet.refuse_number(row, key, f"is not a number, as most in the column are; {_ADVICE}")
    if len(names) > max(filled / 2, _FEW):
        column = LeftOut(key, f"it is text with {len(names):,} different values")
        column.warnings.append(f"is {column.note}; add it to ignore, or turn it into numbers")
        return column
    column = Categories(key, names, codes)
    has_digits = sum(bool(re.search(r"\d", name)) for name in names) > len(names) / 2
    if is_mostly_numbers or (has_digits and len(names) > _FEW):
        column.warnings.append(
            f"has text such as {names[codes[row or 0]]!r}, so its values are categories with no "
            "order; write plain numbers, or add it to categorical if that is meant"
        )
    elif pair := lookalikes(names):
        column.warnings.append(f"has {pair[0]!r} and {pair[1]!r}, which are taken as two")
    return column


def dates_in(sheet: Sheet, key: str) -> tuple[Floats, DateSpelling] | None:
    """Each row's day, and how it is spelt, if the column holds dates."""
    if not (is_text(sheet.cells[key]) and (spelling := DateSpelling.of(sheet, key, _NO_NUMBER))):
        return None
    if (row := _first_word(sheet, key, days := spelling.days(sheet, key))) is not None:
        problem = f"is not a date from {YEARS[0]} to {YEARS[1]}, as most in the column are"
        sheet.refuse(row, key, f"{problem}; {_ADVICE}")
    return days, spelling


def categories(
    sheet: Sheet, key: str, gaps: tuple[str, ...] = NO_VALUE
) -> tuple[list[str], Integers]:
    """A column's categories as they first appear, and each row's place among them.

    Spellings that fold alike are one category, named by the commonest. So are the words in `gaps`.
    """
    cells, codes = sheet.distinct(key)
    spelt = [_GAP if cell.lower() in gaps else tidy(cell) for cell in cells]
    places: dict[str, int] = {}
    numbered = np.array([places.setdefault(folded(name), len(places)) for name in spelt])
    by_use = np.argsort(-np.bincount(codes), kind="stable")
    commonest = by_use[np.unique(numbered[by_use], return_index=True)[1]]
    return [spelt[place] for place in commonest], numbered[codes]


def are_flags(names: list[str]) -> bool:
    """Whether each says yes or no, or is a gap. A lone letter such as F may mean anything."""
    said = {folded(name) for name in names} - {*_NO_NUMBER, _GAP}
    are_paired = all(len(said & set(pair)) != 1 for pair in ("yn", "tf", "10"))
    return bool(said) and said <= _FLAGS.keys() and (are_paired or max(map(len, said)) > 1)


def as_flags(names: list[str], codes: Integers) -> tuple[list[str], Integers]:
    """`categories`, with one for all the ways to say yes, and one for no."""
    places: dict[str, int] = {}
    merged = [places.setdefault(_FLAGS.get(folded(name), name), len(places)) for name in names]
    return list(places), np.array(merged)[codes]


def hashed(values: np.ndarray) -> np.ndarray:
    """A 64-bit digest of each number or text."""
    from pandas.util import hash_array

    return hash_array(values)


def listed(names: list[str]) -> str:
    """The first few, for a note."""
    return ", ".join([name[:30] for name in names[:5]] + ["…"] * (len(names) > 5))


def _first_word(sheet: Sheet, key: str, values: Floats) -> int | None:
    """The first row that holds neither a number nor a gap."""
    if (is_finite := np.isfinite(values)).all():
        return None
    rows = np.flatnonzero(~is_finite & ~sheet.is_among(key, _NO_NUMBER))
    return int(rows[0]) if len(rows) else None


def _counts_rows(key: str, values: Floats) -> bool:
    """Whole numbers that are called an identifier, mostly go up by one, or never repeat."""
    if len(values) < _FEW or (values != np.rint(values)).any():
        return False
    is_named = re.fullmatch(r"(.*_)?id|(row_)?index|rownames|unnamed:_0", key)
    if is_named or np.mean(np.diff(values) == 1) > 0.9 or (np.diff(values) > 0).all():
        return len(np.unique(values)) > _FEW / 2
    # Measurements in so narrow a range would repeat.
    return bool(np.ptp(values) < len(values) ** 2 / 10) and len(np.unique(values)) == len(values)
