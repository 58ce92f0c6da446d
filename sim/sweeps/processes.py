"""Playing a sweep's runs in local processes. One that dies fails its own run, and no other."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from .jobs import Job

_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def cores() -> int:
    """How many cores this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def environments(workers: int, gpus: Sequence[str]) -> list[dict[str, str]]:
    """Each worker's share of the cores, and its GPU in turn."""
    threads = dict.fromkeys(_THREAD_LIMITS, str(max(cores() // workers, 1)))
    return [
        threads | ({"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} if gpus else {})
        for number in range(workers)
    ]


def visible_gpus() -> list[str]:
    """The GPUs by the names that CUDA_VISIBLE_DEVICES takes."""
    import torch

    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(number) for number in range(count)]


def play_locally(
    jobs: Sequence[Job], cache: Path, places: list[dict[str, str]]
) -> Iterator[tuple[Job, str]]:
    """Each job and its error, as they finish. `places` has one environment per worker."""
    context, waiting = multiprocessing.get_context("spawn"), list(reversed(jobs))
    busy: dict[Any, tuple[Any, dict[str, str], Job]] = {}
    started = []

    def hand_out(pipe: Any, process: Any, place: dict[str, str]) -> None:
        busy[pipe] = process, place, waiting.pop()
        with suppress(OSError):  # a dead worker shows when its pipe is read
            pipe.send(busy[pipe][2])

    def start(place: dict[str, str]) -> None:
        ours, theirs = context.Pipe()
        started.append(context.Process(target=_serve, args=(theirs, place, cache)))
        started[-1].start()
        theirs.close()
        hand_out(ours, started[-1], place)

    try:
        for place in places[: len(waiting)]:
            start(place)
        while busy:
            ready: list[Any] = wait(list(busy))
            for pipe in ready:
                process, place, job = busy.pop(pipe)
                try:
                    error, alive = pipe.recv(), True
                except (EOFError, OSError):
                    process.join()
                    alive = False
                    error = (
                        f"its process died with status {process.exitcode}: out of memory, or a "
                        "script that calls sweep outside `if __name__ == '__main__':`"
                    )
                if waiting and alive:
                    hand_out(pipe, process, place)
                elif waiting:
                    start(place)
                yield job, error
    finally:
        for process in started:
            process.terminate()
        for process in started:
            process.join()


def _serve(pipe: Any, environment: dict[str, str], cache: Path) -> None:
    os.environ.update(environment)
    if torch := sys.modules.get("torch"):  # the user's script imported it before we could ask
        torch.set_num_threads(int(environment[_THREAD_LIMITS[0]]))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_follow_parent, daemon=True).start()
    with suppress(EOFError, OSError, KeyboardInterrupt):
        while True:
            pipe.send(pipe.recv().play(cache))
    os._exit(0)  # every file is closed, and unloading torch would only cost time


def _follow_parent() -> None:
    """An orphan would keep its run's folder locked."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
