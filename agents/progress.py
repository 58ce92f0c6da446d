"""Long work says what it is doing, to whoever listens. A command shows that beside its bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str], None]
Progress = Callable[[int, int], None]
"""Gets how much of some work is done, and of how much."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def tell(doing: str) -> None:
    """Say, in a few words, how far some work has got."""
    if listener := _listener.get():
        listener(doing)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Within this, `listener` hears what is told."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
