"""Hold BLAS to one thread while betahat runs its own, and then put it back as it was."""

import functools
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

Settings = list[tuple[Any, int]]  # libraries, and a count of threads for each


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """A limit for the whole process lasts until its last holder leaves."""
    shared = _shared
    with shared.lock:
        if shared.holders == 0:
            shared.before = _limit(_libraries().per_process)
        shared.holders += 1
    own = limit_this_thread()
    try:
        yield
    finally:
        _apply(own)
        with shared.lock:
            shared.holders -= 1
            if shared.holders == 0:
                _apply(shared.before)


def limit_this_thread() -> Settings:
    """Limit the libraries that keep a count for each thread, and return their settings."""
    return _limit(_libraries().per_thread)


class _Libraries(NamedTuple):
    per_process: list[Any]
    per_thread: list[Any]


@functools.cache
def _libraries() -> _Libraries:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    per_thread = [each for each in found if _counts_per_thread(each.info())]
    return _Libraries([each for each in found if each not in per_thread], per_thread)


def _counts_per_thread(info: dict[str, Any]) -> bool:
    layer = info.get("threading_layer")
    return bool(
        info["internal_api"] == "mkl" or (info["internal_api"], layer) == ("openblas", "openmp")
    )


def _limit(libraries: Iterable[Any]) -> Settings:
    before = [(each, each.num_threads) for each in libraries]
    _apply([(each, 1) for each, _ in before])
    return before


def _apply(settings: Settings) -> None:
    for library, count in settings:
        library.set_num_threads(count)
        # From 3.8 on, threadpoolctl would otherwise ignore all other threads' settings of OpenBLAS.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


class _Shared:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.before: Settings = []


def _release_in_child() -> None:
    """A forked child has none of its parent's threads, so nobody is left to release BLAS."""
    global _shared
    if _shared.holders:
        _apply(_shared.before)
    _shared = _Shared()


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _shared.lock.acquire(),
        after_in_parent=lambda: _shared.lock.release(),
        after_in_child=_release_in_child,
    )
