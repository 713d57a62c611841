"""Sharing independent work among the host's cores. NumPy and XLA release the interpreter's lock, so threads suffice."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar, cast

T = TypeVar("T")

_MOST_FOR_SLICES = 4
"""Folds run side by side too, and more threads would only wait for the interpreter's lock."""


_TURN = threading.RLock()


@contextmanager
def in_turn() -> Iterator[None]:
    """Around a loop over many small arrays. Two such loops at once take several times as long as one after the other.

    Nothing inside may wait for another thread.
    """
    with _TURN:
        yield


class cached_in_turn(cached_property[T]):
    """A `cached_property` that is worked out `in_turn`, and so only once."""

    def __get__(self, instance: Any, owner: Any = None) -> T:  # type: ignore[override]
        with _TURN:
            return cast(T, super().__get__(instance, owner))


def cpu_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(function: Callable[..., T], *arguments: Iterable[Any], threads: int | None = None) -> list[T]:
    """`map`, on a thread for each core."""
    if threads == 1:
        return list(map(function, *arguments))
    with workers(threads) as pool:
        return list(pool.map(function, *arguments))


def map_slices(function: Callable[[slice], T], rows: range, size: int) -> Iterator[T]:
    """`function` of `rows` in slices of `size`, in order, on several threads.

    >>> list(map_slices(lambda part: sum(range(10)[part]), range(1, 6), 2))
    [3, 7, 5]
    """
    with workers(min(cpu_cores(), _MOST_FOR_SLICES)) as pool:
        yield from pool.map(function, (slice(first, min(first + size, rows.stop)) for first in rows[::size]))


def in_the_background(function: Callable[..., T], *arguments: Any, wait: bool = False) -> Future[T]:
    """With `wait`, as where memory is short, it is over by the time that this returns."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments)
    pool.shutdown(wait)
    return future


def after(first: Future[Any], step: Callable[[], T]) -> T:
    first.result()
    return step()


@contextmanager
def workers(threads: int | None = None) -> Iterator[Executor]:
    """A thread for each core. Leaving, as by an error or Ctrl-C, does not wait for the calls that are under way."""
    pool = ThreadPoolExecutor(threads or cpu_cores())
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
