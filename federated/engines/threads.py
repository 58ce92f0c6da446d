"""Parallel work whose result does not depend on the number of cores.

Each tensor operation runs on one thread, and whole chunks of work go to the cores. That fixes the
order of every floating-point sum, and is faster than splitting small operations.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch

from ..errors import card_memory
from ..hardware import exact_arithmetic

Item = TypeVar("Item")
Result = TypeVar("Result")

_local = threading.local()


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Within this, torch's threads serve `spread` instead of single operations.

    Arithmetic is held to float32 too, and a GPU's convolutions to a fixed order.
    """
    if getattr(_local, "cores", 0):
        yield
        return
    _local.cores = cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with exact_arithmetic(), card_memory():
            yield
    finally:
        _local.cores = 0
        torch.set_num_threads(cores)


def spread(
    work: Callable[[Item], Result], items: Sequence[Item], parallel: bool = True
) -> Iterator[Result]:
    """`map`, in order, with few results held at a time. Use it inside `one_thread_each`."""
    cores = getattr(_local, "cores", 0)
    if not parallel or cores < 2 or len(items) < 2:
        yield from map(work, items)
        return
    running: deque[Future[Result]] = deque()
    for item in items:
        running.append(_pool(cores).submit(work, item))
        if len(running) > 2 * cores:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


@cache
def _pool(cores: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores, "fedmarket", _start_worker)


def _start_worker() -> None:
    torch.get_num_threads()  # a thread's first call applies the default, which would undo ours
    torch.set_num_threads(1)
    _local.cores = 1
