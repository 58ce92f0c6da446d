"""Spreading large array work over the cores. numpy lets other threads run while it computes."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 4
"""More would mostly wait for each other's Python."""


@cache
def cores() -> int:
    """How many this process may use, within its affinity and its container's quota."""
    from joblib import cpu_count  # which is slow to load

    return cpu_count()


def on_cores(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, on no more threads than OMP_NUM_THREADS allows, as a sweep sets it for its workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    threads = min(len(items), _MOST_THREADS)
    if threads < 2 or (threads := min(int(limit) if limit.isdecimal() else cores(), threads)) < 2:
        return list(map(work, items))
    context = copy_context()  # which holds numpy's settings for errors
    with ThreadPoolExecutor(threads, "fedmarket") as pool:
        return list(pool.map(lambda item: context.copy().run(work, item), items))
