"""The terminal: results go to standard output, and progress, warnings and errors to the other."""

import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

_BAD_INPUT, _FAILURE, _INTERRUPTED = 2, 1, 130


def say(text: str, error: bool = False) -> None:
    """Print plain text. Control characters from a user's names cannot reach the terminal."""
    shown = "".join(each if each.isprintable() or each in "\n\t" else "?" for each in text)
    stream = sys.stderr if error else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "replace").decode(encoding), file=stream, flush=True)


@contextmanager
def guarded(resume: str = "add --resume") -> Iterator[None]:
    """Turn errors into a message and an exit status. FEDMARKET_DEBUG=1 keeps the traceback."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except KeyboardInterrupt:
        say(f"Interrupted. What was finished is saved; {resume} to go on.", error=True)
        raise typer.Exit(_INTERRUPTED) from None
    except typer.Exit:
        raise
    except Exception as error:
        place = _in_users_code(error)
        if os.environ.get("FEDMARKET_DEBUG") or not (
            place or isinstance(error, ValueError | OSError)
        ):
            raise
        plain = isinstance(error, ValueError | OSError)
        say(f"Error: {error if plain else repr(error)}{place}", error=True)
        missing = isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError)
        raise typer.Exit(
            _FAILURE if isinstance(error, OSError) and not missing else _BAD_INPUT
        ) from None


@contextmanager
def progress_bar(total: int, label: str) -> Iterator[Callable[..., None]]:
    """A bar, and the function that sets what is done, the text beside it, and a new total."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    text = TextColumn("{task.description}", markup=False)
    columns = BarColumn(bar_width=24), MofNCompleteColumn(), TimeElapsedColumn(), text
    bar = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
    task = bar.add_task(label, total=total)
    bar.start()
    try:
        yield lambda done, note, new=None: bar.update(
            task, completed=done, description=note, total=new
        )
    except BaseException:
        bar.live.transient = True
        raise
    finally:
        bar.stop()


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    say(f"Warning: {message}", error=True)


def _in_users_code(error: BaseException) -> str:
    """Where a plug-in raised the error, if one did."""
    frames = [
        f" (in {frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if "__sources__" in frame.f_globals
    ]
    return frames[-1] if frames else ""
