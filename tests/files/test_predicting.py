"""A model reads new files as it read its own, and gives a row for every row."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import betahat as bh

TRAINING = "X,c,y\n1,EU,2\n2,NA,14\n-999,EU,0\n3,EU,6\n4,NA,18\n5,EU,10\n"
EXPECTED = [2, 14, np.nan, 6, 18, 10]


@pytest.fixture
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("ignore", bh.BetahatWarning)
    (tmp_path / "d.csv").write_text(TRAINING)
    fit = bh.ols("y ~ x + c", bh.File("d.csv", missing=-999, not_missing="NA"))
    fit.save("m.json")
    return fit


def test_the_marks_are_kept_in_memory_and_in_the_model_file(fit):
    frame = pd.read_csv("d.csv", keep_default_na=False).rename(columns=str.lower)
    frame.to_parquet("d.parquet")
    for model in (fit, bh.load("m.json")):
        for new in ("d.csv", "d.parquet", frame):
            assert_allclose(model.predict(new), EXPECTED)


def test_the_command_line_gives_a_row_for_every_row(fit, tmp_path):
    (tmp_path / "new.csv").write_text(TRAINING + ",,\n1,NA,\n")
    command = [sys.executable, "-m", "betahat", "predict", "m.json", "new.csv", "-o", "out.csv"]
    subprocess.run(command, check=True, capture_output=True)
    written = pd.read_csv("out.csv")
    assert list(written) == ["X", "c", "y", "prediction"]
    assert_allclose(written["prediction"], [*EXPECTED, np.nan, 12])


def test_a_blank_line_in_one_column_is_a_row(fit, tmp_path):
    (tmp_path / "new.csv").write_text("x\n1\n\n3\n")
    line = bh.ols(pd.DataFrame({"x": [1.0, 2, 4]}), [2, 4, 8])
    assert_allclose(line.predict("new.csv"), [2, np.nan, 6])


def test_a_named_index_is_usable_but_not_swept_in(fit):
    frame = pd.DataFrame({"id": [9, 3, 5, 1], "x": [1, 2, 3, 5], "y": [2, 1, 7, 3]})
    frame.set_index("id").to_parquet("d.parquet")
    assert bh.ols("y ~ .", "d.parquet").names == ["x"]
    assert bh.ols("y ~ id", "d.parquet").names == ["id"]
