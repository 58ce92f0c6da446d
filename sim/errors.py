"""What fedmarket raises and warns of."""

import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Warn = Callable[[str], None]
"""Takes the text of a warning."""


class ScenarioError(ValueError):
    """Bad input. The message names the file, the key or row, and what would be right."""


class RunsFailed(ScenarioError):
    """Work that has no answer, because its runs failed."""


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


def told_plainly(error: Exception) -> str:
    """An error in one message, with no traceback."""
    return in_words(error) + in_users_code(error)


def in_words(error: Exception) -> str:
    """The error's message, with its kind where that is no bad input, file or lack of memory."""
    if isinstance(error, MemoryError):
        return f"out of memory. {error}\nTry fewer devices, or a smaller model."
    return str(error) if isinstance(error, ValueError | OSError) else repr(error)


def in_users_code(error: Exception) -> str:
    """Where a plug-in raised the error, if one did."""
    frames = [
        f" (in {frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if "__sources__" in frame.f_globals
    ]
    return frames[-1] if frames else ""
