"""The hand-vectorised products against plain NumPy, at sizes that leave ragged edges."""

import numpy as np
import pytest

from betahat.numerics.products.blas import blas_sums
from betahat.numerics.products.narrow import narrow_sums
from betahat.numerics.products.skinny import few_times

LAYOUTS = {
    "row-major": np.ascontiguousarray,
    "column-major": np.asfortranarray,
    "strided": lambda a: np.repeat(np.repeat(a, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("picked", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "p", "outputs"), [(3, 1, 1), (131, 9, 1), (2061, 22, 3)])
@pytest.mark.parametrize("route", [narrow_sums, blas_sums])
def test_float64_sums(route, n, p, outputs, weighted, picked, layout, monkeypatch):
    monkeypatch.setattr("betahat.numerics.products.blas._HOST_TILE_VALUES", 1000)
    rng = np.random.default_rng(n)
    X, Y = rng.normal(size=(n, p)), rng.normal(size=(n, outputs))
    w = rng.uniform(0.1, 3, n) if weighted else None
    rows = np.arange(0, n, 2) if picked else None
    shift = np.r_[0.0, rng.normal(size=p + outputs)]

    sums = route(LAYOUTS[layout](X), LAYOUTS[layout](Y), w, rows, shift)

    used = slice(None) if rows is None else rows
    Z = (np.c_[np.ones(n), X, Y] - shift)[used]
    np.testing.assert_allclose(sums, Z.T * (w[used] if weighted else 1) @ Z, atol=1e-10)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("count", "depth", "width"), [(1, 40, 200), (3, 17, 301), (17, 5003, 1), (24, 301, 1999)]
)
def test_few_rows_times_a_matrix(count, depth, width, layout, monkeypatch):
    monkeypatch.setattr("betahat.numerics.products.skinny._IN_CACHE", 0)
    rng = np.random.default_rng(count)
    few, matrix = rng.normal(size=(count, depth)), rng.normal(size=(depth, width))
    np.testing.assert_allclose(few_times(few, LAYOUTS[layout](matrix)), few @ matrix, atol=1e-10)
