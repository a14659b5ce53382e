import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from betahat.inference.multiplicity import tukey_critical_value, tukey_tail


@pytest.mark.parametrize("df", [1, 2.5, 10, 300, 10**9])
def test_two_means_give_the_t_test_far_into_the_tail(df):
    t = np.array([0, 0.01, 0.7, 2, 6, 25])
    assert_allclose([tukey_tail(x, 2, df) for x in t], 2 * stats.t.sf(t, df), rtol=1e-11)


@pytest.mark.parametrize("df", [1, 4, 37.5, 5000])
@pytest.mark.parametrize("means", [3, 8, 200])
def test_the_studentised_range_agrees_with_scipy(means, df):
    t = np.array([0.5, 2, 3.5, 5])
    expected = stats.studentized_range.sf(t * np.sqrt(2), means, df)
    assert_allclose([tukey_tail(x, means, df) for x in t], expected, rtol=0, atol=1e-10)
    critical = tukey_critical_value(means, df, 0.9)
    assert_allclose(stats.studentized_range.sf(critical * np.sqrt(2), means, df), 0.1, rtol=1e-8)


def test_far_in_the_tail_it_meets_bonferronis_bound():
    assert_allclose(tukey_tail(30, 5, 10**6), 10 * 2 * stats.t.sf(30, 10**6), rtol=1e-9)
