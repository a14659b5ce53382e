"""The subset of least RSS at each size, by branch and bound on a triangular factor.

This is the dropping-column algorithm of Gatu and Kontoghiorghes (2006), with the preordering of
Hofmann, Gatu and Kontoghiorghes (2007). A node is a list of terms whose first few are fixed. Its
triangle is the R factor of the other terms' columns and y, with the fixed ones projected out, so
it gives the RSS of every leading part of the list. Each child drops one free term and fixes those
before it. No subset in a child can beat the child's own RSS, which is the bound.

A term always stands after the terms that it needs, and leaves with them, so that every leading
part is a model that may be chosen. Only plane rotations are used, which keep R's accuracy.
"""

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from numba import types

from betahat.array_types import Bools, Floats, Ints
from betahat.numerics.kernel import (
    Indices,
    IndicesIn,
    Matrix,
    Stack,
    Vector,
    kernel,
    step,
)

IndexMatrix = Annotated[Ints, types.Array(types.int64, 2, "C")]

ALIASED = 1e-11  # of a column of norm 1, less than this is rounding error
_FEWEST_TO_SORT = 9  # sizes left to improve; with fewer, sorting costs more than it prunes
_NODES_A_CALL = 20_000  # so that Ctrl-C and the progress bar get their turn
_FIXED, _COUNT, _NEXT = range(3)  # what `nodes` holds of the node at each depth


class SubsetSearch:
    """The state of a depth-first search, with one node at each depth.

    `R` is the square triangular factor of [X y], with columns of norm 1 and a row of zeros for an
    aliased column. Term t has `widths[t]` columns, and cannot be chosen without the earlier terms
    that `needs[t]` marks.
    """

    def __init__(self, R: Floats, widths: Ints, needs: Bools, most: int, exhaustive: bool) -> None:
        count = len(widths)
        depths = count + 2 if exhaustive else 2
        self.least_rss = np.full(most + 1, np.inf)
        self._chosen = np.zeros((most + 1, count), np.int64)
        self._widths, self._needs = widths, needs.astype(np.int64)
        self._triangles = np.zeros((depths, *R.shape))
        self._terms = np.zeros((depths, count), np.int64)
        self._bounds = np.zeros((depths, count))
        self._nodes = np.zeros((depths, 3), np.int64)
        self._triangles[0], self._terms[0], self._nodes[0, _COUNT] = R, np.arange(count), count

    @property
    def subsets(self) -> list[Ints]:
        """The best terms found at each size, from 0."""
        return [np.sort(terms[:size]) for size, terms in enumerate(self._chosen)]

    def run(self) -> Iterator[int]:
        """Search to the end, and yield the count of nodes now and then."""
        depth = self._advance(-1, 0)
        while depth >= 0:
            depth = self._advance(depth, _NODES_A_CALL)
            yield _NODES_A_CALL

    def eliminate(self) -> None:
        """Step backward: drop, each time, the term whose loss raises the RSS least."""
        R, terms = self._triangles[0], self._terms[0]
        for count in range(len(terms), 0, -1):
            self._nodes[0, _COUNT], self.least_rss[:] = count, -np.inf
            self._advance(-1, 0)  # sorts the root, and records nothing
            if count < len(self._chosen):
                self._chosen[count] = terms
            y = self._widths[terms[:count]].sum()
            kept = y - self._widths[terms[count - 1]]
            R[kept, kept], R[:kept, kept] = np.linalg.norm(R[kept : y + 1, y]), R[:kept, y].copy()

    def _advance(self, depth: int, budget: int) -> int:
        tree = self._triangles, self._terms, self._bounds, self._nodes
        return _search(
            *tree, self._widths, self._needs, self.least_rss, self._chosen, depth, budget
        )


@kernel(reorder=True)
def _search(
    triangles: Stack,
    terms: IndexMatrix,
    bounds: Matrix,
    nodes: IndexMatrix,
    widths: IndicesIn,
    needs: IndexMatrix,
    least_rss: Vector,
    chosen: IndexMatrix,
    depth: int,
    budget: int,
) -> int:
    """Visit up to `budget` nodes, and return the depth reached, or −1 at the end.

    A `depth` of −1 starts the search, by entering the root.
    """
    columns, row = np.empty(triangles.shape[1], np.int64), np.empty(triangles.shape[1])
    entering = depth < 0
    while entering or (depth >= 0 and budget > 0):
        if entering:
            depth, budget, entering = depth + 1, budget - 1, False
            fixed, count = nodes[depth, _FIXED], nodes[depth, _COUNT]
            y = _width(terms[depth], fixed, count, widths)
            R, own = triangles[depth], terms[depth]
            bounds[depth, fixed:count] = rss = R[y, y] ** 2
            largest = min(count, len(least_rss) - 1)  # of the sizes that the node may improve
            while largest > fixed and least_rss[largest] <= rss:
                largest -= 1
            if depth == 0 or largest - fixed >= _FEWEST_TO_SORT:
                _sort(triangles, terms, bounds, nodes, widths, needs, depth, columns, row)
            _record(R, own, fixed, count, y, widths, least_rss, chosen)
            nodes[depth, _NEXT] = min(count - 2, largest - 1)
            if largest == fixed + 1 and y == count - fixed:
                _record_best_addition(R, own, fixed, y, needs, least_rss, chosen)
                nodes[depth, _NEXT] = -1
            continue
        position = nodes[depth, _NEXT]
        if position < nodes[depth, _FIXED]:
            depth -= 1
            continue
        nodes[depth, _NEXT] -= 1
        to_beat = 0.0
        for size in range(position + 1, min(nodes[depth, _COUNT], len(least_rss))):
            to_beat = max(to_beat, least_rss[size])
        if bounds[depth, position] < to_beat:
            rss = _drop(triangles, terms, nodes, widths, needs, depth, position, columns, row)
            entering = rss < to_beat
    return depth


@step()
def _width(terms: Indices, start: int, stop: int, widths: IndicesIn) -> int:
    total = 0
    for position in range(start, stop):
        total += widths[terms[position]]
    return total


@step()
def _record(
    R: Matrix,
    terms: Indices,
    fixed: int,
    count: int,
    y: int,
    widths: IndicesIn,
    least_rss: Vector,
    chosen: IndexMatrix,
) -> None:
    """Keep each leading part of a node that is the best of its size so far."""
    rss, column = R[y, y] ** 2, y
    for size in range(count, fixed, -1):
        if size < len(least_rss) and rss < least_rss[size]:
            least_rss[size] = rss
            for position in range(size):
                chosen[size, position] = terms[position]
        for _ in range(widths[terms[size - 1]]):
            column -= 1
            rss += R[column, y] ** 2


@step(reorder=True)
def _record_best_addition(
    R: Matrix,
    terms: Indices,
    fixed: int,
    y: int,
    needs: IndexMatrix,
    least_rss: Vector,
    chosen: IndexMatrix,
) -> None:
    """Try each of the y free columns alone, which spares a chain of children."""
    total = 0.0
    for i in range(y + 1):
        total += R[i, y] ** 2
    for j in range(y):
        product, square = 0.0, ALIASED**2
        for i in range(j + 1):
            product += R[i, j] * R[i, y]
            square += R[i, j] ** 2
        slope = product / square
        if total - slope * product > least_rss[fixed + 1] + 1e-12 * total:
            continue
        rss = 0.0  # summed afresh, since the difference above may have cancelled
        for i in range(y + 1):
            rss += (R[i, y] - slope * R[i, j] if i <= j else R[i, y]) ** 2
        for earlier in range(j):
            if needs[terms[fixed + j], terms[fixed + earlier]]:
                rss = np.inf
        if rss < least_rss[fixed + 1] and square > 2 * ALIASED**2:
            least_rss[fixed + 1], chosen[fixed + 1, fixed] = rss, terms[fixed + j]
            for position in range(fixed):
                chosen[fixed + 1, position] = terms[position]


@step(reorder=True)
def _drop(
    triangles: Stack,
    terms: IndexMatrix,
    nodes: IndexMatrix,
    widths: IndicesIn,
    needs: IndexMatrix,
    depth: int,
    position: int,
    columns: Indices,
    row: Vector,
) -> float:
    """Make the child that lacks the term at `position` and all that need it; return its RSS."""
    own, child, R, result = terms[depth], terms[depth + 1], triangles[depth], triangles[depth + 1]
    first = column = _width(own, nodes[depth, _FIXED], position, widths)
    count, kept = position, 0
    for at in range(position):
        child[at] = own[at]
    for at in range(position, nodes[depth, _COUNT]):
        if at > position and not needs[own[at], own[position]]:
            child[count] = own[at]
            count += 1
            for j in range(widths[own[at]]):
                columns[kept] = column + j
                kept += 1
        column += widths[own[at]]
    columns[kept] = column  # y
    nodes[depth + 1, _FIXED], nodes[depth + 1, _COUNT] = position, count
    # The kept columns' own rows are still triangular. The others are rotated into them.
    for i in range(kept + 1):
        for j in range(i, kept + 1):
            result[i, j] = R[columns[i], columns[j]]
    next_kept = 0
    for i in range(first, column):
        if i == columns[next_kept]:
            next_kept += 1
        else:
            _add_row(result, R[i], i, columns, kept + 1, row)
    return float(result[kept, kept] ** 2)


@step(reorder=True)
def _sort(
    triangles: Stack,
    terms: IndexMatrix,
    bounds: Matrix,
    nodes: IndexMatrix,
    widths: IndicesIn,
    needs: IndexMatrix,
    depth: int,
    columns: Indices,
    row: Vector,
) -> None:
    """Put first the free terms whose loss costs most, so that the largest subtrees are cut."""
    fixed, count = nodes[depth, _FIXED], nodes[depth, _COUNT]
    own, costs = terms[depth], bounds[depth]
    for at in range(count - 1, fixed - 1, -1):
        costs[at] = _drop(triangles, terms, nodes, widths, needs, depth, at, columns, row)
        for later in range(at + 1, count):  # rounding must not put a term before one it needs
            if needs[own[later], own[at]]:
                costs[at] = max(costs[at], costs[later])
    starts = terms[depth + 1]  # the child is not in use, so it lends its room
    for at in range(fixed, count):
        term, cost, start = own[at], costs[at], _width(own, fixed, at, widths)
        while at > fixed and costs[at - 1] < cost:
            own[at], costs[at], starts[at] = own[at - 1], costs[at - 1], starts[at - 1]
            at -= 1
        own[at], costs[at], starts[at] = term, cost, start
    y = 0
    for at in range(fixed, count):
        for j in range(widths[own[at]]):
            columns[y] = starts[at] + j
            y += 1
    columns[y] = y
    R, unsorted = triangles[depth], triangles[depth + 1]
    for i in range(y + 1):
        for j in range(i, y + 1):
            unsorted[i, j], R[i, j] = R[i, j], 0.0
    for i in range(y + 1):
        _add_row(R, unsorted[i], i, columns, y + 1, row)


@step(reorder=True)
def _add_row(R: Matrix, old: Vector, start: int, columns: Indices, size: int, row: Vector) -> None:
    """Rotate into R these columns of an old row, which is 0 before `start` (Givens, 1958)."""
    for j in range(size):
        row[j] = old[columns[j]] if columns[j] >= start else 0.0
    for i in range(size):
        pivot, entry = R[i, i], row[i]
        if entry == 0 or (pivot == 0 and abs(entry) < ALIASED):
            continue
        R[i, i] = norm = math.sqrt(pivot * pivot + entry * entry)
        cosine, sine = pivot / norm, entry / norm
        upper, lower = R[i, i + 1 : size], row[i + 1 : size]
        for j in range(len(upper)):
            upper[j], lower[j] = (
                cosine * upper[j] + sine * lower[j],
                cosine * lower[j] - sine * upper[j],
            )
