"""Absorbed effects, beside fereg, fixest and pyfixest. Each time includes the standard errors."""

from typing import NamedTuple

import numpy as np
import polars as pl

YEARS = 10
EFFECTS = "worker + firm + year"


class Case(NamedTuple):
    design: str  # "random", "ring" or "local"
    rows: int
    predictors: int
    shuffled: bool = False
    text: bool = False
    clustered: bool = False

    @property
    def formula(self) -> str:
        return f"y ~ {' + '.join(f'x{j}' for j in range(self.predictors))} | {EFFECTS}"


def employers(design: str, workers: int, rng: np.random.Generator) -> np.ndarray:
    """Return each worker's firm in each year."""
    rows, firms = workers * YEARS, workers // 23
    if design == "random":
        return rng.integers(firms, size=rows)
    if design == "ring":  # each moves to the next firm every year
        return np.arange(rows) % firms
    # Firms of very uneven size lie on a circle. One year in ten, a worker takes a short step.
    borders = np.cumsum(1 + rng.pareto(1.5, workers // 5))
    moves = rng.random((workers, YEARS)) < 0.1
    steps = np.where(moves, 0.002 * rng.standard_t(3, moves.shape), 0.0)
    places = (rng.random((workers, 1)) + np.cumsum(steps, axis=1)) % 1
    return np.searchsorted(borders, places.ravel() * borders[-1])


def workers_and_firms(case: Case) -> pl.DataFrame:
    rng, rows = np.random.default_rng(0), np.arange(case.rows)
    firm = employers(case.design, case.rows // YEARS, rng)
    labels = {"worker": rows // YEARS, "firm": firm, "year": rows % YEARS}
    effects = sum(rng.normal(size=codes.max() + 1)[codes] for codes in labels.values())
    X = {f"x{j}": rng.normal(size=case.rows) + effects / 2 for j in range(case.predictors)}
    y = sum(X.values()) + effects + rng.normal(size=case.rows)
    frame = pl.DataFrame({"y": y, **X, **labels})
    if case.text:
        frame = frame.with_columns(pl.format(f"{x}-{{}}", x).alias(x) for x in ("worker", "firm"))
    return frame[rng.permutation(case.rows)] if case.shuffled else frame
