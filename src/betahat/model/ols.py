"""Ordinary and weighted least squares."""

import operator
import warnings
from typing import Any

import numpy as np

from betahat import arguments
from betahat.array_types import Bools, Floats
from betahat.errors import (
    BetahatError,
    BetahatWarning,
    check_choice,
    coefficient_overflow,
    listing,
)
from betahat.inference import covariance as covariances
from betahat.inference.covariance import CLUSTER_ROLES, HETEROSKEDASTIC, Covariance
from betahat.inference.whitening import whitening_for
from betahat.model.moments import Moments, sample_of
from betahat.model.ols_fit import OlsFit
from betahat.model.sample import (
    Rows,
    Sample,
    check_moment_size,
    checked_moments,
    gather_rows,
    take_moments,
)
from betahat.numerics.elimination import ALIASED
from betahat.numerics.least_squares import LeastSquares, solve
from betahat.numerics.products import moments_of
from betahat.sources.block import Block, Source
from betahat.sources.opening import open_source
from betahat.sources.vectors import is_table

_FEW_COLUMNS = 300
_SINGLE_PRECISION = 1e-7


def ols(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    vcov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
) -> OlsFit:
    """Minimise Σ wᵢ(yᵢ − b₀ − xᵢ·b)², given `X, y`, `formula, data` or `Moments`.

    Args:
        weights: One for each row, proportional to its precision; a row of weight 0 is absent.
        vcov: None for classical errors, "HC0" to "HC3" for unequal variances, or "HAC" for
            Newey-West.
        cluster: A label for each row, or two sets of them, for clustered errors.
        lags: For "HAC"; ⌊4·(n/100)^(2/9)⌋ unless given.

    With a formula, `weights` and `cluster` may name columns. A column that earlier ones determine
    is aliased. One pass costs np²; a second is made when float64 cannot assure 11 digits.
    """
    y, intercept = arguments.second_argument(y, data), arguments.flag("intercept", intercept)
    groups = _cluster_groups(cluster)
    kind = _covariance_kind(vcov, bool(groups), lags)
    if isinstance(X, Moments):
        rows = (sample := sample_of(X, y, weights).restyled("contrasts", intercept)).rows
        solution = solve_sample(sample)[1]
    else:
        rows, solution = _solve_source(
            open_source(X, y, weights, intercept, groups), weights is not None
        )
    return finish(rows, solution, kind, len(groups), lags)


def finish(
    rows: Rows,
    solution: LeastSquares,
    kind: str = "classical",
    ways: int = 0,
    lags: int | None = None,
) -> OlsFit:
    fit = fit_of(rows, solution, kind, ways, lags)
    for doubt in fit._warnings:
        warnings.warn(doubt, BetahatWarning, stacklevel=3)
    return fit


def fit_of(
    rows: Rows,
    solution: LeastSquares,
    kind: str = "classical",
    ways: int = 0,
    lags: int | None = None,
) -> OlsFit:
    if solution.overflows:
        raise coefficient_overflow()
    covariance = _covariance(rows, solution, kind, ways, lags)
    return OlsFit(rows, solution, covariance, _doubts(rows, solution))


def solve_sample(sample: Sample) -> tuple[Sample, LeastSquares]:
    """Solve from the moments at hand if that assures 11 digits, and else from exact ones."""
    rows, intercept = sample.rows, sample.rows.coding.intercept
    solution = solve(sample.moments, intercept)
    if not (solution.exact or (solution.is_accurate() and _aliasing_holds(solution, rows))):
        sample = sample.exactly()
        solution = solve(sample.moments, intercept)
    return sample, solution


def _solve_source(source: Source, weighted: bool) -> tuple[Rows, LeastSquares]:
    n, p = source.rows_in_memory, source.coding.width
    if n is None or p <= max(2 * n, _FEW_COLUMNS):
        sample = take_moments(source, weighted, exact=_looks_hard(source))
        sample, solution = solve_sample(sample.restyled("contrasts", True))
        return sample.rows, solution
    # Once n columns are kept, all later ones are aliased, so their products are never needed.
    rows, block = gather_rows(source, weighted, "contrasts")
    block.refuse_non_finite()
    width = rows.n + 8
    while True:
        check_moment_size(rows.coding, min(width, rows.coding.width))
        solution = solve(checked_moments(block, True, width=width), rows.coding.intercept)
        if solution.rank == rows.n or width >= rows.coding.width:
            return rows, solution
        width *= 2


def _looks_hard(source: Source) -> bool:
    """Try a few rows first, so that a float64 pass is not made in vain."""
    block = source.thinned()
    if block is None:
        return False
    try:
        trial = moments_of(block.X, block.y, exact=True)
    except FloatingPointError:  # the pass itself says where
        return False
    return not solve(trial, source.coding.intercept).suits_float64()


def _aliasing_holds(solution: LeastSquares, rows: Rows) -> bool:
    """Confirm suspected aliasing from the rows, which is cheaper than exact moments."""
    if solution.kept.all():
        return True
    relations = solution.relations
    if rows.source is None or 2 * relations.shape[1] > len(relations):
        return False
    relations = relations / np.maximum(solution.column_norms @ np.abs(relations), 1e-300)

    def squares(block: Block) -> Floats:
        block = block.on_host()
        residuals = block.X @ relations[1:] + relations[0]
        sums: Floats = (np.ones(block.n) if block.w is None else block.w) @ residuals**2
        return sums

    return bool((np.sqrt(rows.source.reduce(squares, operator.add)) <= ALIASED).all())


def _cluster_groups(cluster: Any) -> dict[str, Any]:
    if cluster is None:
        return {}
    if isinstance(cluster, list | tuple) and 0 < len(cluster) <= 3 and not _are_labels(cluster):
        ways = list(cluster)
    elif len(getattr(cluster, "shape", ())) == 2:
        names = cluster.columns if is_table(cluster) else None
        ways = list(cluster.T) if names is None else [cluster[name] for name in names]
    else:
        ways = [cluster]
    if len(ways) > len(CLUSTER_ROLES):
        raise BetahatError(f"Errors can be clustered one way or two ways, not {len(ways)}.")
    return dict(zip(CLUSTER_ROLES, ways, strict=False))


def _are_labels(values: Any) -> bool:
    return not all(hasattr(each, "__len__") for each in values)


def _covariance_kind(vcov: Any, clustered: bool, lags: Any) -> str:
    if vcov is None and lags is None:
        return "cluster" if clustered else "classical"
    if clustered and vcov in ("cluster", "HC1") and lags is None:
        return "cluster"
    kind = vcov.upper() if isinstance(vcov, str) else vcov
    if kind == "CLUSTER":
        raise BetahatError(
            "For clustered errors, give each row's cluster with cluster= (--cluster)."
        )
    check_choice("vcov", kind, (*HETEROSKEDASTIC, "HAC", None))
    if clustered:
        raise BetahatError(
            "Give either cluster or vcov and lags: clustering is itself a covariance."
        )
    if lags is not None:
        arguments.whole_number("lags", lags, 0)
        if kind != "HAC":
            raise BetahatError('lags belongs to Newey-West errors. Add vcov="HAC" (--vcov HAC).')
    return str(kind)


def _covariance(
    rows: Rows, solution: LeastSquares, kind: str, ways: int, lags: int | None
) -> Covariance:
    df = rows.n - solution.rank
    if kind == "classical" or not df:
        return Covariance("classical", df)
    source = rows.needed_for("A robust covariance")
    whitening = whitening_for(solution, source.layout)
    if kind == "cluster":
        return covariances.clustered(source, whitening, ways)
    if kind == "HAC":
        return covariances.newey_west(source, whitening, lags, df)
    return covariances.heteroskedastic(source, whitening, kind, df)


def lost_in_rounding(rows: Rows, solution: LeastSquares) -> Bools:
    """(p,): the kept columns that earlier ones determine to the precision of float32 input."""
    if rows.source is None or not rows.source.single_precision:
        return np.zeros(len(solution.kept) - 1, np.bool_)
    return solution.independence() < _SINGLE_PRECISION


def _doubts(rows: Rows, solution: LeastSquares) -> tuple[str, ...]:
    doubtful = lost_in_rounding(rows, solution).nonzero()[0]
    if not len(doubtful):
        return ()
    names = listing([rows.coding.names[j] for j in doubtful])
    return (
        f"The input is float32, and to that precision {names} "
        "cannot be told from a combination of earlier columns: such a coefficient fits rounding "
        "error. Leave the column out, or compute it in float64.",
    )
