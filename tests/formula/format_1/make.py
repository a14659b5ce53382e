"""Save models whose formulas have since changed meaning, and their predictions.

Run it with commit 1bb65db, which writes file format 1, on the path.
"""

import datetime as dt
import json
from pathlib import Path

import polars as pl

import betahat as bh

HERE = Path(__file__).parent
FORMULAS = {
    "comparison": "y ~ x:I(z > 5)",
    "mixed_times": "y ~ I(end - start)",
    "float32": "y ~ I(dose <= 0.2) + x:C(dose)",
    "columns_named_as_constants": "y ~ I(pi * TRUE) + I(np.pi * x)",
}


def rows():
    x = [4.2, 1.1, 7.3, 2.6, 9.4, 5.7, 3.8, 8.1, 6.5, 0.9, 2.2, 7.7]
    z = [3, 8, 1, 6, 2, 9, 7, 4, 10, 5, 0, 11]
    start = [dt.datetime(2024, 1, 1) + dt.timedelta(7 * each) for each in z]
    return pl.DataFrame(
        {
            "y": [(5 * row) % 7 + value for row, value in enumerate(x)],
            "x": x,
            "z": z,
            "pi": z,
            "TRUE": x[::-1],
            "dose": pl.Series([0.1, 0.2, 0.3] * 4, dtype=pl.Float32),
            "start": [each.date() for each in start],
            "end": [each + dt.timedelta(days) for each, days in zip(start, x, strict=True)],
        }
    )


if __name__ == "__main__":
    answers = {}
    for name, formula in FORMULAS.items():
        fit = bh.ols(formula, rows())
        fit.save(HERE / f"{name}.json")
        answers[name] = {"names": fit.names, "predictions": fit.predict(rows()).tolist()}
    (HERE / "answers.json").write_text(json.dumps(answers) + "\n")
