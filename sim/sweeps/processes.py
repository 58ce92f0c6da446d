"""Playing a sweep's runs in local processes. One that dies fails its own run, and no other."""

import multiprocessing
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, cycle, islice, repeat
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from ...agents.cores import cores
from .jobs import Job
from .worker import serve

_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_GPU = "CUDA_VISIBLE_DEVICES"


def environments(workers: int, gpus: Sequence[str], shared: bool = True) -> list[dict[str, str]]:
    """Each worker's share of the cores, and its GPU in turn. Unless `shared`, each GPU has one."""
    threads: dict[str, str] = dict.fromkeys(_THREAD_LIMITS, str(max(cores() // workers, 1)))
    if not gpus:
        return [threads] * workers
    from ...federated.hardware import SHARERS

    own = list(islice(cycle(gpus) if shared else chain(gpus, repeat("")), workers))
    return [threads | {_GPU: gpu, SHARERS: str(own.count(gpu))} for gpu in own]


def next_job(waiting: dict[bool, list[Job]], place: dict[str, str]) -> Job | None:
    """Take one that a worker can play, from stacks by whether they need a GPU. Those go first."""
    stack = waiting[True] if waiting[True] and place.get(_GPU) != "" else waiting[False]
    return stack.pop() if stack else None


def visible_gpus() -> list[str]:
    """The GPUs by the names that CUDA_VISIBLE_DEVICES takes."""
    import torch

    count, named = torch.cuda.device_count(), os.environ.get(_GPU)
    return named.split(",")[:count] if named else [str(number) for number in range(count)]


class Workers:
    """Processes that start at once, and load their libraries while the cells are checked."""

    def __init__(self, places: list[dict[str, str]], trains: bool) -> None:
        """`places` has one environment per worker."""
        self._trains, self._started = trains, []
        self._idle = [self._start(place) for place in places]

    def play(self, jobs: Sequence[Job], home: Path, cache: Path) -> Iterator[tuple[Job, str]]:
        """Each job and its error, as they finish."""
        waiting = {gpu: [job for job in jobs[::-1] if job.on_gpu == gpu] for gpu in (False, True)}
        busy = {}

        def hand_out() -> None:
            for pipe, process, place in self._idle.copy():
                if job := next_job(waiting, place):
                    self._idle.remove((pipe, process, place))
                    busy[pipe] = process, place, job
                    with suppress(OSError):  # a dead worker shows when its pipe is read
                        pipe.send((job, home, cache))

        hand_out()
        while busy:
            ready: list[Any] = wait(list(busy))
            for pipe in ready:
                process, place, job = busy.pop(pipe)
                try:
                    error = pipe.recv()
                    self._idle.append((pipe, process, place))
                except (EOFError, OSError):
                    process.join()
                    self._idle.append(self._start(place))
                    error = (
                        f"its process died with status {process.exitcode}: out of memory, or a "
                        "script that calls fedmarket outside `if __name__ == '__main__':`"
                    )
                hand_out()
                yield job, error

    def close(self) -> None:
        """End the processes. A run that is under way is saved as interrupted."""
        for process in self._started:
            process.terminate()
        for process in self._started:
            process.join()

    def _start(self, place: dict[str, str]) -> tuple[Any, Any, dict[str, str]]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=serve, args=(theirs, self._trains))
        # A worker imports the user's script first, so its limits must be there from its birth.
        with _environment(place):
            process.start()
        theirs.close()
        self._started.append(process)
        return ours, process, place


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
