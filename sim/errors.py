"""What fedmarket raises and warns of."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class ScenarioError(ValueError):
    """Bad input. The message names the file, the key or row, and what would be right."""


class MarketWarning(UserWarning):
    """The run goes on, but something about it affects how its numbers should be read."""


def warn(message: str) -> None:
    """Issue a `MarketWarning`."""
    warnings.warn(message, MarketWarning, stacklevel=3)


@contextmanager
def blame(place: str) -> Iterator[None]:
    """Report a `ValueError` as bad input at this file or key."""
    try:
        yield
    except ValueError as error:
        raise ScenarioError(f"{place}: {error}") from error
