"""Each drawn contour has one RSS, worked out from the rows, and touches the penalty's region."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from tests.views import drawn


@pytest.fixture
def rows(rng):
    X = rng.normal(size=(60, 3)) @ [[1, 2, 0], [0, 3, 0.1], [0, 0, 1]] + 4
    return X, X @ [3, 0.6, 0.3] + rng.normal(size=60), rng.uniform(1, 2, 60)


def profiled_rss(X, y, w, slopes):
    residuals = y - slopes @ X.T
    residuals = residuals - np.average(residuals, axis=-1, weights=w)[..., None]
    return residuals**2 @ w


def test_a_line_s_contours_are_in_its_intercept_and_slope(rows):
    X, y, w = rows
    fit = bh.ols(X[:, 0], y, weights=w)
    (ax,) = fit.plot("rss").axes
    assert_allclose(drawn.points(ax), [[fit.intercept, *fit.coef]])
    for k, line in enumerate(ax.lines, 1):
        b0, b1 = line.get_xydata().T[..., None]
        assert_allclose((y - b0 - b1 * X[:, 0]) ** 2 @ w, fit.rss + (k * fit.sigma) ** 2)
    assert k == 4


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_contour_touches_the_region_at_the_fit(rows, standardize, l1_ratio):
    X, y, w = rows
    options = {"l1_ratio": l1_ratio, "standardize": standardize, "penalty_factor": [1, 2, 1]}
    fit = bh.lasso(X, y, weights=w, lam=0.8, **options)
    (ax,) = fit.plot("rss", terms=["x1", "x2"]).axes
    unit = np.sqrt(np.cov(X.T, ddof=0, aweights=w).diagonal()[:2]) if standardize else np.ones(2)

    def rss(points):
        return profiled_rss(X, y, w, np.c_[points / unit, np.full(len(points), fit.coef[2])])

    def penalty(points):
        return (l1_ratio * np.abs(points) + (1 - l1_ratio) * points**2 / 2) @ [1, 2]

    own = fit.coef[None, :2] * unit
    edge = drawn.labelled(ax, "no larger penalty").get_paths()[0].vertices
    assert_allclose(rss(drawn.labelled(ax, "RSS").get_xydata()), rss(own)[0])
    assert_allclose(penalty(edge), penalty(own)[0])
    assert 1 - 1e-7 <= rss(edge).min() / rss(own)[0] < 1.01
    assert ax.get_aspect() == 1
    assert drawn.collisions(ax.figure) == []


def test_dependent_columns_make_a_valley(rows):
    X, y, _ = rows
    fit = bh.ols(X[:, [0, 0]] * [1, 2], y)
    b1, b2 = fit.plot("rss").axes[0].lines[-1].get_xydata().T
    assert_allclose(b1 + 2 * b2, fit.coef[0])


def test_it_says_when_there_are_not_two_coefficients(rows):
    X, y, _ = rows
    with pytest.raises(bh.BetahatError, match="two penalised slopes"):
        bh.ridge(X[:, 0], y, lam=1).plot("rss")
    with pytest.raises(bh.BetahatError, match="terms gives 1"):
        bh.ols(X, y).plot("rss", term="x1")
