"""The terms of many markets, as one mapping that a mechanism's hooks can read.

A hook is written for one market's terms. So it gets a term in which the markets differ only in a
form that it cannot misread, and any other use fails. `stack.side_by_side` then parts the markets.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from ..base import Integers, numbered
from ..devices.profiles import Profiles
from .mechanism import Terms


class NotStackedError(Exception):
    """Something was asked of a stack that only a market by itself can tell."""


class TermTable:
    """Several posts' terms, which have the same keys."""

    def __init__(self, posts: Sequence[Terms], numbers_stack: bool) -> None:
        self.posts, self._numbers_stack = posts, numbers_stack
        self._read: dict[Any, tuple[Integers, np.ndarray | None]] = {}

    def column(self, name: Any) -> tuple[Integers, np.ndarray | None]:
        """A label for each post's value of a term, and the values as one array if they stack."""
        if name not in self._read:
            values = [each[name] for each in self.posts]
            labels = numbered(map(_fingerprint, values))
            stacks = labels.any() and self._stacks(values)
            self._read[name] = labels, np.array(values) if stacks else None
        return self._read[name]

    def differences(self, stacking: bool) -> list[Integers]:
        """The labels of the terms that were read and differ: those that stack, or the others."""
        read = self._read.values()
        return [it for it, values in read if it.any() and (values is not None) == stacking]

    def _stacks(self, values: list[Any]) -> bool:
        if all(isinstance(each, float | int) for each in values):
            return self._numbers_stack
        if any(type(each) is not np.ndarray or each.ndim != 1 for each in values):
            return False
        return len({(each.shape, each.dtype) for each in values}) == 1


class StackedTerms(Mapping[str, Any]):
    """The terms that some devices of a stack face. Market k has those of the post `which[k]`."""

    def __init__(
        self, posted: TermTable, foreseen: TermTable, which: Integers, devices: Profiles
    ) -> None:
        self._table, self._foreseen, self._which, self._devices = posted, foreseen, which, devices

    def for_devices(self, devices: Profiles) -> "StackedTerms":
        """The terms that other devices of the stack face."""
        return StackedTerms(self._table, self._foreseen, self._which, devices)

    def forecast(self) -> "StackedTerms":
        """The terms that these devices plan with."""
        return StackedTerms(self._foreseen, self._foreseen, self._which, self._devices)

    def __getitem__(self, name: str) -> Any:
        labels, values = self._table.column(name)
        if not labels.any():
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


def _fingerprint(value: Any) -> Hashable:
    """Values with equal fingerprints are equal."""
    if type(value) is np.ndarray and value.dtype != object:
        return value.shape, value.dtype, value.tobytes()
    return (type(value), value) if isinstance(value, Real | str) else id(value)
