"""A formula fitted to each of many samples, as a user would fit it: its knots are learnt anew.

The coefficients then mean something else in each sample, so the fits are kept as their values at
fixed rows.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from betahat import arguments
from betahat.api.ols import ols
from betahat.api.penalised import lasso_path, ridge_path
from betahat.api.penalised_fit import Path
from betahat.array_types import Floats
from betahat.errors import BetahatError, BetahatWarning
from betahat.inference.resampling import repeated
from betahat.inference.wald import Table
from betahat.runtime.caching import cached_property
from betahat.simulation.record import GRID_STEP, Experiment, Repeats, split_risk

_RISK_ROWS = 1000  # of several predictors, at which the risk is measured
_CHUNK = 50


@dataclass(frozen=True, eq=False, repr=False)
class CurveRecord(Repeats):
    formula: str
    df: int  # its number of slopes
    lines: Floats  # (repeats, L or 1, rows): the fits along `Sampler.line`
    one_line: Floats  # (L or 1, rows): that of `Experiment.one_sample`
    errors: Floats  # (repeats, L or 1, rows): each fit less m, at rows that stand for all X

    @classmethod
    def run(cls, experiment: Experiment, formula: str, lams: Floats | None) -> "CurveRecord":
        sampler, repeats = experiment.sampler, experiment.repeats
        rows, mean = sampler.line
        count = len(rows)
        if rows.shape[1] > 1:  # with one predictor, the line itself stands for all X
            X, mean = sampler.without_noise(np.random.default_rng(0), _RISK_ROWS)
            rows = np.vstack((rows, X))
        fitter = _CurveFitter(experiment, formula, rows)
        lams = fitter.grid() if lams is None else lams
        arguments.check_size(repeats * max(len(lams), 1) * len(rows), "repeats")

        def fit_chunk(rng: np.random.Generator, count: int) -> list[Floats]:
            return [fitter.values(*sampler.sample(rng, experiment.n), lams) for _ in range(count)]

        with warnings.catch_warnings():  # such as that of bs, of rows beyond a sample's range
            warnings.simplefilter("ignore", BetahatWarning)
            df = fitter.checked_width()
            one_line = fitter.values(*experiment.one_sample, lams)[:, :count]
            chunks = repeated(fit_chunk, repeats, _CHUNK, experiment.seed, threads=False)
            values = np.concatenate(list(chunks))
        errors = values[..., -len(mean) :] - mean
        return cls(experiment, lams, formula, df, values[..., :count], one_line, errors)

    @cached_property
    def risk(self) -> Table:
        """A row for each λ, or one for least squares."""
        _, count, rows = self.errors.shape
        is_line = rows == self.lines.shape[2]  # whose rows are spread evenly, not drawn
        errors = self.errors.swapaxes(0, 1) / np.sqrt(rows)
        return {
            "formula": [self.formula] * count,
            "df": np.full(count, self.df),
            "method": [self.experiment.method] * count,
            "lam": self.lams if len(self.lams) else np.array([np.nan]),
            **split_risk(errors, self.sampler.noise_sd, np.inf if is_line else rows),
        }

    def fitted_lines(self) -> tuple[Floats, Floats]:
        return self.one_line[self.best], self.lines[:, self.best]


@dataclass(frozen=True)
class _CurveFitter:
    experiment: Experiment
    formula: str
    rows: Floats  # of the predictors, at which each fit is wanted

    def checked_width(self) -> int:
        X, y = self.experiment.one_sample
        coding = ols(self.formula, self._named(X) | {"y": y}).record.rows.coding
        if coding.response_name != "y" or "y" in coding.inputs:
            raise BetahatError(
                "A study's formula has y alone on the left, as in 'y ~ ns(x, df=4)'; not "
                f"{self.formula!r}."
            )
        if self.experiment.method == "ols" and len(y) <= coding.width + coding.intercept:
            raise BetahatError(
                f"Least squares needs n above the coefficients of {self.formula!r}. Change that, "
                'or use method="ridge" or "lasso".'
            )
        return coding.width

    def grid(self) -> Floats:
        if self.experiment.method == "ols":
            return np.empty(0)
        return self._path(*self.experiment.one_sample, None).lams[::GRID_STEP]

    def values(self, X: Floats, y: Floats, lams: Floats) -> Floats:
        """Fit one sample, and return its values at `rows`, with a row for each λ."""
        new = self._named(self.rows)
        if self.experiment.method == "ols":
            return ols(self.formula, self._named(X) | {"y": y}).predict(new)[None]
        path = self._path(X, y, lams)
        design = path.at(float(lams[0])).design(new).select(path.names).to_numpy()
        return np.asarray(path.intercept[:, None] + path.coef @ design.T)

    def _path(self, X: Floats, y: Floats, lams: Floats | None) -> Path:
        fit_path = ridge_path if self.experiment.method == "ridge" else lasso_path
        data, standardize = self._named(X) | {"y": y}, self.experiment.standardize
        return fit_path(self.formula, data, lams=lams, standardize=standardize)

    def _named(self, X: Floats) -> dict[str, Floats]:
        """The predictors are x1, x2 and so on. One alone is x, unless the formula calls it x1."""
        if X.shape[1] == 1 and "x1" not in self.formula:
            return {"x": X[:, 0]}
        return {f"x{j + 1}": column for j, column in enumerate(X.T)}
