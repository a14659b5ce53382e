"""Refuse work that needs Polars' threads in a forked process, where it would hang."""

import functools
import multiprocessing
import os
import threading

from betahat.errors import BetahatError

_IMPORTING_PROCESS = os.getpid()
_PATIENCE_SECONDS = 4


def check_not_forked() -> None:
    """Refuse to go on in a forked process where Polars would wait for its parent's threads."""
    # betahat may have been imported only after the fork.
    start_method = multiprocessing.get_start_method(allow_none=True)
    is_forked_worker = multiprocessing.parent_process() and start_method in (None, "fork")
    is_forked = is_forked_worker or os.getpid() != _IMPORTING_PROCESS
    if is_forked and _trial_query(os.getpid()).is_alive():
        raise BetahatError(
            "This process was forked from one that had used Polars, which betahat needs for "
            "this, and which hangs after a fork. Start the workers with "
            'multiprocessing.get_context("spawn"), or use joblib or threads.'
        )


@functools.cache
def _trial_query(process: int) -> threading.Thread:
    """Try a tiny query, once in each process. Polars cannot be asked if its threads live."""

    import polars as pl

    def query() -> None:
        pl.read_csv(b"a\n1\n2\n").lazy().unique().sort("a").collect(engine="streaming")

    thread = threading.Thread(target=query, daemon=True)
    thread.start()
    thread.join(_PATIENCE_SECONDS)
    return thread
