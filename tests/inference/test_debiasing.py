import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import betahat as bh
from betahat.inference import debiasing


@pytest.mark.parametrize("correlation", [0.5, 0.99])
@pytest.mark.parametrize(
    "options",
    [{}, {"intercept": False}, {"weights": np.arange(1.0, 61)}, {"penalty_factor": {"x3": 0}}],
)
def test_the_quick_lassos_select_what_the_general_solver_does(
    rng, correlation, options, monkeypatch
):
    X = lfilter([1], [1, -correlation], rng.normal(size=(60, 80))) * rng.uniform(1, 50, 80) + 3
    X[:, 9] = 2 * X[:, 40]
    fit = bh.lasso(X, X[:, 5] / X[:, 5].std() + rng.normal(size=60), lam=0.3, **options)
    answers, quick = [], debiasing.neighbours

    def recorded(*arguments):
        answers.append(quick(*arguments))
        return answers[-1]

    monkeypatch.setattr(debiasing, "neighbours", recorded)
    found = fit.debias()
    assert answers[9] is None  # its twin leaves it no residual
    assert sum(answer is not None for answer in answers) >= 10
    monkeypatch.setattr(debiasing, "neighbours", lambda *arguments: None)
    expected = fit.debias()
    assert_allclose([found.coef, found.se], [expected.coef, expected.se], rtol=1e-9)
