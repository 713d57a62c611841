"""Sharing independent work among the host's cores. NumPy and XLA release the interpreter's lock, so threads suffice."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def cpu_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(function: Callable[..., T], *arguments: Iterable[Any], threads: int | None = None) -> list[T]:
    """`map`, on a thread for each core. An error or Ctrl-C does not wait for the calls that are under way."""
    pool = ThreadPoolExecutor(threads or cpu_cores())
    try:
        return list(pool.map(function, *arguments))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
