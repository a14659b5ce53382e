"""The bootstrap of a fit: the spread of its coefficients over resampled data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from betahat import arguments
from betahat.array_types import Floats
from betahat.errors import BetahatError, check_choice
from betahat.inference import wald
from betahat.inference.covariance import CLUSTER_ROLES
from betahat.inference.resampling import CHUNK_VALUES, KINDS, Scheme, ols_changes, repeated
from betahat.inference.tiles import check_residuals
from betahat.model.ols_fit import OlsFit
from betahat.model.penalised_fit import PenalisedFit, residuals_of
from betahat.model.result import Result, as_frame, frozen
from betahat.model.summaries import headings, shortened
from betahat.numerics.grouping import number_keys
from betahat.numerics.moments import Moments
from betahat.numerics.rows import solve_rows
from betahat.report.document import Document, Notes
from betahat.report.numbers import grid
from betahat.runtime.caching import cached_property
from betahat.sources.block import Block, Source
from betahat.sources.vectors import NO_LABEL
from betahat.tuning.folds import check_seed

if TYPE_CHECKING:
    import polars as pl

Draw = Callable[[np.random.Generator, int], Floats]


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Result):
    terms: list[str]
    samples: Floats  # (repeats, terms); NaN where a resample does not determine a coefficient
    _estimates: Floats
    _scheme: str
    _df: int
    _widening: float
    _penalised: bool
    _selects: bool

    @cached_property
    def se(self) -> Floats:
        """The SD of each term's samples."""
        return frozen(np.array([np.std(x, ddof=1) if len(x) > 1 else np.nan for x in self._found]))

    def table(self, level: float = 0.95) -> "pl.DataFrame":
        """Return percentile intervals, expanded for small samples as in Hesterberg (2015).

        For the lasso, `selected` is the share of resamples in which the term is not 0.
        """
        return as_frame(self._table(level))

    @cached_property
    def _found(self) -> list[Floats]:
        return [column[~np.isnan(column)] for column in self.samples.T]

    def _table(self, level: float) -> wald.Table:
        tail = special.ndtr(-self._widening * wald.critical_value(self._df, level))
        limits = np.array(
            [
                np.quantile(x, [tail, 1 - tail], method="weibull") if len(x) else [np.nan] * 2
                for x in self._found
            ]
        ).reshape(-1, 2)
        table = {"term": self.terms, "estimate": self._estimates, "std_error": self.se}
        table |= {"conf_low": limits[:, 0], "conf_high": limits[:, 1]}
        return table | ({"selected": (self.samples != 0).mean(axis=0)} if self._selects else {})

    def _document(self) -> Document:
        table, notes = shortened(self._table(0.95), np.arange(len(self.terms)))
        lacking = np.isnan(self.samples[:, ~np.isnan(self._estimates)]).any(axis=1).sum()
        if lacking:
            notes.append(
                f"{lacking:,} resamples left a coefficient undetermined, as when a rare level is "
                "not drawn; its figures come from the others."
            )
        if self._penalised:
            notes.append(
                "These show how the shrunken estimates vary at this λ. They are not confidence "
                "intervals for the true coefficients; see debias()."
            )
        title = f"Bootstrap: {len(self.samples):,} resamples, {self._scheme}"
        return Document(title, (grid(table, headings(0.95)), Notes(notes)))


def bootstrap(
    fit: OlsFit | PenalisedFit, repeats: Any, kind: str, cluster: Any, seed: Any
) -> Bootstrap:
    repeats, seed = arguments.whole_number("repeats", repeats, 2), check_seed(seed)
    check_choice("kind", kind, KINDS)
    arguments.check_size(repeats * len(fit._beta), "repeats")
    source = fit._rows.needed_for("The bootstrap")
    if cluster is not None:
        source = source.grouped(CLUSTER_ROLES[0], cluster)
    elif CLUSTER_ROLES[1] in source.roles:
        raise BetahatError("The bootstrap resamples one kind of cluster. Choose it with cluster=.")
    elif isinstance(fit, OlsFit) and fit.vcov == "HAC":
        raise BetahatError(
            "Resampling single rows would ignore the serial correlation that this fit allows for. "
            "Label blocks of consecutive rows, and pass them as cluster=."
        )
    block = source.whole().on_host()
    scheme = _scheme(kind, block, fit.n)
    if isinstance(fit, OlsFit):
        df, chunk = fit.df_resid, max(CHUNK_VALUES // max(fit.n, fit.rank**2), 1)
        draw = _ols_draw(fit, scheme, source, block)
    else:
        df, chunk, draw = fit.n - 1, 8, _penalised_draw(fit, scheme, block)
    samples = np.concatenate(list(repeated(draw, repeats, chunk, seed)))[:, fit._first :]
    samples[:, np.isnan(fit._estimates)] = np.nan
    df = df if scheme.cluster is None else scheme.units - 1
    widening = math.sqrt(scheme.units / df) if kind == "pairs" else 1.0
    described = kind if scheme.cluster is None else f"{kind} in {scheme.units:,} clusters"
    penalised = isinstance(fit, PenalisedFit)
    selects = isinstance(fit, PenalisedFit) and fit._objective.l1_ratio > 0
    return Bootstrap(
        fit._terms, frozen(samples), fit._estimates, described, df, widening, penalised, selects
    )


def _scheme(kind: str, block: Block, n: int) -> Scheme:
    keys = block.groups.get(CLUSTER_ROLES[0])
    if keys is None:
        if n < 2:
            raise BetahatError("The bootstrap needs more than one row.")
        return Scheme(kind, n, n, None)
    if block.n < n and (keys == NO_LABEL).any():
        raise BetahatError("Some of the rows that were fitted have no cluster. Give each a label.")
    if kind == "residual":
        raise BetahatError('Residuals cannot move between clusters. Use kind="wild" or "pairs".')
    codes, distinct, _ = number_keys(block.usable(keys))
    if len(distinct) < 2:
        raise BetahatError("All the rows are in one cluster. The bootstrap needs at least 2.")
    return Scheme(kind, n, len(distinct), codes)


def _ols_draw(fit: OlsFit, scheme: Scheme, source: Source, block: Block) -> Draw:
    if not fit.df_resid:
        raise BetahatError(
            "The bootstrap needs more rows than coefficients. Try ridge or the lasso."
        )
    whitening = fit._whitening(source)
    Z, residual = whitening.rows(block.X, block.y, block.w)
    check_residuals(whitening, block.n, float(residual @ residual))
    changes = ols_changes(scheme, whitening, Z, residual)
    return lambda rng, count: fit._beta + whitening.unit * changes(rng, count)


def _penalised_draw(fit: PenalisedFit, scheme: Scheme, block: Block) -> Draw:
    residual, norm = residuals_of(block, fit._beta)
    fit._check_residuals(block.n, norm)
    w = np.ones(block.n) if block.w is None else block.w
    fitted, root_w = block.y - residual, np.sqrt(w)
    errors = residual * root_w * math.sqrt(fit.n / max(fit.n - fit.df - 1, 1))
    solver, lam = fit._objective.solver, fit.lam * fit._objective.lam_scale
    assert fit._sample is not None
    wide = not isinstance(fit._sample.data, Moments)

    def one(rng: np.random.Generator) -> Floats:
        if scheme.kind == "pairs":
            y, weights = block.y, w * scheme.counts(rng, 1)[0]
        else:
            y, weights = fitted + scheme.errors(rng, 1, errors)[0] / root_w, block.w
        solution = solve_rows(lambda data: solver.at(data, lam), block.X, y, weights, wide)
        return np.concatenate((solution.intercept, solution.coef[0]))

    return lambda rng, count: np.array([one(rng) for _ in range(count)])
