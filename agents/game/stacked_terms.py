"""The terms of many markets, as one mapping that a mechanism's hooks can read.

Only a mechanism that says `elementwise_terms` gets them. A term in which the markets differ comes
with an entry for each device, or can be indexed by `own.row`. Any other use of it fails, and
`stack.side_by_side` then parts the markets.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from ..base import Integers
from ..devices.profiles import Profiles
from .mechanism import Terms


class NotStackedError(BaseException):
    """Something was asked of a stack that only a market by itself can tell.

    It is no `Exception`, so that a user's hook which catches those cannot go on with a guess.
    """


class TermTable:
    """Several posts' terms, which have the same keys."""

    def __init__(self, posts: Sequence[Terms]) -> None:
        self.posts = posts
        self._read: dict[Any, tuple[bool, np.ndarray | None]] = {}

    def column(self, name: Any) -> tuple[bool, np.ndarray | None]:
        """Whether the posts differ in a term, and its values as one array if they stack."""
        if name not in self._read:
            values = [each[name] for each in self.posts]
            differs = len(set(map(_fingerprint, values))) > 1
            self._read[name] = differs, np.array(values) if differs and _stacks(values) else None
        return self._read[name]


class StackedTerms(Mapping[str, Any]):
    """The terms that some devices of a stack face. Market k has those of the post `which[k]`."""

    def __init__(self, table: TermTable, which: Integers, devices: Profiles) -> None:
        self._table, self._which, self._devices = table, which, devices

    def for_devices(self, devices: Profiles) -> "StackedTerms":
        """The terms that other devices of the stack face."""
        return StackedTerms(self._table, self._which, devices)

    def __getitem__(self, name: str) -> Any:
        differs, values = self._table.column(name)
        if not differs:
            return self._table.posts[0][name]
        if values is None:
            raise NotStackedError(f"the markets differ in the term {name!r}")
        posts = self._which[self._devices.market]
        return values[posts] if values.ndim == 1 else _ByRow(values, posts, self._devices.row)

    def __contains__(self, name: object) -> bool:
        return name in self._table.posts[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._table.posts[0])

    def __len__(self) -> int:
        return len(self._table.posts[0])


@dataclass(frozen=True, eq=False)
class _ByRow:
    """Stands in for an array over a market's devices. It can only be indexed by `own.row`."""

    _values: np.ndarray
    _posts: Integers
    _row: Integers

    def __getitem__(self, row: Any) -> np.ndarray:
        return self._values[self._posts, row] if row is self._row else self._refuse()

    def _refuse(self, *given: Any, **more: Any) -> NoReturn:
        raise NotStackedError("the markets differ in an array that is read as a whole")

    __array__ = __bool__ = __eq__ = __ne__ = _refuse


def fingerprint(terms: Terms) -> Hashable:
    """Terms with equal fingerprints are equal."""
    if type(terms) is not dict:
        return id(terms)
    return tuple((name, _fingerprint(each)) for name, each in terms.items())


def _stacks(values: list[Any]) -> bool:
    if all(isinstance(each, float | int) for each in values):
        return True
    if any(type(each) is not np.ndarray or each.ndim != 1 for each in values):
        return False
    return len({(each.shape, each.dtype) for each in values}) == 1


def _fingerprint(value: Any) -> Hashable:
    """Values with equal fingerprints are equal."""
    if type(value) is np.ndarray and value.dtype != object:
        return value.shape, value.dtype, value.tobytes()
    return (type(value), value) if isinstance(value, Real | str) else id(value)
