"""The cache of compiled kernels, each case in a process of its own with a package of two files."""

import os
import subprocess
import sys

import pytest

KERNEL = """
from betahat.numerics.kernel import kernel
from betahat.sizes import doubled

@kernel()
def answer(x: int) -> int:
    return doubled(x)
"""
SIZES = """
from betahat.numerics.kernel import step
from betahat.constants import FACTOR

@step()
def doubled(x):
    return FACTOR * x
"""
CALL = """
import betahat
betahat.__path__.append(".")
import betahat.unrelated
from betahat.example import answer
print("answer", answer(21))
"""


@pytest.fixture
def run(tmp_path):
    """Return a function that calls the kernel after some other code, and returns all it prints."""
    files = {"example": KERNEL, "sizes": SIZES, "constants": "FACTOR = 2", "unrelated": ""}
    for name, source in files.items():
        (tmp_path / f"{name}.py").write_text(source)
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DEBUG_CACHE": "1"}

    def run(before="", **environment):
        command = [sys.executable, "-B", "-c", before + CALL]
        environment = os.environ | cache | environment
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    return run


def test_a_kernel_is_compiled_again_only_when_a_module_that_it_reaches_changes(run, tmp_path):
    assert "data saved" in run()
    (tmp_path / "unrelated.py").write_text("NEW = 1")
    assert "data loaded" in run()
    (tmp_path / "constants.py").write_text("FACTOR = 3")
    assert "answer 63" in run()


def test_a_damaged_cache_is_passed_over(run, tmp_path):
    run()
    (code,) = (tmp_path / "cache").rglob("*.nbc")
    code.write_bytes(code.read_bytes()[:100])
    assert "answer 42" in run()


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_cache_folder_is_survived(run):
    printed = run("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))")
    assert "answer 42" in printed
    assert "data saved" not in printed


def test_the_width_of_a_register_is_the_targets(run):
    show = "from betahat.numerics.products.lanes import LANES; print('lanes', LANES)"
    assert "lanes 4" in run(show, NUMBA_CPU_NAME="generic")


RENAMED = """
import builtins
real_import = builtins.__import__
def import_but_no_internals(name, scope=None, *more, **named):
    if name.startswith("numba.core") and (scope or {}).get("__name__", "").startswith("betahat"):
        raise ImportError(name)
    return real_import(name, scope, *more, **named)
builtins.__import__ = import_but_no_internals
"""
FIT = """
import betahat as bh
from betahat.numerics.numba_internals import on_first_compile
with on_first_compile(print):
    print("slope", bh.ols([1, 2, 3, 4], [1, 2, 2, 5]).coef[0])
"""


def test_fits_run_and_are_cached_when_numbas_internals_are_renamed(run):
    printed = run(RENAMED + FIT)
    assert "slope 1.2\n" in printed
    assert "data saved" in printed
