"""Cheap copies of the objects that make up a market's state."""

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
            copies[id(self)] = other = object.__new__(type(self))
            other.__dict__ = fields = vars(self).copy()
            for name, value in fields.items():
                if isinstance(value, Copyable):
                    fields[name] = value.copy(copies)
                elif type(value) in (dict, list):
                    fields[name] = value.copy()
            other._detach(copies)
        return copies[id(self)]

    def _detach(self, copies: dict[int, Any]) -> None:
        """In a new copy, stop sharing whatever else is changed in place."""
