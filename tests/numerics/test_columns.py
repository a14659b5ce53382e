import mpmath
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from betahat.numerics.columns import columns_of


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def with_duplicates(X):
    """Store each entry as two halves, with the rows of each column in reverse."""
    n, p = X.shape
    rows = np.tile(np.arange(n)[::-1], 2 * p)
    halves = np.vstack((X[::-1], X[::-1])).T.ravel() / 2
    return scipy.sparse.csc_matrix((halves, rows, 2 * n * np.arange(p + 1)), shape=X.shape)


LAYOUTS = {
    "rows": read_only,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "csr": scipy.sparse.csr_array,
    "coo": scipy.sparse.coo_matrix,
    "duplicates": with_duplicates,
}


@pytest.fixture(params=LAYOUTS)
def layout(request):
    return LAYOUTS[request.param]


def exact_mean_and_sd(x, w):
    with mpmath.workdps(60):
        mean = mpmath.fdot(w, x) / mpmath.fsum(w)
        variance = mpmath.fdot(w, [(value - mean) ** 2 for value in x]) / mpmath.fsum(w)
        return float(mean), float(mpmath.sqrt(variance))


def test_means_and_sds_are_right_at_any_scale_or_offset(layout):
    random = np.random.default_rng(0)
    X = (random.normal(size=(40, 5)) + np.array([3, 1e9, 3, 3, 3])) * [1, 1, 1e-170, 1e170, 1]
    X[::2, 4] = 0
    w = random.random(40) * (np.arange(40) % 5 > 0)
    columns = columns_of(layout(X), np.zeros(40), None).reweighted(w)
    mean, sd = np.transpose([exact_mean_and_sd(x.tolist(), w.tolist()) for x in X.T])
    assert_allclose(columns.mean, mean, rtol=1e-14)
    assert_allclose(columns.sd, sd, rtol=1e-13)
    assert (columns.n, columns.p) == (32, 5)


def test_a_column_that_is_constant_where_there_is_weight_has_sd_zero(layout):
    X = np.column_stack(([0.1] * 7, [0.0] * 7, [9.0] + [0.3] * 6, [0.3, 0.1 + 0.2] * 3 + [0.3]))
    columns = columns_of(layout(X), np.zeros(7), np.arange(7.0))
    assert_array_equal(columns.sd, 0)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 3])
def test_a_value_that_is_not_finite_shows_in_its_own_column(layout, bad, row):
    X = np.arange(12.0).reshape(4, 3)
    X[row, 1] = bad
    columns = columns_of(layout(X), np.zeros(4), None)
    assert_array_equal(np.isfinite(columns.mean + columns.sd), [True, False, True])


def test_the_input_is_neither_copied_nor_changed():
    X = np.random.default_rng(1).normal(size=(6, 3))
    assert columns_of(X, np.zeros(6), None).X is X
    untidy = with_duplicates(X)
    indices, data = untidy.indices.copy(), untidy.data.copy()
    assert_array_equal(columns_of(untidy, np.zeros(6), None).X.toarray(), X)
    assert_array_equal(untidy.indices, indices)
    assert_array_equal(untidy.data, data)
