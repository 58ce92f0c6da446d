"""The totals that a rule is handed. Those that are dear are worked out only if it reads them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property

from ..base import Numbers, Totals


class LazyTotals(Mapping[str, Numbers]):
    """The `known` totals, and `more`, which are among `names`. A known one goes first."""

    def __init__(self, known: Totals, names: Collection[str], more: Callable[[], Totals]) -> None:
        self._known, self._names, self._work_out = known, names, more

    @cached_property
    def _more(self) -> Totals:
        return self._work_out()

    def __getitem__(self, name: str) -> Numbers:
        is_lazy = name in self._names and name not in self._known
        return self._more[name] if is_lazy else self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._known, *self._more]))

    def __len__(self) -> int:
        return len({*self._known, *self._more})
