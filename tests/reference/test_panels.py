"""Absorbed effects give fixest's estimates, errors and p-values on real studies."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from tests.reference.studies import STORED, STUDIES

ANSWERS = json.loads(STORED.read_text())


@pytest.mark.filterwarnings("ignore:.*missing value:betahat.BetahatWarning")
@pytest.mark.parametrize("name", STUDIES)
def test_fixest_agrees(name):
    study, expected = STUDIES[name], ANSWERS[name]
    data = study.load()
    errors = {"classical": {}, "HC1": {"vcov": "HC1"}, "cluster": {"cluster": study.cluster}}
    for kind, options in errors.items():
        fit = bh.ols(study.formula, data, weights=study.weights, **options)
        table = fit.table().drop_nulls("estimate")
        assert (fit.n, fit.aliased) == (expected["n"], expected["aliased"])
        assert_allclose([fit.r2, fit.r2_within], [expected["r2"], expected["r2_within"]], 1e-8)
        assert_allclose(table["estimate"], expected["estimate"], 1e-8)
        assert_allclose(table["std_error"], expected[kind]["std_error"], 1e-8, err_msg=kind)
        p_values = np.maximum([table["p_value"], expected[kind]["p_value"]], 1e-250)
        assert_allclose(*np.log(p_values), 1e-7, err_msg=kind)
