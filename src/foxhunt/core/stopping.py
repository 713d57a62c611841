"""Catching Ctrl-C and SIGTERM, so that work can stop at a safe place."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def catching_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Inside, `handle` is given each signal's number. Off the main thread, which gets no signals, nothing changes."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: handle(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
