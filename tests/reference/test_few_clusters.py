"""Values stored from estimatr's CR2, sandwich's CR3 and fixest's Driscoll-Kraay."""

import polars as pl
import pytest

import betahat as bh
from tests.reference.answers import agree, stored

CASES = stored("few_clusters.json", "fits")


@pytest.mark.filterwarnings("ignore:CR2 gives no standard error for")  # of the states' own dummies
@pytest.mark.parametrize("name", CASES)
def test_errors_and_p_values(name):
    case = CASES[name]
    fit = bh.ols(case["formula"], case["data"], **case["options"])
    table = fit.table().filter(pl.col("term").is_in(case["terms"]))
    for column, key in {"estimate": "coef", "std_error": "se", "p_value": "p"}.items():
        agree(table[column], case[key], rtol=1e-8)
    if case["df"]:
        agree([fit.test(term).df2 for term in case["terms"]], case["df"], rtol=1e-8)
