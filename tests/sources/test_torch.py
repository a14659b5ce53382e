"""PyTorch's tensors give the answers of NumPy's arrays: in place, or else on the host."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.sources.opening import open_source

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.filterwarnings("ignore:Sparse:UserWarning")


@pytest.fixture
def data(rng):
    """Eighths, which every float type holds exactly."""
    X = rng.integers(-16, 16, size=(300, 3)) * (rng.random((300, 3)) < 0.6) / 8
    return X, rng.integers(-16, 16, size=300) / 8, rng.integers(3, size=300)


def answers(X, y, w):
    fit = bh.ols(X, y, weights=w, cluster=w)
    rows = fit.augment()["residual"].fill_null(0)
    tuned = [method(X, y, lams=[0.1, 0.01]).cv.mean for method in (bh.ridge, bh.lasso)]
    return np.concatenate([fit.coef, fit.se, rows, fit.predict(X), *tuned])


def stays_in_place(X, y):
    return isinstance(open_source(X, y).whole().X, torch.Tensor)


@pytest.mark.parametrize(
    ("convert", "in_place"),
    [
        (lambda x: x, True),
        (lambda x: x.float().requires_grad_(), True),
        (lambda x: x.half(), True),
        (lambda x: x.bfloat16(), False),
        (lambda x: x.to_sparse(), False),
        (lambda x: x.to_sparse_csr() if x.ndim == 2 else x, False),
    ],
)
def test_tensors_of_every_type_and_layout(data, convert, in_place):
    X, y, w = (convert(torch.tensor(each, dtype=torch.float64)) for each in data)
    assert stays_in_place(X, y) == in_place
    assert_allclose(answers(X, y, w), answers(*data), rtol=1e-9, atol=1e-13)


def test_the_response_and_weights_may_be_elsewhere(data):
    import array_api_strict as xp

    X, y, w = data
    elsewhere = xp.asarray(w, device=xp.Device("device1"))
    for given in (
        (torch.tensor(X), y.tolist(), elsewhere),
        (X, torch.tensor(y), torch.tensor(w)),
        (xp.asarray(X), xp.asarray(y), elsewhere),
    ):
        assert_allclose(answers(*given), answers(*data), rtol=1e-9, atol=1e-13)


def test_a_pytorch_that_cannot_hand_its_results_to_numpy(data, monkeypatch):
    current = torch.Tensor.__dlpack__
    monkeypatch.setattr(torch.Tensor, "__dlpack__", lambda self, stream=None: current(self))
    X, y, w = map(torch.tensor, data)
    assert not stays_in_place(X, y)
    assert_allclose(answers(X, y, w), answers(*data), rtol=1e-9, atol=1e-13)


def test_a_device_without_float64(data, monkeypatch):
    from array_api_compat import torch as xp

    singles = {"float32": torch.float32}
    monkeypatch.setattr(xp.__array_namespace_info__, "dtypes", lambda self, device: singles)
    X, y, w = (torch.tensor(each).float() for each in data)
    assert not stays_in_place(X, y)
    assert_allclose(answers(X, y, w), answers(*data), rtol=1e-9, atol=1e-13)


def test_tensors_as_the_columns_of_a_formula(data):
    X, y, _ = data
    columns = {"x": torch.tensor(X[:, 0]).bfloat16(), "y": torch.tensor(y, requires_grad=True)}
    assert_allclose(bh.ols("y ~ x", columns).coef, bh.ols(X[:, 0], y).coef, rtol=1e-12)
