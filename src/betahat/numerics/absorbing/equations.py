"""The normal equations of the effects, solved from sums by level and the cells' weights.

The effect with most levels is eliminated exactly. With D the other effects' dummies and M the
subtraction of the first's means, what remains is S = DᵀWMD. The columns of S for small effects are
formed and inverted. Large effects are solved by conjugate gradients, preconditioned with the
diagonal or, if that stalls, with a factor of each effect's own block, which is a Laplacian.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.errors import BetahatError
from betahat.numerics.absorbing import products
from betahat.numerics.absorbing.cells import THREADED_CELLS, Cells, LevelCounts, grouped_by
from betahat.numerics.absorbing.gradients import Iteration
from betahat.numerics.absorbing.graph import EdgeTotals, Graph, graph_of
from betahat.numerics.absorbing.laplacian import LaplacianFactor, approximate_cholesky
from betahat.numerics.absorbing.quads import QUAD, aligned, padded_width
from betahat.runtime.blas_threads import single_threaded_blas
from betahat.runtime.caching import cached_property
from betahat.runtime.parallel import map_in_order

MOST_STEPS = 20_000
_SMALL_LEVELS = 40
_CELLS_A_SPAN = 1_000_000
_FEW_MOVERS = 0.5  # of a large effect's weight on the diagonal of S, below which a stall is sure
_NULL = 1e-11  # an eigenvalue this small, beside the levels' weights, is rounding error


class Solved(NamedTuple):
    effects: list[Floats]  # for each effect, a row for each level and a column for each of Z's
    errors: Floats  # for each column, the estimated norm of the error of its fitted effects


class EffectEquations:
    """A level without cells gets the effect 0."""

    def __init__(self, cells: Cells, counts: LevelCounts) -> None:
        weights = counts.weights
        sizes = [len(each) for each in weights]
        self.first, *others = sorted(range(len(sizes)), key=lambda effect: -sizes[effect])
        self.cells = grouped_by(cells, self.first, counts.cells)
        self.inverse = _inverse(weights[self.first])
        self.weights = np.concatenate([np.empty(0), *(weights[effect] for effect in others)])
        offsets = np.cumsum([0, *(sizes[effect] for effect in others)]).tolist()
        self.levels = {each: slice(*offsets[k : k + 2]) for k, each in enumerate(others)}
        self._places = np.array([others, offsets[:-1]], np.uint32).T.copy()
        size, count = len(self.weights), len(self.cells.codes)
        most_small = min(_SMALL_LEVELS, max(2 * count, 2**16) // max(size, 1))
        self._large = [each for each in others if size - self.levels[each].start > most_small]
        self._first_small = offsets[len(self._large)]
        self._spans = _spans(self.cells.starts, size)
        self._factors: list[LaplacianFactor] = []
        self._graph: Graph | None = None  # all of the large part of S, if it has been formed

    def solve(self, sums: Sequence[Floats], norms: Floats, tolerance: float, rows: int) -> Solved:
        """Return the effects of each column, given its sums by level, which are overwritten.

        `rows` counts the rows whose rounding errors may have piled up in those sums.
        """
        in_range = (norms == 0) | ((norms > 1e-100) & (norms < 1e100))
        if not in_range.all():
            unit = np.ldexp(1.0, np.frexp(norms)[1] - 1)
            found = self.solve([each / unit for each in sums], norms / unit, tolerance, rows)
            return Solved([each * unit for each in found.effects], found.errors * unit)
        means, width = sums[self.first], len(norms)
        taken = self._summed(
            lambda groups, out: products.take_means(
                *self._of(groups), self._places, means[groups], out
            ),
            (len(self.weights) + 1, width),
        )
        if not self.levels:
            return Solved([means], np.zeros(width))
        R = taken[:-1]
        for effect, own in self.levels.items():
            R[own] += sums[effect]
        rounding = 2.0**-52 * max(rows * self.weights.max() / self.weights.sum(), 64)
        state = Iteration(aligned(*R.shape), R, norms**2 - taken[-1], norms**2, tolerance, rounding)
        with single_threaded_blas():  # whose idle threads would spin on the cores
            errors = self._iterate(state)

        def correct(groups: slice) -> None:
            products.correct_means(*self._of(groups), self._places, means[groups], state.V)

        list(map_in_order(correct, self._spans))
        effects = {self.first: means} | {each: state.V[own] for each, own in self.levels.items()}
        return Solved([effects[each] for each in range(len(sums))], errors)

    def _iterate(self, state: Iteration) -> Floats:
        errors = None
        if not self._factors and not self._has_few_movers:
            # A factor costs about as much as so many steps: more, the more levels a group joins.
            worth = int(np.clip(6 * len(self.cells.codes) / len(self.inverse), 60, 200))
            patience = worth if self._large else None
            errors = state.run(self._product, self._precondition, MOST_STEPS, patience)
        if errors is None:
            self._factors = self._factors or [self._factor(effect) for effect in self._large]
            errors = state.run(self._product, self._precondition, MOST_STEPS, None)
        if errors is None:
            raise BetahatError(
                f"The absorbed effects did not converge in {MOST_STEPS:,} steps, since they barely "
                "differ from each other or the weights are too uneven. Absorb fewer effects."
            )
        return errors

    def _product(self, V: Floats) -> Floats:
        cut, out = self._first_small, aligned(len(V), V.shape[1], zeros=False)
        if cut < len(V):
            np.matmul(self._small_columns, V[cut:], out=out)
            out[cut:] += self._small_columns[:cut].T @ V[:cut]
        else:
            out.fill(0.0)
        if self._graph is not None:
            self._graph.add_product(V, out)
        elif self._large:
            for j in range(0, V.shape[1], QUAD):  # one quad of every level stays in the cache
                if (quad := V[:cut, j : j + QUAD]).any():
                    out[:cut, j : j + QUAD] += self._large_product(quad)
        return out

    def _large_product(self, quad: Floats) -> Floats:
        V, large = aligned(len(quad), QUAD, zeros=False), self._places[: len(self._large)]
        V[:] = quad
        out = self._summed(
            lambda groups, out: products.through_groups(*self._of(groups), large, V, out), V.shape
        )
        out += self.weights[: len(V), None] * V
        return out

    def _precondition(self, R: Floats) -> Floats:
        cut, out = self._first_small, aligned(len(R), R.shape[1], zeros=False)
        if self._factors:
            for effect, factor in zip(self._large, self._factors, strict=True):
                factor.solve(R[self.levels[effect]], out[self.levels[effect]])
        else:
            np.multiply(R[:cut], self._inverse_diagonal[:, None], out=out[:cut])
        if cut < len(R):
            out[cut:] = self._small_inverse @ R[cut:]
        return out

    @cached_property
    def _small_columns(self) -> Floats:
        small, count = self._places[len(self._large) :], len(self.weights) - self._first_small
        return self._summed(
            lambda groups, out: products.small_columns(*self._of(groups), self._places, small, out),
            (len(self.weights), padded_width(count)),
        )[:, :count]

    @cached_property
    def _small_inverse(self) -> Floats:
        cut = self._first_small
        root = inverse_root(self._small_columns[cut:], self.weights[cut:])
        return root @ root.T

    @cached_property
    def _diagonal(self) -> Floats:
        """Of the large effects' part of S."""

        def add(groups: slice, out: Floats) -> None:
            for effect in self._large:
                products.add_diagonal(*self._of(groups), effect, out[self.levels[effect], 0])

        return self._summed(add, (self._first_small, 1))[:, 0] if self._large else np.empty(0)

    @cached_property
    def _inverse_diagonal(self) -> Floats:
        return _inverse(self._diagonal)

    @property
    def _has_few_movers(self) -> bool:
        own = [self.levels[effect] for effect in self._large]
        return any(self._diagonal[at].sum() < _FEW_MOVERS * self.weights[at].sum() for at in own)

    def _factor(self, effect: int) -> LaplacianFactor:
        size = self.levels[effect].stop - self.levels[effect].start
        graph = graph_of(
            map_in_order(
                lambda own: EdgeTotals(size).add_groups(*self._of(own), effect, own.start),
                self._spans,
            )
        )
        if len(self._large) == 1 and graph.size == size and len(graph.a) < len(self.cells.codes):
            self._graph = graph
        return approximate_cholesky(graph)

    def _of(self, groups: slice) -> tuple[Any, Floats, Ints, Floats]:
        """Return the first four arguments of each of the `products`."""
        codes, weights, starts = self.cells
        return codes, weights, starts[groups.start : groups.stop + 1], self.inverse[groups]

    def _summed(self, add: Callable[[slice, Floats], None], shape: tuple[int, int]) -> Floats:
        def of_span(groups: slice) -> Floats:
            out = aligned(*shape)
            add(groups, out)
            return out

        return functools.reduce(operator.iadd, map_in_order(of_span, self._spans))


def inverse_root(S: Floats, weights: Floats) -> Floats:
    """Return T, of full column rank, such that T·Tᵀ is a generalised inverse of a block of S."""
    scale = np.sqrt(_inverse(weights))
    values, vectors = np.linalg.eigh(S * scale * scale[:, None])
    kept = values > _NULL
    root: Floats = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    return root


def _inverse(values: Floats) -> Floats:
    return np.divide(1.0, values, out=np.zeros(len(values)), where=values > 0)


def _spans(starts: Ints, size: int) -> list[slice]:
    """Cut the groups by the data alone, so that threads never change a sum."""
    cells = int(starts[-1])
    count = 2 * int(np.clip(cells // max(2 * _CELLS_A_SPAN, 100 * size), 1, 8))
    if cells < THREADED_CELLS:
        return [slice(0, len(starts) - 1)]
    cuts = np.searchsorted(starts, np.arange(count) * cells // count).tolist()
    ends = sorted({*cuts, len(starts) - 1})
    return [slice(start, stop) for start, stop in itertools.pairwise(ends)]
