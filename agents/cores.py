"""Spreading large array work over the cores. numpy lets other threads run while it computes."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 4
"""More would mostly wait for each other's Python."""


def cores() -> int:
    """How many this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def on_cores(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, on no more threads than OMP_NUM_THREADS allows, as a sweep sets it for its workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    threads = min(int(limit) if limit.isdecimal() else cores(), len(items), _MOST_THREADS)
    if threads < 2:
        return list(map(work, items))
    context = copy_context()  # which holds numpy's settings for errors
    with ThreadPoolExecutor(threads, "fedmarket") as pool:
        return list(pool.map(lambda item: context.copy().run(work, item), items))
