"""A progress bar on a terminal's standard error, for work that turns out to be long."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")

PATIENCE_SECONDS = 0.7
_showing = threading.Lock()  # the outermost long job owns the line


def tracked(
    items: Iterable[Item], unit: str, total: int | None, size: Callable[[Item], int]
) -> Iterator[Item]:
    """Yield the items, counting `size(item)` of `unit` for each. `total` may be unknown."""
    began, done = time.monotonic(), 0
    bar: Any = None
    try:
        for item in items:
            yield item
            done += size(item)
            if bar is None and time.monotonic() - began > PATIENCE_SECONDS:
                bar = _start(unit, total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)
    finally:
        if bar is not None:
            bar.stop()
            _showing.release()


@contextmanager
def waiting() -> Iterator[None]:
    """Count the seconds of work that has no steps to count, whenever no bar is showing."""
    began, finished = time.monotonic(), threading.Event()

    def tick() -> None:
        while not finished.wait(1.0):
            if time.monotonic() - began > 1.5 and _showing.acquire(blocking=False):
                _write_line(f"Working… {time.monotonic() - began:.0f} s")
                _showing.release()

    clock = threading.Thread(target=tick, daemon=True)
    clock.start()
    try:
        yield
    finally:
        finished.set()
        clock.join()
        clear_line()


def clear_line() -> None:
    _write_line("")


def _write_line(text: str) -> None:
    """The cursor goes back to the start of the line, so that whatever comes next replaces it."""
    if sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        print(f"\r{text}\x1b[K\r", end="", file=sys.stderr, flush=True)


def _start(unit: str, total: int | None) -> Any:
    if not (sys.stderr and sys.stderr.isatty() and _showing.acquire(blocking=False)):
        return None
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

    bar = Progress(
        BarColumn(),
        "{task.completed:,} {task.description}",
        TimeElapsedColumn() if total is None else TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task(unit, total=total)
    bar.start()
    return bar
