"""What repeated samples show: each estimate's distribution, and the parts of the risk."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from betahat.api.result import Reported
from betahat.array_types import Floats
from betahat.estimation.fit import INTERCEPT
from betahat.inference.wald import Table, critical_value
from betahat.report.document import Document, Grid, Lines, Notes
from betahat.report.frames import as_frame
from betahat.report.numbers import grid, number
from betahat.simulation.population import LinearPopulation, Population
from betahat.views.wording import shortened

if TYPE_CHECKING:
    import polars as pl

    from betahat.report.charts import Panel
    from betahat.report.page import Page

_RISK_ROWS = 10
_RISK_COLUMNS = (
    "noise",
    "squared_bias",
    "squared_bias_se",
    "variance",
    "variance_se",
    "risk",
    "risk_se",
)
_SHOWN_RISK = ("method", "lam", "noise", "squared_bias", "variance", "risk", "risk_se")


@dataclass(frozen=True, eq=False, repr=False)
class Study(Reported):
    """The kinds of `plot` are "lines", "slope" and "risk"."""

    world: Population
    n: int
    method: str
    lams: Floats  # (L,), empty for least squares
    _paths: Floats  # (repeats, L, p + 1)
    _ols: Floats  # (repeats, p + 1), or no rows if n is too small
    _ols_se: Floats
    _standardize: bool

    @property
    def repeats(self) -> int:
        return len(self._paths)

    @property
    def terms(self) -> list[str]:
        return [INTERCEPT, *(f"x{j}" for j in range(1, self._paths.shape[2]))]

    @property
    def estimates(self) -> Floats:
        """(repeats, p + 1), the intercept first; for ridge and the lasso, (repeats, L, p + 1)."""
        return (self._ols if self.method == "ols" else self._paths).copy()

    def coefficients(self, level: float = 0.95) -> "pl.DataFrame":
        """Return each estimate's mean, bias, SD and coverage, beside what theory says.

        `truth` is the coefficient of the linear function nearest to m(x). Ridge and the lasso get
        these for each `lam`, with the share of samples that `selected` the term and no coverage.
        """
        return as_frame(self._coefficients(level))

    def risk(self) -> "pl.DataFrame":
        """Split the expected squared error at a new X into `noise`, `squared_bias` and `variance`.

        They add up to `risk`. Each `_se` column is a Monte Carlo standard error.
        """
        return as_frame(self._risk())

    def _coefficients(self, level: float) -> Table:
        if self.method == "ols":
            truth = self.world._projection.coef
            margin = critical_value(self.n - len(truth), level) * self._ols_se
            covered = np.abs(self._ols - truth) <= margin
            sd, coverage = self._ols_theory(level)
            return self._described(self._ols) | {
                "theory_sd": sd,
                "coverage": covered.sum(axis=0) / np.isfinite(self._ols).sum(axis=0),
                "theory_coverage": coverage,
            }
        tables = [
            {"lam": np.full(len(self.terms), lam), **self._described(estimates)}
            | {"theory_bias": self._ridge_bias(lam), "selected": (estimates != 0).mean(axis=0)}
            for lam, estimates in zip(self.lams, self._paths.swapaxes(0, 1), strict=True)
        ]
        joined = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        return joined | {"term": self.terms * len(tables)}

    def _described(self, estimates: Floats) -> Table:
        truth = self.world._projection.coef
        found = np.ma.masked_invalid(estimates)
        mean, sd = found.mean(axis=0).filled(np.nan), found.std(axis=0, ddof=1).filled(np.nan)
        return {
            "term": self.terms,
            "truth": truth,
            "mean": mean,
            "bias": mean - truth,
            "bias_se": sd / np.sqrt(np.maximum(found.count(axis=0), 1)),
            "sd": sd,
        }

    def _ols_theory(self, level: float) -> tuple[Floats, Floats]:
        """Exact for normal X and a linear m; otherwise the sandwich formula for large n."""
        projection, noise = self.world._projection, self.world.noise_sd**2
        T, n = projection.whitener, self.n
        sizes = np.einsum("ij,ij->i", T, T)
        if isinstance(self.world, LinearPopulation):
            room = n - len(T) - 1
            variance = noise * sizes / room if room > 0 else np.full(len(T), np.inf)
            variance[0] *= (n - 2) / n
            return np.sqrt(variance), np.full(len(T), level)
        variance = noise * sizes + np.einsum("ij,ij->i", T @ projection.misfit_spread, T)
        with np.errstate(invalid="ignore"):
            believed = np.sqrt((noise + projection.misfit) * sizes / variance)
        return np.sqrt(variance / n), 2 * special.ndtr(
            special.ndtri(0.5 + level / 2) * believed
        ) - 1

    def _ridge_bias(self, lam: float) -> Floats:
        """For large n, −λ(Σ + λS²)⁻¹S²β. The lasso's has no closed form."""
        projection = self.world._projection
        if self.method != "ridge":
            return np.full(len(projection.coef), np.nan)
        to_x = np.linalg.inv(projection.whitener)
        mean, covariance = to_x[0, 1:], to_x[1:, 1:].T @ to_x[1:, 1:]
        penalty = lam * (covariance.diagonal() if self._standardize else np.ones(len(mean)))
        bias = -np.linalg.solve(covariance + np.diag(penalty), penalty * projection.coef[1:])
        return np.append(-mean @ bias, bias)

    def _risk(self) -> Table:
        fits = [("ols", np.nan, self._ols)] * bool(len(self._ols))
        fits += [(self.method, lam, self._paths[:, i]) for i, lam in enumerate(self.lams)]
        to_z = np.linalg.inv(self.world._projection.whitener).T
        rows = [self._split_risk((b - self.world._projection.coef) @ to_z) for *_, b in fits]
        return {
            "method": [method for method, *_ in fits],
            "lam": np.array([lam for _, lam, _ in fits]),
            **{name: np.array([row[name] for row in rows]) for name in rows[0]},
        }

    def _split_risk(self, errors: Floats) -> dict[str, Any]:
        """In whitened coordinates, a fit's mean squared distance from the projection is ‖e‖²."""
        projection, noise = self.world._projection, self.world.noise_sd**2
        errors = errors[np.isfinite(errors).all(axis=1)]
        count = len(errors)
        if count < 2:
            return dict.fromkeys(_RISK_COLUMNS, np.nan)
        mean = errors.mean(axis=0)
        deviations = errors - mean
        spread = np.einsum("ij,ij->i", deviations, deviations) * count / (count - 1)
        variance, cross = spread.mean(), 2 * deviations @ mean
        # The mean of a finite number of fits is itself off by variance/count.
        bias = projection.misfit + max(mean @ mean - variance / count, 0.0)
        of_mean = np.sqrt(2) * np.linalg.norm(deviations.T @ deviations) / count**2
        reference = np.sqrt(2 / projection.rows)

        def se(influence: Floats, *others: float) -> float:
            return float(np.hypot.reduce([influence.std() / np.sqrt(count), *others]))

        values = (
            noise,
            bias,
            se(cross, of_mean, projection.misfit_se, reference * (mean @ mean)),
            variance,
            se(spread, reference * variance),
            noise + bias + variance,
            se(spread + cross, projection.misfit_se, reference * (variance + mean @ mean)),
        )
        return dict(zip(_RISK_COLUMNS, values, strict=True))

    def _panels(self, kind: str | None) -> "list[Panel]":
        from betahat.simulation.pictures import panels

        return panels(self, kind)

    def _page(self) -> "Page":
        from betahat.simulation.pictures import page

        return page(self)

    def _best_lam(self) -> int:
        """Return where in `lams` the risk is least."""
        return int(np.argmin(np.nan_to_num(self._risk()["risk"][-len(self.lams) :], nan=np.inf)))

    def _gain(self) -> list[str]:
        """Say what the best penalty saves of the error that is not noise."""
        if not (len(self.lams) and len(self._ols)):
            return []
        excess, at = self._risk()["risk"] - self.world.noise_sd**2, self._best_lam()
        return [
            f"Beyond the noise, {self.method} at its best λ ({number(self.lams[at], 3)}) errs by "
            f"{number(excess[1 + at], 3)}, and least squares by {number(excess[0], 3)}."
        ]

    def _document(self) -> Document:
        title = (
            f"Simulation: {self.repeats:,} samples of {self.n:,} rows from {self.world._equation()}"
        )
        risk, coefficients = self._risk(), self._coefficients(0.95)
        best = int(np.argmin(np.nan_to_num(risk["risk"], nan=np.inf)))
        shown = np.unique([best, *np.linspace(0, len(risk["lam"]) - 1, _RISK_ROWS).astype(int)])
        risk = shortened({name: risk[name] for name in _SHOWN_RISK}, shown)[0]
        rows, opening = np.arange(len(self.terms)), "The least-squares estimates, over the samples:"
        if self.method == "ols":
            del risk["lam"]
        else:
            at = self._best_lam()
            rows += at * len(rows)
            opening = (
                f"The {self.method} estimates at λ = {number(self.lams[at], 3)}, over the samples:"
            )
            del (
                coefficients["lam"],
                coefficients["theory_bias" if self.method == "lasso" else "selected"],
            )
        coefficients.pop("theory_coverage", None)
        coefficients, notes = shortened(coefficients, rows)
        names = {
            "bias_se": "±",
            "theory_sd": "in theory",
            "coverage": "95% covers",
            "lam": "λ",
            "risk_se": "±",
        }
        parts: list[Grid | Lines | Notes] = [
            Lines([f"ε has SD {self.world.noise_sd:g}. {opening}"]),
            grid(coefficients, names),
            Lines(["The expected squared error of predicting a new Y, and its parts:"]),
            grid(risk, names),
            Lines(self._gain()),
            Notes([*notes, "± is the Monte Carlo error; more repeats shrink it."]),
        ]
        return Document(title, parts)
