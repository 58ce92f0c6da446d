"""The terminal: results go to standard output, and progress, warnings and errors to the other."""

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import typer

from ..errors import RunsFailed, in_users_code, in_words, told_plainly

_BAD_INPUT, _FAILURE, _INTERRUPTED = 2, 1, 130
_SECONDS_TO_FIRST_LINE, _SECONDS_BETWEEN_LINES = 5, 60
_SECONDS_OF_A_LONG_STEP = 1


def say(text: str, error: bool = False) -> None:
    """Print plain text. Control characters from a user's names cannot reach the terminal."""
    shown = "".join(each if each.isprintable() or each in "\n\t" else "?" for each in text)
    stream = sys.stderr if error else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "replace").decode(encoding), file=stream, flush=True)


@contextmanager
def guarded(resume: str = "") -> Iterator[None]:
    """Turn errors into a message and an exit status. FEDMARKET_DEBUG=1 keeps the traceback.

    `resume` says how the command goes on after Ctrl-C, if it can.
    """
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except KeyboardInterrupt:
        advice = f" What was finished is saved; {resume} to go on." if resume else ""
        say(f"Interrupted.{advice}", error=True)
        raise typer.Exit(_INTERRUPTED) from None
    except typer.Exit:
        raise
    except MemoryError as error:
        say(f"Error: {in_words(error)}", error=True)
        raise typer.Exit(_FAILURE) from None
    except Exception as error:
        is_users = isinstance(error, ValueError | OSError) or in_users_code(error)
        if os.environ.get("FEDMARKET_DEBUG") or not is_users:
            raise
        say(f"Error: {told_plainly(error)}", error=True)
        missing = isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError)
        raise typer.Exit(
            _FAILURE if isinstance(error, OSError | RunsFailed) and not missing else _BAD_INPUT
        ) from None


@contextmanager
def progress_bar(total: int, label: str) -> Iterator[Callable[..., None]]:
    """A bar, and the function that sets what is done, the text beside it, and a new total.

    Where one step takes long, the text also says what that step has told of itself.
    """
    from rich import progress as rich
    from rich.console import Console
    from rich.table import Column

    from ...agents.progress import listening

    what_is_left = Column(ratio=1, no_wrap=True)  # a long text is cut, and not the figures
    text = rich.TextColumn("{task.description}", markup=False, table_column=what_is_left)
    times = rich.TimeElapsedColumn(), rich.TimeRemainingColumn(compact=True)
    columns = rich.BarColumn(bar_width=12), rich.MofNCompleteColumn(), *times, text
    bar = rich.Progress(
        *columns,
        console=Console(stderr=True),
        redirect_stdout=False,
        speed_estimate_period=3600,
        expand=True,
    )
    task, shown_at, is_over = bar.add_task(label, total=total), time.monotonic(), threading.Event()

    def show(done: int, note: str, new: int | None = None) -> None:
        nonlocal label, shown_at
        label, shown_at = note, time.monotonic()
        bar.update(task, completed=done, description=note, total=new)

    def hear(doing: str) -> None:
        if time.monotonic() > shown_at + _SECONDS_OF_A_LONG_STEP:
            bar.update(task, description=f"{label}; {doing}")

    def write_lines() -> None:
        """In a file or a pipe the bar appears only at the end, so say now and then how it goes."""
        pause, state = _SECONDS_TO_FIRST_LINE, bar.tasks[0]
        while not is_over.wait(pause):
            seconds, pause = state.time_remaining, _SECONDS_BETWEEN_LINES
            estimate = "" if seconds is None else f", about {timedelta(seconds=seconds)} left"
            say(f"{state.completed} of {state.total}{estimate}: {state.description}", error=True)

    if not bar.console.is_terminal:
        threading.Thread(target=write_lines, daemon=True).start()
    bar.start()
    try:
        with listening(hear):
            yield show
    except BaseException:
        bar.live.transient = True
        raise
    finally:
        is_over.set()
        bar.stop()


@contextmanager
def bar_of_runs(label: str) -> Iterator[Callable[[int, int], None]]:
    """The `progress` of a sweep, a search or a tournament. `label` shows until the first run."""
    with progress_bar(1, label) as show:
        yield lambda done, total: show(done, "runs", total)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    say(f"Warning: {message}", error=True)
