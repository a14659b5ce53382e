import numpy as np
import pytest

from betahat.numerics.grouping import number_keys


@pytest.mark.parametrize("n", [0, 50, 50_000])
@pytest.mark.parametrize("step", [1, 2**53])  # close keys index a table, and far ones are hashed
def test_keys_are_numbered_as_they_appear(rng, n, step):
    keys = rng.integers(-1000, 1000, n) * step
    codes, distinct, firsts = number_keys(keys)
    assert distinct.tolist() == list(dict.fromkeys(keys.tolist()))
    assert (distinct[codes] == keys).all()
    assert firsts.tolist() == sorted(np.unique(keys, return_index=True)[1])
