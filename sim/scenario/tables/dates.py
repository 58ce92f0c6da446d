"""Dates as people spell them, read as days since 1970."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from ....agents.base import Floats
from .sheet import Sheet

_TIME = r"([ T,]+\d{1,2}:\d\d.*)?"
_YEAR_FIRST = rf"\d{{4}}(?:[-/.]\d\d?[-/.]\d\d?{_TIME}|-(?:0[1-9]|1[0-2]))"
_YEAR_LAST = rf"(\d\d?)([-/]|\.(?=\d\d|\d\.\d{{4}}))(\d\d?)\2(\d{{4}}|\d\d){_TIME}"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NAMED = (
    rf"(?:\d\d?[ -]{_MONTH}\.?,?[ -]|{_MONTH}\.? \d\d?,? |{_MONTH} (?=\d{{4}}))\d{{2,4}}{_TIME}"
)
_DATE = re.compile(f"{_YEAR_FIRST}|{_NAMED}", re.IGNORECASE)
_SHORT_YEAR = re.compile(r"^(\d\d?[-/. ]\w+[-/. ])(\d\d)\b(?![-/.:])")
_LAST_OF_THIS_CENTURY = 29
"""Spreadsheets read 29 as 2029, and 30 as 1930."""
_LOOKED_AT = 200
YEARS = 1700, 2200
"""Any other, such as 9999, stands for something else."""


@dataclass(frozen=True)
class DateSpelling:
    """How one column writes its dates."""

    day_first: bool | None
    """Whether 03/04/2020 is in April. None where no cell needs that."""

    @classmethod
    def of(cls, sheet: Sheet, key: str, gaps: tuple[str, ...]) -> Self | None:
        """A column's dates, or None unless most cells look like one. Refuses ambiguous ones."""
        cells, codes = sheet.distinct(key)
        some = [each for each in cells[:_LOOKED_AT] if each.lower() not in gaps]
        if sum(map(_is_date, some)) <= len(some) / 2:
            return None
        matches = (re.fullmatch(_YEAR_LAST, cell) for cell in cells)
        parts = {at: (int(it[1]), int(it[3]), it[2]) for at, it in enumerate(matches) if it}
        says = {one > 12 for one, two, _ in parts.values() if max(one, two) > 12 >= min(one, two)}
        says = says or {True for *_, between in parts.values() if between == "."}
        doubtful = [at for at, (one, two, _) in parts.items() if one != two and max(one, two) <= 12]
        is_unclear = len(says) != 1 and doubtful
        if is_unclear or _may_begin_with_years([cells[at] for at in parts]):
            sheet.refuse(
                int((codes == (doubtful or list(parts))[0]).argmax()),
                key,
                f"may have its day or its {'month' if is_unclear else 'year'} first; write dates "
                "as 2020-12-31, or add the column to categorical or to ignore",
            )
        return cls(day_first=says.pop() if len(says) == 1 else None)

    def days(self, sheet: Sheet, key: str) -> Floats:
        """Each row's, with NaN for a cell that is no date."""
        import pandas as pd

        cells, codes = sheet.distinct(key)
        spelt = pd.Series(
            [_SHORT_YEAR.sub(_with_century, it) if _is_date(it) else "" for it in cells]
        )
        days, has_year_first = np.empty(len(cells)), spelt.str.match(r"\d{4}").to_numpy()
        for rows, day_first in (has_year_first, False), (~has_year_first, bool(self.day_first)):
            times = pd.to_datetime(
                spelt[rows], format="mixed", dayfirst=day_first, utc=True, errors="coerce"
            )
            times = times.where(times.dt.year.between(*YEARS)).dt.as_unit("us")
            days[rows] = (times - pd.Timestamp(0, unit="s", tz="UTC")) / np.timedelta64(1, "D")
        return days[codes]


def _is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell) or re.fullmatch(_YEAR_LAST, cell))


def _may_begin_with_years(cells: list[str]) -> bool:
    """Whether the last numbers, as in 20-05-09, could be days, and vary more than the first."""
    triples = [list(map(int, re.findall(r"\d+", cell)[:3])) for cell in cells]
    if not triples:
        return False
    first, second, third = map(set, zip(*triples, strict=True))
    return max(second) <= 12 and 0 < min(third) <= max(third) <= 31 and len(third) > len(first)


def _with_century(date: re.Match[str]) -> str:
    return f"{date[1]}{20 if int(date[2]) <= _LAST_OF_THIS_CENTURY else 19}{date[2]}"
