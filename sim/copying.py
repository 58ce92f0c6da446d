"""Cheap copies of the objects that make up a market's state."""

import copy
from typing import Any, Self


class Copyable:
    """An object whose arrays are only ever replaced, so that a copy can share them.

    A copy has dictionaries and lists of its own, and copies of its `Copyable` attributes. All else
    is shared, such as the data set and the network.
    """

    def copy(self, copies: dict[int, Any] | None = None) -> Self:
        """A copy that can change while this one stays. `copies` has those made so far, by id."""
        copies = {} if copies is None else copies
        if id(self) not in copies:
            copies[id(self)] = other = copy.copy(self)
            for name, value in vars(self).items():
                if isinstance(value, Copyable):
                    vars(other)[name] = value.copy(copies)
                elif type(value) in (dict, list):
                    vars(other)[name] = value.copy()
            other._detach(copies)  # noqa: SLF001
        return copies[id(self)]

    def _detach(self, copies: dict[int, Any]) -> None:
        """In a new copy, stop sharing whatever else is changed in place."""
