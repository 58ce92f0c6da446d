"""Finding a payoff or a strategy among thousands, without comparing it with each."""

from collections.abc import Iterable
from typing import Any


class Places:
    """Distinct settings, in the order in which they came. They need not be hashable."""

    def __init__(self, members: Iterable[Any] = ()) -> None:
        self.members: list[Any] = []
        self._alike: dict[tuple[type, str], list[int]] = {}
        for member in members:
            self.add(member)

    def find(self, member: Any) -> int | None:
        """Where an equal one is."""
        alike = self._alike.get(_looks(member), ())
        return next((place for place in alike if self.members[place] == member), None)

    def add(self, member: Any) -> int:
        """A member's place, after adding it if it is new."""
        if (place := self.find(member)) is None:
            place = len(self.members)
            self.members.append(member)
            self._alike.setdefault(_looks(member), []).append(place)
        return place


def _looks(member: Any) -> tuple[type, str]:
    return type(member), repr(vars(member))
