import _thread
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import betahat as bh
from betahat.runtime.blas_threads import single_threaded_blas
from betahat.runtime.parallel import interruptible, map_in_order, worker_count

SET_UP = """
import numpy as np, betahat as bh
X = np.random.default_rng(0).normal(size=(60_000, 31))
answer = lambda: bh.ols(X[:, 1:], X[:, 0], vcov="HC1").se.tobytes().hex()
"""
FORK_DURING_FITS = """
import os, signal, threading, threadpoolctl
threads = lambda: [each["num_threads"] for each in threadpoolctl.threadpool_info()]
expected, before, done = answer(), threads(), threading.Event()
def keep_fitting():
    while not done.is_set():
        answer()
threading.Thread(target=keep_fitting).start()
for _ in range(8):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if answer() == expected and threads() == before else 1)
    print(os.waitpid(child, 0)[1], end="")
done.set()
"""


def run(code, **environment):
    command = [sys.executable, "-W", "ignore", "-c", SET_UP + code]
    return subprocess.check_output(command, text=True, env=os.environ | environment, timeout=300)


def test_fits_from_several_threads_agree_and_leave_blas_as_it_was(rng):
    X, y = rng.normal(size=(60_000, 30)), rng.normal(size=60_000)
    jobs = [
        lambda: bh.ols(X, y, vcov="HC3").se,
        lambda: bh.lasso(X, y).cv.mean,
        lambda: bh.ridge(X, y).coef,
    ]
    expected = [job() for job in jobs]
    before = threadpool_info()
    with ThreadPoolExecutor(6) as pool:
        for i, found in enumerate(pool.map(lambda job: job(), jobs * 4)):
            assert_allclose(found, expected[i % 3], rtol=1e-12)
    assert threadpool_info() == before


def test_blas_is_restored_whichever_thread_leaves_last():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    bh.ols(np.arange(3), np.arange(3))
    before, first, last = counts(), single_threaded_blas(), single_threaded_blas()
    with ThreadPoolExecutor(1) as other:
        with first:
            other.submit(last.__enter__).result()
        assert other.submit(counts).result() == {1}
        other.submit(last.__exit__, None, None, None).result()
        assert counts() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_child_forked_in_mid_fit_gives_the_same_answer():
    assert run(FORK_DURING_FITS) == "0" * 8


def test_a_fit_may_outlive_the_main_thread():
    code = """
import threading
expected = answer()
def later():
    threading.main_thread().join()
    print(answer() == expected)
threading.Thread(target=later).start()
"""
    assert run(code) == "True\n"


def test_the_count_of_threads_changes_no_bit():
    assert run("print(answer())", BETAHAT_THREADS="1") == run(
        "print(answer())", BETAHAT_THREADS="5"
    )


def test_a_failure_stops_the_work_and_restores_blas():
    bh.ols(np.arange(3), np.arange(3))
    started, before = [], threadpool_info()

    def work(item):
        started.append(item)
        return 1 / (item - 2)

    with pytest.raises(ZeroDivisionError):
        list(map_in_order(work, range(10_000)))
    assert len(started) < 1000
    assert threadpool_info() == before


@pytest.fixture
def long_call():
    """Return a call that presses Ctrl-C as Windows delivers it, without waking a waiting thread."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    release, finished = threading.Event(), []

    def call(press=True):
        if press:
            release.wait(0.05)  # for the main thread to start waiting
            _thread.interrupt_main()
            finished.append(release.wait(30))

    yield call
    signal.signal(signal.SIGINT, before)
    waited_for = bool(finished)
    release.set()
    assert not waited_for


def test_a_long_call_is_left_running_on_ctrl_c(long_call):
    with pytest.raises(KeyboardInterrupt):
        interruptible(5000, long_call)
    assert interruptible(5000, threading.get_ident) != threading.get_ident()


def test_a_pass_is_left_running_on_ctrl_c(long_call, monkeypatch):
    monkeypatch.setenv("BETAHAT_THREADS", "2")
    with pytest.raises(KeyboardInterrupt):
        list(map_in_order(long_call, [True, False]))


def test_joblibs_workers_keep_to_their_share_of_the_cores(monkeypatch):
    monkeypatch.delenv("BETAHAT_THREADS", raising=False)
    with joblib.parallel_config("loky", n_jobs=2, inner_max_num_threads=1):
        assert joblib.Parallel()(joblib.delayed(worker_count)() for _ in range(2)) == [1, 1]


@pytest.mark.parametrize(
    ("own", "openmp", "expected"),
    [("", "", 8), ("", "1", 1), ("", "4,2", 4), ("", "64", 8), ("", "many", 8), ("3", "1", 3)],
)
def test_the_count_of_threads(own, openmp, expected, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8), raising=False)
    monkeypatch.setenv("BETAHAT_THREADS", own)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert worker_count() == expected
