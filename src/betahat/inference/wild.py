"""The restricted wild cluster bootstrap-t, and the interval that comes from inverting it.

Each draw fits the model under the hypothesis, flips the sign of some clusters' residuals, refits,
and takes the clustered t. All of that is linear in a few sums for each cluster, and in the value
under test, so the rows are read once (Roodman, Nielsen, MacKinnon and Webb, 2019).
"""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.array_types import Floats
from betahat.inference.cluster_sums import CLUSTER_ROLES, ClusterSums, check_cluster_count
from betahat.inference.few_clusters import cluster_moments
from betahat.inference.regression import Regression
from betahat.inference.resampling import CHUNK_VALUES, Result, repeated
from betahat.inference.scores import Scores
from betahat.inference.whitening import Whitening
from betahat.sources.block import Block, Source

# The draw that flips nothing repeats the observed statistic, and must count whatever the rounding.
_TIE = 1 + 1e-9
_FARTHEST = 1e4  # standard errors; beyond, rounding errors in t⁴ would break that tie


class ClusterScores(NamedTuple):
    """Zᵀr and ZᵀZ·Q for each cluster, where r is over √RSS and Q holds the tested directions."""

    scores: Floats  # (G, k)
    links: Floats  # (G, k, q)
    Q: Floats  # (k, q); Z begins with any columns that absorbed effects need


def cluster_scores(source: Source, regression: Regression, Q: Floats) -> ClusterScores:
    """Without clusters, each row is its own."""
    if regression.absorbed.crosses_clusters:
        moments = cluster_moments(source, regression)
        Q = np.pad(Q, [(moments.cross.shape[1] - len(Q), 0), (0, 0)])
        scores, links = moments.scores[:, :, 0], moments.cross @ Q
    else:
        sums = _summed_scores(source, regression, Q)
        scores, links = sums[:, 0], sums[:, 1:].mT
    # In this order each cluster gets the same signs, whatever its label and wherever its rows are.
    order = np.argsort(scores @ Q[:, 0], kind="stable")
    return ClusterScores(scores[order], links[order], Q)


def _summed_scores(source: Source, regression: Regression, Q: Floats) -> Floats:
    scores = Scores(Whitening(regression), Q)

    def visit(block: Block) -> ClusterSums:
        clusters = block.keys.get(CLUSTER_ROLES[0])
        return scores.of(
            block, block.row_numbers() if clusters is None else block.usable(clusters.ids)
        )

    sums: Floats = scores.whitened(source.reduce(visit, operator.add)).sums
    check_cluster_count(len(sums))
    return sums.reshape(len(sums), -1, len(Q))


@dataclass(frozen=True)
class Signs:
    """The signs of the clusters in each draw: all that there are, if `repeats` allows."""

    clusters: int
    repeats: int
    seed: int

    @property
    def complete(self) -> bool:
        return self.clusters < self.repeats.bit_length()

    def map(self, function: Callable[[Floats], Result]) -> Iterator[Result]:
        """Yield `function` of some draws at a time. The first draw flips nothing.

        Signs and their opposites give the same |t|, so a complete set needs only half of them.
        """
        chunk = max(CHUNK_VALUES // self.clusters, 1)
        if self.complete:
            half = 2 ** (self.clusters - 1)
            for start in range(0, half, chunk):
                numbers = np.arange(start, min(start + chunk, half))
                yield function(1.0 - 2.0 * ((numbers >> np.arange(self.clusters)[:, None]) & 1))
            return

        def draw(rng: np.random.Generator, count: int) -> Result:
            size = self.clusters * count
            bits = np.unpackbits(np.frombuffer(rng.bytes(math.ceil(size / 8)), np.uint8))[:size]
            return function((1 - 2 * bits.view(np.int8)).astype(float).reshape(-1, count))

        yield function(np.ones((self.clusters, 1)))
        yield from repeated(draw, self.repeats, chunk, self.seed)


class WildTest(NamedTuple):
    """How far the interval reaches from the estimate is in the units of the distance."""

    p_value: float
    below: float
    above: float


def wild_t_test(
    scores: Floats, link: Floats, direction: Floats, distance: float, signs: Signs, level: float
) -> WildTest:
    """Test an estimate that lies `distance` above its null value along a `direction` of norm 1."""
    se = math.hypot(*(scores @ direction))
    scores = scores / se  # so the observed t is the distance over se

    def quartic(signs: Floats) -> Floats:
        """At an observed t, a draw has t* = (a + bt)/‖u + vt‖. Expand (a + bt)² − t²‖u + vt‖²."""
        a, u = _refit(signs, scores, link, direction)
        b, v = _refit(signs, link, link, direction)
        uu, uv, vv = (np.einsum("gd,gd->d", x, y) for x, y in ((u, u), (u, v), (v, v)))
        return np.array([_TIE * a * a, 2 * _TIE * a * b, _TIE * b * b - uu, -2 * uv, -vv])

    coefficients = np.hstack(list(signs.map(quartic)))

    def p_value(t: float) -> float:
        extreme = np.array([1.0, t, t**2, t**3, t**4]).dot(coefficients) >= 0
        return np.count_nonzero(extreme) / len(extreme)

    def accepts(t: float) -> bool:
        return p_value(t) > 1 - level + 1e-12

    below, above = _last_accepted(accepts), _last_accepted(lambda t: accepts(-t))
    t = float(np.clip(distance / se, -_FARTHEST, _FARTHEST))
    return WildTest(p_value(t), se * below, se * above)


def _refit(signs: Floats, scores: Floats, link: Floats, direction: Floats) -> tuple[Floats, Floats]:
    """Return each draw's change of the estimate, and (G, draws), its clusters' new scores."""
    change = scores.T @ signs
    new = signs * (scores @ direction)[:, None]
    new -= link @ change
    return direction @ change, new


def _last_accepted(accepts: Callable[[float], bool]) -> float:
    """Bracket and bisect the t at which the test begins to reject; ∞ if it never does."""
    low, high = 0.0, 2.0
    while accepts(high):
        low, high = high, 2 * high
        if high > _FARTHEST:
            return math.inf
    while high - low > 1e-9 * max(high, 1.0):
        middle = (low + high) / 2
        low, high = (middle, high) if accepts(middle) else (low, middle)
    return low


def wild_f_test(sums: ClusterScores, distance: Floats, signs: Signs) -> float:
    """Return the p-value of Wald's statistic for a `distance` along the tested directions."""
    restricted = sums.scores + sums.links @ distance

    def statistics(signs: Floats) -> Floats:
        refits = [_refit(signs, restricted, sums.links[:, :, j], q) for j, q in enumerate(sums.Q.T)]
        changes = np.array([change for change, _ in refits]).T
        scores = np.array([scores for _, scores in refits]).T  # (draws, G, q)
        precision = np.linalg.pinv(scores.mT @ scores, hermitian=True)
        return np.asarray(np.einsum("ds,dst,dt->d", changes, precision, changes))

    found = np.concatenate(list(signs.map(statistics)))
    return float(np.mean(_TIE * found >= found[0]))
