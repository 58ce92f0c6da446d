"""What a mechanism gets back of the terms that it posted in the last round."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np

from ..base import MarketError
from .mechanism import Terms


def kept(terms: Terms) -> dict[str, Any]:
    """The terms as a checkpoint can hold them. Of any other, only the name of its type is kept."""
    return {name: _kept(value) for name, value in terms.items() if isinstance(name, str)}


class LastTerms(Mapping[str, Any]):
    """The kept terms. Asking for one that could not be kept is an error, and not a default."""

    def __init__(self, terms: dict[str, Any]) -> None:
        self._kept = terms

    def __getitem__(self, name: str) -> Any:
        value = self._kept[name]
        if isinstance(value, dict):
            raise MarketError(
                f"last_terms keeps numbers, text and arrays of them, but the mechanism posted "
                f"{name!r} as a {value['type']}"
            )
        # A copy, since snapshots and the audit share the original.
        return value.copy() if isinstance(value, np.ndarray) else value

    def __iter__(self) -> Iterator[str]:
        return (name for name, value in self._kept.items() if not isinstance(value, dict))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _kept(value: Any) -> Any:
    if isinstance(value, Real | np.bool_):
        return float(value)
    if value is None or isinstance(value, str):
        return value
    is_flat_list = isinstance(value, list | tuple) and all(map(np.isscalar, value))
    if (is_flat_list or isinstance(value, np.ndarray)) and (
        array := np.array(value)
    ).dtype != object:
        return array
    return {"type": type(value).__name__}
