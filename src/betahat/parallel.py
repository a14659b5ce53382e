"""Ordered work on one thread per core, with BLAS held to one thread meanwhile."""

import functools
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def worker_count() -> int:
    """Return BETAHAT_THREADS if it is set, or else the cores that this process may use."""
    chosen = os.environ.get("BETAHAT_THREADS", "")
    if chosen.isdecimal() and int(chosen) > 0:
        return int(chosen)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@functools.cache
def _blas_controller() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _Shared:
    """What all fits in a process share. BLAS limits are process-wide, so holders are counted."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.blas_limit: Any = None
        self.pool = ThreadPoolExecutor(worker_count(), "betahat", _mark_worker)


def _mark_worker() -> None:
    _this_thread.is_worker = True


def _start_afresh_in_child() -> None:
    """A forked child has none of its parent's threads, so nobody is left to release BLAS."""
    global _shared
    if _shared.holders:
        _shared.blas_limit.restore_original_limits()
    _shared = _Shared()


_this_thread = threading.local()
_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _shared.lock.acquire(),
        after_in_parent=lambda: _shared.lock.release(),
        after_in_child=_start_afresh_in_child,
    )


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold every BLAS library to one thread, until the last holder leaves."""
    shared = _shared
    with shared.lock:
        if shared.holders == 0:
            shared.blas_limit = _blas_controller().limit(limits=1)
        shared.holders += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.holders -= 1
            if shared.holders == 0:
                shared.blas_limit.restore_original_limits()


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """Yield `function(item)` in order, reading no further ahead than the threads can work.

    A single item, or a call from a worker, runs on the calling thread. When the caller stops
    (on Ctrl-C, say) queued items are cancelled, and running ones are not waited for.
    """
    remaining = iter(items)
    first = deque(itertools.islice(remaining, 2))
    alone = len(first) < 2 or worker_count() == 1 or hasattr(_this_thread, "is_worker")
    # Popping lets go of the first items, which may be large.
    everything = itertools.chain((first.popleft() for _ in range(len(first))), remaining)
    if alone:
        yield from map(function, everything)
        return
    pending: deque[Future[Result]] = deque()
    ahead = worker_count() + 1
    with single_threaded_blas():
        try:
            for item in everything:
                pending.append(_shared.pool.submit(function, item))
                if len(pending) > ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def map_reduce(
    function: Callable[[Item], Result],
    merge: Callable[[Result, Result], Result],
    items: Iterable[Item],
) -> Result:
    """Merge `function(item)` from left to right, so the result never depends on the threads."""
    with closing(map_in_order(function, items)) as results:
        return functools.reduce(merge, results)


def for_spans(work: Callable[[slice], object], length: int, width: int, threads: bool) -> None:
    """Call `work` on slices of `length`, at most `width` long. Threads take them as they can."""
    spans = iter([slice(at, min(at + width, length)) for at in range(0, length, width)])
    lanes = min(worker_count(), -(-length // width)) if threads else 1
    list(map_in_order(lambda lane: [work(span) for span in spans], range(lanes)))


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
