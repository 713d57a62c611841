"""Progress on standard error: bars in a terminal, and plain lines in a log. A task that is soon over never shows."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, Task, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn

from foxhunt.core.text import printable

from_the_command_line = False
"""Whether progress shows unless it is turned off."""

_TICK, _SOON, _QUIET = 0.25, 1.0, 4.0
"""Seconds: between looks, before a bar appears, and that a log may go without a line at first."""
_open: list["_Display | None"] = []


class _Display:
    def __init__(self) -> None:
        console = Console(stderr=True, markup=False, highlight=False, force_jupyter=False)
        columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn())
        self.bars = Progress(
            *columns, console=console, transient=True, redirect_stdout=False, speed_estimate_period=600
        )
        self.done, self.last_line = threading.Event(), time.monotonic()

    def say(self, text: str) -> None:
        self.bars.console.print(printable(text), soft_wrap=True)
        self.last_line = time.monotonic()

    def watch(self) -> None:
        while not self.done.wait(_TICK):
            whole, *tasks = self.bars.tasks
            shown = [task for task in tasks if (task.elapsed or 0) > _SOON]
            if self.bars.console.is_terminal and (whole.elapsed or 0) > _SOON:
                for task in (whole, *tasks):
                    task.visible = task in (shown or [whole])
                self.bars.start()
            elif time.monotonic() - self.last_line > max(_QUIET, (whole.elapsed or 0) / 20):
                self.say(_in_words((shown or tasks or [whole])[-1]))
        if self.bars.live.is_started:
            self.bars.stop()


def _in_words(task: Task) -> str:
    share = f"{task.percentage:.0f}% after " if task.total else ""
    left = f", {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
    return f"{task.description}: {share}{timedelta(seconds=round(task.elapsed or 0))}{left}"


@contextmanager
def showing(shown: bool | None = None) -> Iterator[None]:
    """Around a job. By default it shows at a prompt and in a notebook, which set `sys.ps1`. The outermost decides."""
    if _open:
        yield
        return
    display = _Display() if (from_the_command_line or hasattr(sys, "ps1") if shown is None else shown) else None
    _open.append(display)
    if display:
        display.bars.add_task("Working", total=None, visible=False)
        (watcher := threading.Thread(target=display.watch, name="progress", daemon=True)).start()
    try:
        yield
    finally:
        _open.remove(display)
        if display:
            display.done.set()
            watcher.join()


def say(text: str, *, only_in_a_log: bool = False) -> None:
    for display in filter(None, _open[:1]):
        if not (only_in_a_log and display.bars.console.is_terminal):
            display.say(text)


@contextmanager
def task(name: str, total: int | None = None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """It gives a function to call with how much more is done. Tasks may be within each other, and on any thread."""
    display = next(iter(_open), None)
    if display is None:
        yield lambda _: None
        return
    number = display.bars.add_task(name, total=total, completed=done, visible=False)
    try:
        yield lambda more: display.bars.advance(number, more)
    finally:
        display.bars.remove_task(number)
