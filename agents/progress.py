"""Long work says what it is doing, to whoever listens, and stops if it is asked to."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from threading import Event
from typing import Any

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


def stop_if_asked() -> None:
    """A place at which work can safely be given up."""
    if (stop := _stop.get()) and stop.is_set():
        raise Stopped


def listening(listener: Listener) -> AbstractContextManager[None]:
    """Within this, `listener` hears what is told."""
    return _setting(_listener, listener)


def stopping_at(stop: Event) -> AbstractContextManager[None]:
    """Within this, work raises `Stopped` soon after another thread has set `stop`."""
    return _setting(_stop, stop)


@contextmanager
def _setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
