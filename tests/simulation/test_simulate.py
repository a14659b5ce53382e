import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import betahat as bh

CURVED = bh.Population(lambda x: 1 + x + x**2, lambda rng, n: rng.uniform(-1, 2, n), 0.5)


def test_least_squares_is_unbiased_with_the_sd_and_coverage_of_theory():
    world = bh.Population.linear(2, [3, -1], noise_sd=2, correlation=0.6)
    table = bh.simulate(world, n=20, repeats=8000).coefficients()
    assert table["truth"].to_list() == [2, 3, -1]
    assert (table["bias"].abs() < 3.5 * table["bias_se"]).all()
    assert_allclose(table["theory_sd"][1], 2 / np.sqrt((1 - 0.36) * 16))
    assert_allclose(table["sd"], table["theory_sd"], rtol=0.03)
    assert_allclose(table["coverage"], 0.95, atol=0.01)


def test_the_risk_of_least_squares_matches_its_closed_form():
    n, p = 30, 4
    risk = (
        bh.simulate(bh.Population.linear(1, np.ones(p), 2), n=n, repeats=5000)
        .risk()
        .row(0, named=True)
    )
    assert risk["noise"] == 4
    assert risk["squared_bias"] < 3 * risk["squared_bias_se"]
    assert abs(risk["risk"] - 4 * (1 + 1 / n) * (n - 2) / (n - p - 2)) < 3 * risk["risk_se"]


def test_the_risk_of_ridge_matches_its_closed_form_for_a_fixed_design():
    """With a design that is fixed and orthonormal, each slope shrinks by 1/(1 + λ)."""
    design = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1.0]])
    world = bh.Population(lambda x: x @ [1, 2], lambda rng, n: np.resize(design, (n, 2)), 3)
    lams = np.array([0.1, 1, 5])
    study = bh.simulate(world, n=20, repeats=1500, method="ridge", lams=lams)
    risk = study.risk().filter(method="ridge")
    for part, expected in (
        ("squared_bias", 5 * (lams / (1 + lams)) ** 2),
        ("variance", 9 / 20 * (1 + 2 / (1 + lams) ** 2)),
    ):
        assert (abs(risk[part] - expected) < 3.5 * risk[f"{part}_se"]).all()
    slopes = study.coefficients().filter(term="x2")
    assert_allclose(slopes["theory_bias"], -2 * lams / (1 + lams), rtol=1e-4)


@pytest.mark.parametrize(
    ("method", "options"), [("ols", {}), ("ridge", {"lam": 0.5}), ("lasso", {"lam": 0.5})]
)
def test_the_parts_add_up_to_the_error_on_fresh_data(method, options):
    lams = [options["lam"]] if options else None
    risk = (
        bh.simulate(CURVED, n=25, repeats=1500, method=method, lams=lams).risk().row(-1, named=True)
    )
    errors = []
    for seed in range(500):
        X, y = CURVED.sample(425, seed)
        fit = getattr(bh, method)(X[:25], y[:25], **options)
        errors.append(np.mean((y[25:] - fit.predict(X[25:])) ** 2))
    total = risk["noise"] + risk["squared_bias"] + risk["variance"]
    assert total == pytest.approx(risk["risk"])
    assert abs(total - np.mean(errors)) < 3 * np.hypot(risk["risk_se"], np.std(errors) / 500**0.5)


def test_a_curved_world_is_judged_against_its_best_line():
    study = bh.simulate(CURVED, n=400, repeats=2000)
    table = study.coefficients()
    assert_allclose(table["truth"], [1.5, 2], atol=0.005)
    assert_allclose(table["sd"], table["theory_sd"], rtol=0.05)
    assert_allclose(table["coverage"], table["theory_coverage"], atol=0.02)
    assert study.risk()["squared_bias"][0] == pytest.approx(3**4 / 180, rel=0.01)


def test_more_columns_than_rows_and_seeds():
    world = bh.Population.linear(0, [3] + [0] * 29, 1)
    first, again = (bh.simulate(world, n=20, repeats=20, method="lasso", seed=4) for _ in range(2))
    assert_array_equal(first.estimates, again.estimates)
    assert set(first.risk()["method"]) == {"lasso"}
    assert first.risk()["risk"].min() < 3
    with pytest.raises(bh.BetahatError, match="needs n above"):
        bh.simulate(world, n=20)


@pytest.mark.parametrize(
    ("sample_x", "message"),
    [(lambda rng, n: rng.normal(size=5), "returned 5"), (lambda n: n, r"sample_x\(rng, n\)")],
)
def test_a_wrong_sampler_is_named(sample_x, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.simulate(bh.Population(np.sin, sample_x), n=10)


def test_the_bias_of_ridge_is_that_at_this_sample_size():
    """With one normal predictor, Σ(x − x̄)² is χ² on n − 1, which gives the bias by an integral."""
    n, lam, world = 5, 0.5, bh.Population.linear(0, [2], 3)
    study = bh.simulate(world, n=n, repeats=2000, method="ridge", lams=[lam], standardize=False)
    expected = stats.chi2(n - 1).expect(lambda squares: -2 * lam / (squares / n + lam))
    slope = study.coefficients().row(1, named=True)
    assert slope["theory_bias"] == pytest.approx(expected, abs=0.025)  # the limit is 0.23 away


def test_a_formula_s_risk_on_a_fixed_design_is_that_of_theory():
    world = bh.Population(lambda x: x**2, lambda rng, n: (np.arange(n) + 0.5) / n, 0.2)
    study = bh.simulate(world, n=40, repeats=250, formula=["y ~ x", "y ~ poly(x, 3)"])
    risk = study.risk()
    assert risk["df"].to_list() == [1, 3]
    assert_allclose(risk["squared_bias"], [1 / 180, 0], atol=1e-4)
    expected = 0.2**2 * np.array([2, 4]) / 40
    assert ((risk["variance"] - expected).abs() < 3.5 * risk["variance_se"]).all()
    assert "The least is that of y ~ poly(x, 3)" in str(study)
    *lines, along = study.plot().axes
    assert len(lines) == 2
    assert_allclose(along.lines[-1].get_data(), (risk["df"], risk["risk"]))


@pytest.mark.parametrize("method", ["ols", "ridge"])
def test_each_sample_places_its_own_knots(method):
    formula, lams = "y ~ ns(x, df=4)", {"ols": None, "ridge": [0.1]}[method]
    study = bh.simulate(CURVED, n=30, repeats=3, formula=formula, method=method, lams=lams, seed=5)
    X, y = CURVED.sample(30, seed=5)
    options = {"lam": 0.1} if lams else {}
    fit = getattr(bh, method)(formula, {"x": X[:, 0], "y": y}, **options)
    (line,) = (x for x in study.plot("lines").axes[0].lines if x.get_label() == "one fit")
    assert_allclose(line.get_ydata(), fit.predict({"x": line.get_xdata()}))


def test_a_study_of_formulas_says_what_it_cannot_do():
    with pytest.raises(bh.BetahatError, match="y alone on the left"):
        bh.simulate(CURVED, n=30, formula="I(2 * y) ~ x")
    with pytest.raises(bh.BetahatError, match="n above"):
        bh.simulate(CURVED, n=4, formula="y ~ poly(x, 3)")
    with pytest.raises(bh.BetahatError, match="one formula"):
        bh.simulate(CURVED, n=30, formula=["y ~ x", "y ~ 1"], method="ridge")
    with pytest.raises(bh.BetahatError, match="keeps no coefficients"):
        bh.simulate(CURVED, n=30, repeats=2, formula="y ~ x").coefficients()
