"""How well a fit predicts rows whose response is known."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.estimation.fit import FitRecord, weighted_norm
from betahat.estimation.predictor import PredictionOptions, Predictor, Shortfall, listing_unseen
from betahat.estimation.rows import worst_columns
from betahat.estimation.smearing import needed_scale
from betahat.formula.design import PlainCoding
from betahat.sources.block import Block, Tally
from betahat.sources.vectors import (
    host_copy,
    is_from,
    is_table,
    one_a_row,
    real_array,
    shared_index,
)


@dataclass(frozen=True)
class ErrorSums:
    """All that the scores need of some rows. It adds. Norms stand for sums of squares."""

    n: int = 0
    mean: float = 0.0  # of the response
    spread: float = 0.0  # √Σ(y − mean)²
    error_norm: float = 0.0
    absolute_error: float = 0.0

    @classmethod
    def of(cls, y: Floats, predictions: Floats) -> "ErrorSums":
        known = ~np.isnan(y) & ~np.isnan(predictions)
        y, errors = y[known], y[known] - predictions[known]
        if not len(y):
            return cls()
        mean = float(y[0] + np.mean(y - y[0]))  # so that a constant has no spread
        spread, error_norm = weighted_norm(y - mean, None), weighted_norm(errors, None)
        return cls(len(y), mean, spread, error_norm, float(np.abs(errors).sum()))

    def __add__(self, other: "ErrorSums") -> "ErrorSums":
        if not self.n or not other.n:
            return self if self.n else other
        n, step = self.n + other.n, other.mean - self.mean
        return ErrorSums(
            n,
            self.mean + step * other.n / n,
            math.hypot(self.spread, other.spread, step * math.sqrt(self.n * other.n / n)),
            math.hypot(self.error_norm, other.error_norm),
            self.absolute_error + other.absolute_error,
        )


@dataclass(frozen=True)
class ScoreRecord:
    response: str  # what the errors are measured in
    sums: ErrorSums
    tally: Tally

    @property
    def rmse(self) -> float:
        return self.sums.error_norm / math.sqrt(self.sums.n)

    @property
    def mae(self) -> float:
        return self.sums.absolute_error / self.sums.n

    @property
    def r2(self) -> float:
        return 1 - (self.sums.error_norm / self.sums.spread) ** 2 if self.sums.spread else math.nan

    def table(self) -> dict[str, Any]:
        figures = {"rows": self.sums.n, "rmse": self.rmse, "mae": self.mae, "r2": self.r2}
        return {name: np.array([figure]) for name, figure in figures.items()}


def score(fit: FitRecord, new: Any, y: Any, options: PredictionOptions) -> ScoreRecord:
    predictor, coding = Predictor(fit, options), fit.rows.coding
    response = coding.response_name
    if options.back_transform:
        response = needed_scale(fit).original.label
    if y is None and not (isinstance(coding, PlainCoding) or coding.from_matrix):
        sums = _with_formula_response(predictor, new)
        tally = predictor.shortfall.tally
    else:
        y = _given_response(new, y, response)
        predictions = predictor.values(new)
        sums = ErrorSums.of(one_a_row(y, "y", len(predictions)), predictions)
        tally = predictor.shortfall.tally
        if lacking := int(np.isnan(y).sum()):
            tally += Tally(missing={response: lacking})
    if not sums.n:
        raise BetahatError(
            f"There is no row to score: each lacks a value of {worst_columns(tally.missing)}."
            if tally.missing
            else "There is no row to score."
        )
    # The score itself says which rows were incomplete.
    predictor.shortfall = replace(predictor.shortfall, tally=Tally())
    predictor.warn()
    return ScoreRecord(response, sums, tally)


def _with_formula_response(predictor: Predictor, new: Any) -> ErrorSums:
    from betahat.sources.tabular import prediction_source

    coding: Any = predictor.fit.rows.coding
    if predictor.options.back_transform:
        coding = replace(coding, responses=(needed_scale(predictor.fit).original,))
    source = prediction_source(coding, new, None, 0, predictor.allowances, "score")

    def visit(block: Block) -> tuple[ErrorSums, Shortfall]:
        block = block.on_host()
        if not np.isfinite(block.y).all():
            block.refuse_non_finite()
        fitted, shortfall = predictor.of_block(block)
        return ErrorSums.of(block.y, predictor.means(fitted)), shortfall

    with listing_unseen(lambda: source):
        sums, predictor.shortfall = source.reduce(visit, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    return sums


def _given_response(new: Any, y: Any, name: str) -> Floats:
    """Return y's values, or those of the column that it names, or of the response's column."""
    if y is None or isinstance(y, str):
        if not is_table(new):
            raise BetahatError("To score an array, pass the values of its response: score(X, y).")
        from betahat.sources.tabular import numbers_in

        y = numbers_in(new, name if y is None else y)
    elif is_from(new, "pandas", "DataFrame"):
        shared_index({"y": y}, new.index)
    values = np.asarray(one_a_row(host_copy(real_array(y, "y")), "y", None), np.float64)
    if np.isinf(values).any():
        raise BetahatError(f"y is infinite in row {np.isinf(values).argmax() + 1:,}. Correct it.")
    return values
