"""Many small problems at once, against exact arithmetic."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from betahat.numerics.batch import solve_batch


def solved(problems, intercept=True):
    """Solve tables of [X y], each shifted by its means if there is an intercept."""
    shifts, sums = [], []
    for table in problems:
        shift = np.append(0, table.mean(axis=0) * intercept)
        Z = np.column_stack((np.ones(len(table)), table)) - shift
        shifts.append(shift)
        sums.append((Z.T @ Z)[np.tril_indices(len(shift))])
    n = np.array([len(table) for table in problems])
    return solve_batch(n, np.array(shifts), np.array(sums), intercept)


def exact(table, intercept):
    """Return the coefficients of the first n terms, their errors at σ = 1, and the RSS."""
    X = np.column_stack((np.ones(len(table)), table[:, :-1]))[:, 0 if intercept else 1 :]
    with mpmath.workdps(60):
        A, y = mpmath.matrix(X[:, : len(X)].tolist()), mpmath.matrix(table[:, -1].tolist())
        inverse = (A.T * A) ** -1
        coef = inverse * A.T * y
        errors = [float(mpmath.sqrt(inverse[j, j])) for j in range(A.cols)]
        return np.array(coef.tolist(), float)[:, 0], errors, float(mpmath.norm(y - A * coef) ** 2)


@pytest.mark.parametrize("p", [1, 2, 6])
@pytest.mark.parametrize("intercept", [True, False])
def test_what_is_not_doubtful_has_eleven_digits(p, intercept):
    rng = np.random.default_rng(p)
    problems = []
    for _ in range(61):
        table = rng.normal(size=(rng.integers(2, 20), p + 1))
        table += rng.normal(size=(len(table), 1)) * 10 ** rng.uniform(-1, 3)
        problems.append(
            (table + rng.choice([0, 1e6 * intercept])) * 10 ** rng.uniform(-5, 5, p + 1)
        )
    fits, first = solved(problems, intercept), 0 if intercept else 1
    assert 5 < fits.doubtful.sum() < 40
    for g in np.flatnonzero(~fits.doubtful):
        coef, errors, rss = exact(problems[g], intercept)
        stop = first + len(coef)
        assert np.isnan(fits.coef[g, stop:]).all()
        assert_allclose(fits.unit_errors[g, first:stop], errors, rtol=1e-11)
        scaled_error = np.abs(fits.coef[g, first:stop] - coef) / errors
        assert scaled_error.max() < 1e-11 * np.abs(coef / errors).max()
        assert fits.rss[g] == pytest.approx(rss, rel=1e-11, abs=1e-30 * fits.tss[g])


def test_a_hard_problem_is_doubtful_and_spoils_no_neighbour():
    plain = np.random.default_rng(0).normal(size=(12, 3))
    x, _, y = plain.T
    hard = [
        np.column_stack((x, 2 * x, y)),
        np.column_stack((x, np.full(12, 0.1), y)),
        np.column_stack((x, y, x + y)),
        plain * [1e-170, 1, 1],
        plain * [1, 1, 1e120],
        plain + np.array([1e14, 0, 0]),
    ]
    fits = solved([plain, *hard, plain])
    assert fits.doubtful.tolist() == [False, *[True] * len(hard), False]
    assert_allclose(fits.coef[[0, -1]], [exact(plain, True)[0]] * 2, rtol=1e-13)
