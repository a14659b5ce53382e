"""An approximate Cholesky factor of a graph's Laplacian (Kyng and Sachdeva, 2016).

Eliminating a node joins all its neighbours to each other. A random tree with the same expectation
stands in for that clique, so the factor stays sparse. The draws are seeded.
"""

from typing import NamedTuple

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.absorbing.quads import QUAD, add_to, load, plus, repeated, store, times
from betahat.numerics.kernel import (
    Indices,
    IndicesIn,
    Matrix,
    Vector,
    VectorIn,
    kernel,
    step,
)

_FEW_NEIGHBOURS = 32  # so many are sorted by insertion


class LaplacianFactor(NamedTuple):
    """L·D·Lᵀ, with the nodes in their order of elimination."""

    order: Ints
    inverse_pivots: Floats  # 0 for the last node of each connected group
    starts: Ints  # of each column of L
    below: Ints
    shares: Floats  # the entries of L, negated

    def solve(self, V: Floats) -> Floats:
        """Apply the inverse to the leading nodes' values, the other nodes' being 0."""
        X = np.zeros((len(self.order), V.shape[1]))
        X[: len(V)] = V
        _substitute(*self, X)
        return X[: len(V)]


def approximate_cholesky(a: Ints, b: Ints, weights: Floats, size: int) -> LaplacianFactor:
    """Factor the graph of `size` nodes whose edges join `a` to `b`."""
    rng = np.random.default_rng(0)
    # Nodes of few edges go first. Taking neighbours in turn would pile up the errors along a path.
    degrees = np.bincount(a, minlength=size) + np.bincount(b, minlength=size)
    order = np.argsort(degrees * rng.uniform(1, 1.5, size))
    turn = np.empty(size, np.int64)
    turn[order] = np.arange(size)
    ends = turn[a], turn[b]
    edges = np.minimum(*ends), np.maximum(*ends), np.array(weights, np.float64)
    inverse_pivots, starts = np.zeros(size), np.zeros(size + 1, np.int64)
    below, shares = _eliminate(*edges, rng.random(4093), inverse_pivots, starts)
    return LaplacianFactor(order, inverse_pivots, starts, order[below], shares)


@kernel()
def _eliminate(
    early: IndicesIn,
    late: Indices,
    weights: Vector,
    draws: VectorIn,
    inverse_pivots: Vector,
    starts: Indices,
) -> tuple[Ints, Floats]:
    """An edge waits in the linked list of its earlier end. A tree reuses the edges it replaces."""
    size = len(inverse_pivots)
    first_edge, next_edge = np.full(size, -1, np.int64), np.empty(len(early), np.int64)
    for edge in range(len(early)):
        next_edge[edge], first_edge[early[edge]] = first_edge[early[edge]], edge
    below, shares = np.empty(3 * len(early) + size, np.int64), np.empty(3 * len(early) + size)
    place, tails = np.full(size, -1, np.int64), np.empty(size + 1)
    found = np.empty(size, np.int64)  # an edge to each neighbour
    for node in range(size):
        start, count, edge = starts[node], 0, first_edge[node]
        while edge >= 0:
            if place[late[edge]] < 0:
                place[late[edge]] = found[count] = edge
                count += 1
            else:
                weights[place[late[edge]]] += weights[edge]
            edge = next_edge[edge]
        starts[node + 1] = start + count
        if start + count > len(below):
            below, shares = np.concatenate((below, below)), np.concatenate((shares, shares))
        _sort_by_weight(found, count, weights)
        tails[count] = 0.0
        for i in range(count - 1, -1, -1):
            tails[i] = tails[i + 1] + weights[found[i]]
        inverse = inverse_pivots[node] = 1 / tails[0] if count else 0.0
        for i in range(count):
            edge = found[i]
            below[start + i], shares[start + i] = late[edge], weights[edge] * inverse
            place[late[edge]] = -1
        for i in range(count - 1):  # join each to a heavier one, drawn in proportion to weight
            j = _first_below(tails, i + 1, count, draws[(start + i) % len(draws)] * tails[i + 1])
            edge, one, other = found[i], below[start + i], below[start + j]
            late[edge], weights[edge] = max(one, other), shares[start + i] * tails[i + 1]
            next_edge[edge], first_edge[min(one, other)] = first_edge[min(one, other)], edge
    return below[: starts[size]], shares[: starts[size]]


@step()
def _sort_by_weight(edges: Indices, count: int, weights: VectorIn) -> None:
    """Shell's sort, which for a few is plain insertion."""
    gap = 1
    while gap * _FEW_NEIGHBOURS < 3 * count:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            edge, j = edges[i], i
            while j >= gap and weights[edges[j - gap]] > weights[edge]:
                edges[j] = edges[j - gap]
                j -= gap
            edges[j] = edge
        gap //= 3


@step()
def _first_below(tails: VectorIn, low: int, count: int, target: float) -> int:
    """Return the first j from `low` whose next tail is at most the target."""
    length = count - low
    while length > 1:
        half = length // 2
        low += half if tails[low + half] > target else 0
        length -= half
    return low


@kernel()
def _substitute(
    order: IndicesIn,
    inverse_pivots: VectorIn,
    starts: IndicesIn,
    below: IndicesIn,
    shares: VectorIn,
    X: Matrix,
) -> None:
    for turn in range(len(order)):
        for j in range(0, X.shape[1], QUAD):
            own = load(X, order[turn], j)
            for entry in range(np.uint64(starts[turn]), np.uint64(starts[turn + 1])):
                add_to(X, below[entry], j, times(repeated(shares[entry]), own))
    for turn in range(len(order) - 1, -1, -1):
        for j in range(0, X.shape[1], QUAD):
            own = times(load(X, order[turn], j), repeated(inverse_pivots[turn]))
            for entry in range(np.uint64(starts[turn]), np.uint64(starts[turn + 1])):
                own = plus(own, times(repeated(shares[entry]), load(X, below[entry], j)))
            store(X, order[turn], j, own)
