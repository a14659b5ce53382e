"""From a file with gaps to predictions, and from a Stata file to a table."""

from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pytest

import betahat as bh
from betahat.files import batching


@pytest.fixture
def homes():
    return pd.read_csv("homes.csv")


def test_an_imputed_model_prices_every_row(betahat, homes):
    homes.loc[::3, "area"] = None
    homes.to_csv("train.csv", index=False)
    homes.loc[5, "district"], homes.loc[6, ["age", "district"]] = "Heath", None
    homes.to_csv("test.csv", index=False)
    formula, options = "log(price) ~ .", ["--unseen", "average", "--back-transform"]
    assert "--impute" in betahat("fit", "train.csv", formula).err
    betahat("fit", "train.csv", formula, "--method", "lasso", "--impute", "--save", "m.json")
    ran = betahat("predict", "m.json", "test.csv", *options, "-o", "out.csv")
    assert (ran.status, ran.err) == (0, "")
    errors = pd.read_csv("out.csv").eval("price - prediction").to_numpy()
    assert np.abs(errors).mean() < 25
    scores = betahat("score", "m.json", "test.csv", *options, "--json").json
    assert (scores["rows"], scores["mae"]) == (200, pytest.approx(np.abs(errors).mean()))


def test_all_batches_are_spoken_of_at_once(betahat, homes, monkeypatch):
    bh.ols("price ~ area + district", homes).save("m.json")
    homes.loc[[1, 150], "area"], homes.loc[[2, 199], "district"] = None, ["Heath", "Moor"]
    homes.to_csv("new.csv", index=False)
    monkeypatch.setattr(batching, "BATCH_ROWS", 50)
    ran = betahat("predict", "m.json", "new.csv", "-o", "out.csv")
    assert "'Heath' in row 3, 'Moor' in row 200" in ran.err
    assert not Path("out.csv").exists()
    ran = betahat("predict", "m.json", "new.csv", "--unseen", "missing")
    assert ran.err.count("Warning") == 1
    assert "4 of 200 rows got no prediction" in ran.err
    assert "'area' (2), 'district' (2)" in ran.err


def test_compare_and_table_choose_rows(betahat, homes):
    count, options = int((homes.age < 40).sum()), ["--where", "age < 40", "--impute"]
    assert betahat("compare", "homes.csv", "price ~ .", *options, "--json").json["n"] == count
    assert f" {count} " in betahat("table", "homes.csv", "price ~ area", "price ~ .", *options).out


def test_a_table_for_a_journal_from_a_stata_file(betahat, homes):
    district = pd.Categorical(homes.district, ["Mill", "Harbour", "Centre"])
    homes.assign(district=district).to_stata("homes.dta", write_index=False)
    formulas = "price ~ area", "price ~ area + age", "price ~ area + age + district"
    assert betahat("table", "homes.dta", *formulas, "--stars", "-o", "t.docx").status == 0
    rows = [[cell.text for cell in row.cells] for row in docx.Document("t.docx").tables[0].rows]
    terms = [row[0] for row in rows if row[0].startswith("district")]
    assert terms == ["district[T.Harbour]", "district[T.Centre]"]
    assert next(row for row in rows if row[0] == "area")[3] == "1.9197***"
