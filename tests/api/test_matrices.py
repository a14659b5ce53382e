"""The matrices behind a fit, against the textbook's formulas and exact fractions."""

import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import betahat as bh

POINTS = {"x": [1, 3, 4], "y": [3.1, 10.5, 17.6], "z": [2, 6, 8]}


def test_three_points_by_hand():
    found = bh.ols("y ~ x", POINTS).matrices()
    assert found.X.tolist() == [[1, 1], [1, 3], [1, 4]]
    assert found.y.tolist() == POINTS["y"]
    assert_allclose(found.XtX, [[3, 8], [8, 26]], 1e-15)
    assert_allclose(found.Xty, [31.2, 105], 1e-15)
    assert_allclose(found.determinant, 14, 1e-14)
    assert_allclose(found.inverse * 14, [[26, -8], [-8, 3]], 1e-14)
    assert_allclose(found.hat * 14, [[13, 3, -2], [3, 5, 6], [-2, 6, 10]], 1e-13)
    assert_allclose(found.rss([0, 4]), float(Fraction(81 + 225 + 256, 100)))
    assert "det(XᵀX) = 3 × 26 − 8² = 14" in str(found)
    assert r"\begin{bmatrix} 3 & 8 \\ 8 & 26 \end{bmatrix}" in found._repr_latex_()
    assert "<mtd><mn>26</mn></mtd>" in found._repr_html_()
    assert "<mtext>Xᵀy =</mtext>" in found._repr_html_()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("width", "options"),
    [(3, None), (3, {}), (40, {}), (3, {"loss": "sum", "standardize": False})],
)
def test_they_solve_the_fit(rng, form, intercept, width, options):
    X, y, w = rng.normal(2, 3, (25, width)), rng.normal(size=25), rng.uniform(1, 3, 25)
    D = np.c_[np.ones(25), X][:, 0 if intercept else 1 :]
    added = np.zeros(D.shape[1])
    if options is None:
        fit = bh.ols(form(X), y, weights=w, intercept=intercept)
    else:
        fit = bh.ridge(form(X), y, weights=w, intercept=intercept, lam=0.7, **options)
        added[-width:] = (
            0.7 if options else 0.7 * w.sum() * np.cov(X.T, ddof=0, aweights=w).diagonal()
        )
    found, A = fit.matrices(), D.T * w @ D + np.diag(added)
    assert_allclose(found.X, D)
    assert_allclose(found.XtX + found.penalty, A, atol=1e-10)
    assert_allclose(found.inverse @ A, np.eye(len(A)), atol=1e-10)
    assert_allclose(found.inverse @ found.Xty, fit.table()["estimate"], atol=1e-9)
    assert_allclose(found.hat @ y, fit.fitted, atol=1e-9)
    assert_allclose(found.determinant, np.linalg.det(A))
    assert_allclose(found.condition_number, np.linalg.cond(A))
    b = rng.normal(size=(4, 5, len(A)))
    assert_allclose(found.rss(b), (y - b @ D.T) ** 2 @ w)
    assert max(map(len, str(found).splitlines())) <= 80


def test_an_ill_conditioned_inverse_keeps_its_digits():
    x = np.linspace(1, 2, 12)
    X = np.vander(x, 7, increasing=True)
    found = bh.ols(X[:, 1:], np.sin(9 * x)).matrices()
    with mpmath.workdps(60):
        A = mpmath.matrix(X.tolist()).T * mpmath.matrix(X.tolist())
        inverse, determinant = np.array((A**-1).tolist(), float), float(mpmath.det(A))
    assert_allclose(found.inverse, inverse, 1e-11)
    assert_allclose(found.determinant, determinant, 1e-11)


def test_a_singular_system_names_its_dependency():
    found = bh.ols("y ~ x + z + I(x - 5)", POINTS).matrices()
    assert (found.determinant, found.condition_number) == (0, np.inf)
    assert "z = 2 x in every row" in str(found)
    with pytest.raises(bh.BetahatError, match=r"z = 2 x in every row. I\(x - 5\) = − 5 \+ x in"):
        _ = found.inverse
    assert_allclose(found.hat, bh.ols("y ~ x", POINTS).matrices().hat)


def test_the_lasso_has_sums_but_no_hat_matrix():
    found = bh.lasso("y ~ x", POINTS, lam=1, standardize=False).matrices()
    assert_allclose(found.XtX, [[3, 8], [8, 26]])
    assert "found by descent" in str(found)
    with pytest.raises(bh.BetahatError, match="no hat matrix"):
        _ = found.hat


def test_what_is_too_large_or_not_at_hand_is_refused(rng):
    x = rng.normal(size=20_000)
    fit = bh.ols(x, x + rng.normal(size=len(x)))
    with pytest.raises(bh.BetahatError, match="20,000 × 20,000, which is too large"):
        _ = fit.matrices().hat
    with pytest.raises(bh.BetahatError, match="too large to hold"):
        bh.ridge(rng.normal(size=(5, 10_001)), x[:5], lam=1).matrices()
    with pytest.raises(bh.BetahatError, match="each of the 2 terms"):
        fit.matrices().rss([1])
    without_rows = pickle.loads(pickle.dumps(fit)).matrices()
    assert_allclose(without_rows.XtX, fit.matrices().XtX)
    assert "det(XᵀX)" in str(without_rows)
    with pytest.raises(bh.BetahatError, match="training rows"):
        _ = without_rows.X
    with pytest.raises(bh.BetahatError, match="absorbed effects"):
        bh.ols("y ~ x | g", {"y": x[:9], "x": x[9:18], "g": [1, 2, 3] * 3}).matrices()
