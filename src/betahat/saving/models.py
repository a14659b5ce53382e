"""What a model file says of moments, of a least-squares fit and of a penalised fit."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from betahat.array_types import Floats
from betahat.errors import BetahatError, warn
from betahat.estimation.fit import FitRecord
from betahat.estimation.iv_record import IvRecord
from betahat.estimation.objective import Objective, mean_loss_ratio
from betahat.estimation.ols_record import OlsRecord
from betahat.estimation.penalised_record import PathRecord, PenalisedRecord, Postponed
from betahat.estimation.rows import TrainingRows
from betahat.estimation.sample import Sample
from betahat.estimation.smearing import factor_to_keep
from betahat.inference.covariance import Covariance, rounding_noise
from betahat.inference.held_out import ResidualSizes
from betahat.inference.regression import Regression
from betahat.inference.sandwich import KINDS
from betahat.inference.satterthwaite import ClusterProducts, SavedDegrees
from betahat.inference.whitening import Whitening
from betahat.numerics.least_squares import LeastSquares
from betahat.numerics.moments import ColumnMoments
from betahat.numerics.penalty import Penalty, Solutions
from betahat.numerics.solver import Solver
from betahat.saving.codings import read_rows, write_rows
from betahat.saving.instruments import read_instruments, write_instruments
from betahat.saving.record import Record, require, triangle
from betahat.tuning.curve import RULES, Curve

Fields = dict[str, Any]

_MOST_SAVED_PRODUCTS = 200_000  # of clusters, for CR2; they take some 10 MB
Model = Sample | FitRecord  # a sample here is moments without their rows


def write_model(model: Model) -> Fields:
    if isinstance(model, Sample):
        return {
            "kind": "moments",
            **write_rows(model.rows),
            "moments": write_moments(model.moments),
        }
    estimates = dict(zip(model.terms, model.estimates.tolist(), strict=True))
    common = {"estimates": estimates, "smearing": factor_to_keep(model), **write_rows(model.rows)}
    if model.rows.absorption is not None:
        from betahat.saving.absorption import write_absorption

        common["absorption"] = write_absorption(model)
    if isinstance(model, IvRecord):
        return {"kind": "iv", **common, **_write_ols(model), **write_instruments(model)}
    if isinstance(model, OlsRecord):
        return {"kind": "ols", **common, **_write_ols(model)}
    assert isinstance(model, PenalisedRecord)
    return {"kind": model.objective.method, **common, **_write_penalised(model)}


def read_model(record: Record) -> Model:
    kind, rows = record.text("kind", "moments", "ols", "iv", "ridge", "lasso"), read_rows(record)
    if kind == "moments":
        moments = read_moments(record.part("moments"), rows.n, rows.coding.width)
        require(moments.exact and rows.coding.style == "all", "moments")
        return Sample(rows, moments)
    if rows.coding.absorbed:
        from betahat.saving.absorption import read_absorption

        rows = replace(rows, absorption=read_absorption(record.part("absorption"), rows.coding))
    fit: FitRecord
    if kind == "iv":
        fit = read_instruments(record, _read_ols(record, rows))
    else:
        fit = _read_ols(record, rows) if kind == "ols" else _read_penalised(record, rows, kind)
    if record.has("smearing"):
        fit.smearing.factor = record.number("smearing", 0)
    return fit


def _write_sums(moments: ColumnMoments) -> Fields:
    return {
        "head": moments.head,
        "noise": moments.noise,
        "exponent": moments.exponent,
        "log_weight": moments.log_weight,
    }


def _read_sums(record: Record, n: int, cross: Floats) -> ColumnMoments:
    m = cross.shape[1]
    head, exponent = record.array("head", (2, m + 1)), record.array("exponent", (m + 1,))
    noise = record.array("noise", (m,))
    require(head[0, 0] > 0 and noise.min() >= 0 and np.abs(exponent).max() <= 1074, "head")
    return ColumnMoments(
        n, head, cross, noise, exponent.astype(np.int64), record.number("log_weight")
    )


def write_moments(moments: ColumnMoments) -> Fields:
    low = triangle(moments.cross[1]) if moments.exact else None
    return _write_sums(moments) | {"cross": triangle(moments.cross[0]), "cross_low": low}


def read_moments(record: Record, n: int, p: int) -> ColumnMoments:
    parts = ["cross", "cross_low"] if record.has("cross_low") else ["cross"]
    cross = np.array([record.symmetric(key, p + 1) for key in parts])
    return _read_sums(record, n, cross)


def _write_ols(fit: OlsRecord) -> Fields:
    solution, covariance = fit.solution, fit.covariance
    return {
        "factor": _write_sums(solution.moments)
        | {
            "basis": triangle(solution.basis.T),
            "root": triangle(solution.root),
            "exact": solution.exact,
        },
        "covariance": {
            "kind": covariance.kind,
            "df": covariance.df,
            "inner": covariance.inner,
            "noise": covariance.noise,
            "clusters": covariance.clusters,
            "lags": covariance.lags,
            "undefined": covariance.undefined,
            "undefined_rows": covariance.undefined_rows,
            "repaired": covariance.repaired,
            "label_names": covariance.label_names,
            "satterthwaite": _write_satterthwaite(fit),
        },
        "doubts": fit.doubts,
    }


def _write_satterthwaite(fit: OlsRecord) -> Fields | None:
    """The moments of a cluster of one or two rows would give those rows away."""
    found = fit.covariance.satterthwaite
    if found is None:
        return None
    if (
        isinstance(found, ClusterProducts)
        and found.fewest_rows > 2
        and found.links.size <= _MOST_SAVED_PRODUCTS
    ):
        return asdict(found)
    # The F test's denominator has the Wishart degrees of freedom less the slopes, plus 1.
    return {"of_terms": fit.term_df, "of_slopes": fit.f_test.df2 + fit.f_test.df1 - 1}


def _read_satterthwaite(
    record: Record, solution: LeastSquares, count: int
) -> ClusterProducts | SavedDegrees:
    k = solution.rank
    if record.has("own"):
        m = len(record.items("metric"))
        own, links = record.array("own", (count, k, k)), record.array("links", (count, m, k))
        return ClusterProducts(
            own, links, record.array("metric", (m, m)), record.count("fewest_rows")
        )
    T = solution.whitener[0 if solution.intercept else 1 :]
    of_slopes = float(record.array("of_slopes", (), finite=False))
    return SavedDegrees(
        T, record.array("of_terms", (len(T),), finite=False), k - solution.intercept, of_slopes
    )


def _read_ols(record: Record, rows: TrainingRows) -> OlsRecord:
    factor = record.part("factor")
    m = len(factor.items("noise"))
    require(0 < m <= rows.coding.width + 1, "noise")
    root, basis = factor.upper("root", m), np.ascontiguousarray(factor.upper("basis", m + 1).T)
    with np.errstate(all="ignore"):
        moments = _read_sums(factor, rows.n, (root.T @ root)[None])
    kept = root.diagonal() > 0
    solution = LeastSquares(moments, rows.coding.intercept, basis, root, kept, factor.flag("exact"))
    require(solution.rank <= rows.n and root[-1, -1] >= 0, "root")
    regression = Regression(solution, rows.absorbed_for_inference)
    covariance = _read_covariance(record.part("covariance"), regression)
    return OlsRecord(rows, regression, covariance, record.texts("doubts"))


def _read_covariance(record: Record, regression: Regression) -> Covariance:
    kind, rank = record.text("kind", "classical", *KINDS), regression.solution.rank
    inner, undefined = (
        record.array(key, (rank, rank)) if record.has(key) else None
        for key in ("inner", "undefined")
    )
    clusters, rows = (
        tuple(map(int, record.array(key, (len(record.items(key)),))))
        for key in ("clusters", "undefined_rows")
    )
    require((inner is None) == (kind == "classical"), "inner")
    if inner is None:
        return Covariance(kind, record.count("df"))
    require(bool(clusters) == bool(KINDS[kind].roles), "clusters")
    if record.has("noise"):
        noise = record.array("noise", (rank,))
    else:  # format 1
        with np.errstate(all="ignore"):
            noise = rounding_noise(Whitening(regression), np.abs(inner.diagonal()))
    require(bool((noise >= 0).all()), "noise")
    satterthwaite = None
    if kind == "CR2":
        part = record.part("satterthwaite")
        satterthwaite = _read_satterthwaite(part, regression.solution, clusters[0])
    return Covariance(
        kind,
        record.count("df"),
        inner,
        noise,
        clusters,
        lags=record.count("lags") if KINDS[kind].takes_lags else None,
        undefined=undefined,
        undefined_rows=rows,
        repaired=record.flag("repaired"),
        label_names=record.texts("label_names") if record.has("label_names") else (),
        satterthwaite=satterthwaite,
    )


def _write_penalised(fit: PenalisedRecord) -> Fields:
    objective, penalty, sample = fit.objective, fit.objective.penalty, fit.sample
    fields = {
        "lam": fit.lam,
        "seed": fit.seed,
        "objective": {
            "l1_ratio": objective.l1_ratio,
            "loss": objective.loss,
            "standardize": penalty.standardize,
            "penalty_factor": penalty.factor,
            "bounds": None if penalty.lower is None else (penalty.lower, penalty.upper),
            "tol": objective.solver.tol,
            "lam_scale": objective.lam_scale,
            "relax": objective.solver.relax,
            "adaptive": objective.solver.adaptive,
        },
        "solution": _write_solutions(fit.solution, np.array([fit.df])),
    }
    if sample is not None and isinstance(sample.data, ColumnMoments):
        fields["moments"] = write_moments(sample.data)
    else:
        fields["column_sds"] = fit.column_sds
    if fit.ratio_errors:
        fields["ratio_errors"] = list(fit.ratio_errors.items())
    if fit.unpenalised is not None:
        fields["unpenalised"] = _write_ols(fit.unpenalised)
    if fit.curve is not None and (path := fit.path) is not None:
        fields["cv"] = vars(fit.curve) | {"rule": fit.rule}
        fields["path"] = _write_solutions(path.solutions, path.df)
    # Last, since it warns that the rest is saved, and the path may yet be refused.
    fields["residual_sizes"] = _held_out_counts(fit)
    return fields


def _held_out_counts(fit: PenalisedRecord) -> Any:
    """A saved model must give intervals without its rows, so these are found now."""
    if fit.postponed.residual_sizes or (fit.rows.source is not None and fit.n > 1):
        try:
            return sorted(fit.residual_sizes.counts.items())
        except BetahatError as error:  # the rest is still worth saving
            warn(f"The model is saved without prediction intervals. {error}")
    return None


def _read_penalised(record: Record, rows: TrainingRows, method: str) -> PenalisedRecord:
    p = rows.coding.width
    objective = _read_objective(record.part("objective"), rows, method)
    sample = (
        Sample(rows, read_moments(record.part("moments"), rows.n, rows.coding.width))
        if record.has("moments")
        else None
    )
    postponed, curve, rule = Postponed(), None, "min"
    if record.has("cv"):
        cv = record.part("cv")
        shape = (len(cv.items("lams")),)
        lams, mean, se = (
            cv.array("lams", shape),
            *(cv.array(key, shape, False) for key in ("mean", "se")),
        )
        require(len(lams) and mean.min() >= 0, "cv")
        folds = cv.count("folds") if cv.has("folds") else None
        curve = Curve(lams, mean, se, folds, cv.has("in_time_order") and cv.flag("in_time_order"))
        rule = cv.text("rule", *RULES)
        solutions = _read_solutions(record.part("path"), len(lams), p)
        postponed.path = PathRecord(rows, lams, objective, solutions, sample)
    if record.has("column_sds"):
        postponed.column_sds = record.array("column_sds", (p,))
    if record.has("residual_sizes"):
        pairs = record.array("residual_sizes", (len(record.items("residual_sizes")), 2))
        require(
            len(pairs) and pairs[:, 1].min() > 0 and np.abs(pairs).max() < 2**53, "residual_sizes"
        )
        require(pairs[:, 0].max() < 2**18, "residual_sizes")
        postponed.residual_sizes = ResidualSizes(dict(pairs.astype(np.int64).tolist()))
    plain = _read_ols(record.part("unpenalised"), rows) if record.has("unpenalised") else None
    solution, lam = _read_solutions(record.part("solution"), 1, p), record.number("lam", 0)
    fit = PenalisedRecord(
        rows, lam, objective, solution, sample, curve, rule, record.count("seed"), plain, postponed
    )
    if record.has("ratio_errors"):
        errors = record.array("ratio_errors", (len(record.items("ratio_errors")), 2), False)
        fit = replace(fit, ratio_errors=dict(errors.tolist()))
    return fit


def _read_objective(record: Record, rows: TrainingRows, method: str) -> Objective:
    p, l1_ratio = rows.coding.width, record.number("l1_ratio", 0, 1)
    loss, factor = record.text("loss", "mean", "sum"), record.array("penalty_factor", (p,))
    lower, upper = record.array("bounds", (2, p), False) if record.has("bounds") else (None, None)
    require((factor >= 0).all() and (lower is None or (lower <= upper).all()), "objective")
    alpha = mean_loss_ratio(l1_ratio, loss)
    penalty = Penalty(
        alpha, factor, record.flag("standardize"), rows.coding.intercept, lower, upper
    )
    relax, adaptive = (record.has(key) and record.flag(key) for key in ("relax", "adaptive"))
    require(l1_ratio > 0 or not (relax or adaptive), "objective")
    solver = Solver(penalty, record.number("tol", 1e-15, 1), relax, adaptive)
    return Objective(method, l1_ratio, loss, solver, record.number("lam_scale", 5e-324))


def _write_solutions(solutions: Solutions, df: Floats) -> Fields:
    columns = np.flatnonzero(solutions.coef.any(axis=0))
    kept = {
        key: getattr(solutions, key)
        for key in ("lams", "intercept", "r2", "gap", "certified", "unique")
    }
    return kept | {"df": df, "columns": columns, "coef": solutions.coef[:, columns]}


def _read_solutions(record: Record, count: int, p: int) -> Solutions:
    columns = record.array("columns", (len(record.items("columns")),))
    require(((columns >= 0) & (columns < p)).all(), "columns")
    coef = np.zeros((count, p))
    coef[:, columns.astype(np.int64)] = record.array("coef", (count, len(columns)))
    lams, intercept, df = (record.array(key, (count,)) for key in ("lams", "intercept", "df"))
    r2, gap = (record.array(key, (count,), False) for key in ("r2", "gap"))
    certified, unique = (record.array(key, (count,)) != 0 for key in ("certified", "unique"))
    return Solutions(lams, intercept, coef, r2, df, gap, certified, unique)
