"""What one local worker does.

Importing this must load no numerical library. Those take seconds, in which the worker would not yet
ignore Ctrl-C, and would die of it with a traceback.
"""

import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from importlib import import_module
from typing import Any


def serve(pipe: Any, trains: bool) -> None:
    """Play each job that comes through the pipe, and send back its error."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, daemon=True).start()
    import_module("..market.runner", __package__)
    if trains:
        import_module("..environments.training_source", __package__)
    with suppress(EOFError, OSError, KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        while True:
            job, home, cache = pipe.recv()
            pipe.send(job.play(home, cache))
    os._exit(0)  # every file is closed, and unloading torch would only cost time


def _follow_parent() -> None:
    """An orphan would keep its run's folder locked."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
