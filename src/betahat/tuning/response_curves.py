"""Ridge's leave-one-out curves for many responses, from one decomposition.

A fit weighs each direction of X by a smooth function of λ, so that over a whole grid these filters
have a low rank. The products with the rows, which are nearly all the work, are made only that many
times.
"""

import operator

import numpy as np

from betahat.array_types import Floats
from betahat.numerics.kernel import Matrix, MatrixIn, StackIn, VectorIn, kernel
from betahat.numerics.ridge.spectrum import reciprocal
from betahat.numerics.ridge.stack import Stack
from betahat.numerics.ridge.tall import ColumnSpectrum
from betahat.numerics.ridge.wide import RowSpectrum
from betahat.runtime.parallel import map_reduce
from betahat.sources.block import Block, Source
from betahat.tuning.curve import Curve
from betahat.tuning.leave_one_out import curve_of_sums, tall_leverages, wide_leverages

_NEGLIGIBLE = 1e-13  # of a filter whose largest weight is 1
_TILE_ROWS = 768
_TILE_COLUMNS = 320  # responses, times the rank of the filters


def curves_of(
    stack: Stack, lams: Floats, source: Source, n: int, weight: float
) -> list[Curve] | None:
    """Return each response's curve, or None if some row's error needs a fit without it."""
    spectrum = stack.spectrum
    if isinstance(spectrum, RowSpectrum):
        sums = _wide_sums(spectrum, lams)
    else:
        assert isinstance(spectrum, ColumnSpectrum)
        sums = _tall_sums(stack, spectrum, lams, source, weight)
    if np.isnan(sums).any():
        return None
    return [curve_of_sums(lams, sums[:, j], n, size) for j, size in enumerate(stack.size)]


def _wide_sums(spectrum: RowSpectrum, lams: Floats) -> Floats:
    problem, found = spectrum.problem, wide_leverages(spectrum, lams)
    products = _FilteredScores(problem.y @ spectrum.U, found.filters)
    if found.doubtful.any():
        return np.full(1, np.nan)
    room, w = found.room * problem.root_w[:, None], problem.w * found.scorable

    def sums_of(span: slice) -> Floats:
        return products.error_sums(found.scores[span], None, room[span], w[span])

    return map_reduce(sums_of, operator.add, _spans(len(w), 2))


def _tall_sums(
    stack: Stack, spectrum: ColumnSpectrum, lams: Floats, source: Source, weight: float
) -> Floats:
    inverse = spectrum.inverse(lams).T
    size = np.concatenate((np.ones(spectrum.free), spectrum.d))  # of each direction's scores
    products = _FilteredScores(spectrum.c * reciprocal(size), inverse * size[:, None])

    def visit(block: Block) -> Floats:
        block, sums = block.on_host(), np.zeros((3, len(stack.size), len(lams)))
        for span in _spans(block.n, 1):
            w = (np.ones(block.n) if block.w is None else block.w)[span] / weight
            found = tall_leverages(spectrum, inverse, block.X[span], w)
            Y = ((block.y[span] - stack.centre) * reciprocal(stack.size)).T.copy()
            sums += products.error_sums(found.scores, Y, found.room, w * found.scorable)
            if found.doubtful.any():
                sums += np.nan
        return sums

    return source.reduce(visit, operator.add)


def _spans(n: int, multiple: int) -> list[slice]:
    count = multiple * -(-n // (multiple * _TILE_ROWS))
    return [slice(n * i // count, n * (i + 1) // count) for i in range(count)]


class _FilteredScores:
    """Σ scores·coordinates·filter over the directions, for every row, response and λ."""

    def __init__(self, coordinates: Floats, filters: Floats) -> None:
        """`coordinates` is (k, directions), and `filters` is (directions, L)."""
        largest = filters.max(axis=0, initial=0)
        U, s, Vt = np.linalg.svd(filters * reciprocal(largest), full_matrices=False)
        rank = np.count_nonzero(s > _NEGLIGIBLE)
        self._coordinates, self._count = coordinates, filters.shape[1]
        self._basis, self._mix = np.ascontiguousarray(filters.T), None
        if rank < self._count:
            self._basis = np.ascontiguousarray((U * s).T[:rank])
            self._mix = (Vt[:rank] * largest).T

    def error_sums(self, scores: Floats, Y: Floats | None, room: Floats, w: Floats) -> Floats:
        """Return (3, k, L): Σw, Σwe² and Σwe⁴ over these rows, where e = (Y − products) / room."""
        k, (rank, r), n = len(self._coordinates), self._basis.shape, len(w)
        sums = np.full((3, k, self._count), w.sum())
        per_room = np.where(w > 0, 1 / np.maximum(room.T, 1e-300), 0.0).copy(order="C")
        at_once = max(_TILE_COLUMNS // max(rank, 1), 1)
        for start in range(0, k, at_once):
            span = slice(start, start + at_once)
            along = self._coordinates[span, None] * self._basis
            products = (along.reshape(len(along) * rank, r) @ scores.T).reshape(len(along), rank, n)
            if self._mix is not None:
                products = self._mix @ products
            own = np.zeros((len(along), n)) if Y is None else Y[span]
            _add_errors(products, own, per_room, w, sums[1, span], sums[2, span])
        return sums


@kernel(reorder=True)
def _add_errors(
    products: StackIn, Y: MatrixIn, per_room: MatrixIn, w: VectorIn, second: Matrix, fourth: Matrix
) -> None:
    for j in range(len(products)):
        for at in range(len(per_room)):
            squares = fourth_powers = 0.0
            for i in range(len(w)):
                square = ((Y[j, i] - products[j, at, i]) * per_room[at, i]) ** 2
                squares += w[i] * square
                fourth_powers += w[i] * square * square
            second[j, at], fourth[j, at] = squares, fourth_powers
