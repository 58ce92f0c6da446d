"""Long work says what it is doing, to whoever listens, and stops if it is asked to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

Listener = Callable[[str], None]
Progress = Callable[[int, int], None]
"""Gets how much of some work is done, and of how much."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_stop: ContextVar[Event | None] = ContextVar("stop", default=None)


class Stopped(BaseException):
    """Work was asked to stop. Like `KeyboardInterrupt`, it passes through `except Exception`."""


def tell(doing: str) -> None:
    """Say, in a few words, how far some work has got."""
    stop_if_asked()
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


def stop_if_asked() -> None:
    """A place at which work can safely be given up."""
    if (stop := _stop.get()) and stop.is_set():
        raise Stopped


@contextmanager
def stopping_at(stop: Event) -> Iterator[None]:
    """Within this, work raises `Stopped` soon after another thread has set `stop`."""
    token = _stop.set(stop)
    try:
        yield
    finally:
        _stop.reset(token)
