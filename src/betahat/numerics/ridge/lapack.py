"""LAPACK routines that SciPy wraps without releasing the GIL, called so that they do.

Threads can then run them side by side, and Ctrl-C need not wait for them.
"""

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from numba.extending import get_cython_function_address

from betahat.array_types import Floats
from betahat.runtime.blas_threads import single_threaded_blas

_BLOCK = 32  # the work space of a blocked routine, in columns


class Reflections(NamedTuple):
    """An orthogonal matrix as LAPACK stores it."""

    vectors: Floats
    factors: Floats


def tridiagonalise(A: Floats) -> tuple[Reflections, Floats, Floats]:
    """Return Q and the two diagonals of T with A = QTQᵀ. The symmetric A is overwritten."""
    A, n = np.require(A, np.float64, ["C", "W"]), len(A)
    diagonal, beside, factors, work = np.empty(n), np.empty(n), np.empty(n), np.empty(n * _BLOCK)
    _call("dsytrd", "L", n, A, n, diagonal, beside, factors, work, len(work))
    return Reflections(A, factors), diagonal, beside[:-1]


def reflect(Q: Reflections, rows: Floats, transpose: bool) -> Floats:
    """Return Q, or Qᵀ, times each of the rows, which are overwritten."""
    rows = np.require(rows, np.float64, ["C", "W"])
    count, n = rows.shape
    # Without work space LAPACK applies the reflections one by one, which suits a single row.
    work = np.empty(1 if count == 1 else (count + 5 * _BLOCK) * _BLOCK)
    way = "T" if transpose else "N"
    _call("dormtr", "L", "L", way, n, count, Q.vectors, n, Q.factors, rows, n, work, len(work))
    return rows


def inverse_cholesky(A: Floats) -> Floats | None:
    """Return L⁻¹ for A = LLᵀ, or None if A is not positive definite. A is overwritten."""
    A, n = np.require(A, np.float64, ["C", "W"]), len(A)
    # LAPACK reads by columns, so its upper triangle is the lower one here.
    with single_threaded_blas():
        failed = _call("dpotrf", "U", n, A, n) or _call("dtrtri", "U", "N", n, A, n)
    return None if failed else np.tril(A)


def jacobi_svd(A: Floats) -> tuple[Floats, Floats, Floats] | None:
    """Return the thin SVD U, s, V of a tall matrix, or None if the iteration fails.

    Small singular values keep their digits, however unlike the sizes of the rows and columns
    (Drmač and Veselić 2008).
    """
    m, n = A.shape
    # Each reflection must pivot on a row that is still large by then, which elimination finds.
    # LAPACK's own sorting of the rows would pick one that has cancelled.
    by_size = A[:, np.argsort(-np.abs(A).max(axis=0))]
    place = scipy.linalg.lu(by_size, p_indices=True, overwrite_a=True, check_finite=False)[0]
    A = np.asfortranarray(A[np.argsort(place)])
    U, s, V = np.zeros((m, n), order="F"), np.zeros(n), np.zeros((n, n), order="F")
    work, int_work = np.zeros(2 * m + 6 * n + 2 * n * n + 7), np.zeros(m + 3 * n + 3, np.intc)
    options = "CUVNNN"  # graded columns; both sets of vectors; leave tiny values as they are
    if _call("dgejsv", *options, m, n, A, m, s, U, m, V, n, work, len(work), int_work):
        return None
    return U[place], s * (work[0] / work[1]), V


def _call(name: str, *arguments: str | int | np.ndarray) -> int:
    """Call a routine with all its arguments but the last, and return that one, its status."""
    status = ctypes.c_int()
    _routine(name)(*map(_pointer, arguments), ctypes.byref(status))
    return status.value


def _pointer(argument: str | int | np.ndarray) -> Any:
    if isinstance(argument, str):
        return argument.encode()
    if isinstance(argument, int):
        return ctypes.byref(ctypes.c_int(argument))
    return ctypes.c_void_p(argument.ctypes.data)


@functools.cache
def _routine(name: str) -> Any:
    return ctypes.CFUNCTYPE(None)(get_cython_function_address("scipy.linalg.cython_lapack", name))
