"""Let work on other threads stop soon after its caller has, on Ctrl-C say."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextlib import closing
from typing import TypeVar

from betahat.parallel import map_in_order

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()


def map_watched(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map on threads. Once the caller has left, `check_cancelled` raises in those still running."""
    abandoned = threading.Event()
    outer = getattr(_this_thread, "events", ())

    def watched(item: Item) -> Result:
        _this_thread.events = (*outer, abandoned)
        try:
            return function(item)
        finally:
            _this_thread.events = outer

    try:
        with closing(map_in_order(watched, items)) as results:
            return list(results)
    finally:
        abandoned.set()


def check_cancelled() -> None:
    if any(event.is_set() for event in getattr(_this_thread, "events", ())):
        raise CancelledError
