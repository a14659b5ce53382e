"""Find the absorbed effects of every column, and refine them until their error is no matter.

The error of the effects is orthogonal to the columns that remain, so that of the moments is its
square. But where little of a column remains, the error could pass for what does. So a column is
called aliased only by the rank rule, on effects that have been refined to the last digit.
"""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.errors import BetahatError
from betahat.estimation.absorption import Absorption, EffectLevels, Leverage
from betahat.estimation.rows import check_some_usable, warn_of_lost_rows
from betahat.formula import habits
from betahat.inference.cluster_sums import CLUSTER_ROLES, ClusterSums
from betahat.inference.regression import AbsorbedEffects
from betahat.numerics import least_squares
from betahat.numerics.absorbing import cells as structure
from betahat.numerics.absorbing.equations import EffectEquations
from betahat.numerics.absorbing.quads import aligned
from betahat.numerics.absorbing.rows import add_by_level
from betahat.numerics.elimination import ALIASED
from betahat.numerics.moments import Moments
from betahat.sources.block import Block, Source
from betahat.sources.demeaned import ClusterCodes, Demeaned, Demeaning, LookedUpCodes, StoredCodes
from betahat.sources.keys import effect_role
from betahat.sources.level_totals import Sizes, total_by_level
from betahat.sources.watching import changed

# The solver's error, over the norm of what remains of a column. A small problem is cheap to finish.
_TOLERANCE, _SMALL_TOLERANCE, _REFINED_TOLERANCE = 1e-10, 1e-13, 1e-15
_SMALL_CELLS = 100_000
_SLACK = 100  # by this much may an error exceed the tolerance before it is refined
_MOST_REFINEMENTS = 3


class Absorber:
    """Makes the first pass and solves. Then `settle` each set of moments of its `source`."""

    def __init__(self, given: Source, seeks_relations: bool = True) -> None:
        effects = [tuple(map(effect_role, columns)) for columns in given.coding.absorbed]
        clusters = [role for role in CLUSTER_ROLES if role in given.traits.roles]
        totals, found = total_by_level(given, effects, clusters)
        self._given = given.coded(found.coding, found.tally)
        check_some_usable(found.tally)
        warn_of_lost_rows(found.tally, found.coding)
        cells, counts, ones = totals.finish(), totals.counts, found.coding.width + 1
        singletons = 0
        if given.traits.weighted or any((sums[:, ones] == 1).any() for sums in totals.sums):
            singletons = structure.drop_singletons(cells, counts)
        self._tally = replace(found.tally, singletons=singletons)
        used = structure.used_levels(cells, counts) if singletons else [None] * len(counts)
        self._levels = [
            EffectLevels(columns, levels.labels, kept)
            for columns, levels, kept in zip(
                found.coding.absorbed, totals.levels, used, strict=False
            )
        ]
        _refuse_continuous(self._levels, self._tally.usable, singletons)

        cluster_codes = {
            role: ClusterCodes(column, totals.levels[column].numbering.count)
            for role, column in zip(clusters, totals.column_of[len(effects) :], strict=True)
        }
        codes: StoredCodes | LookedUpCodes = StoredCodes(cells.codes, cluster_codes)
        if given.traits.rows_in_memory is None:
            numberings = [levels.numbering for levels in totals.levels[: len(effects)]]
            codes = LookedUpCodes(effects, numberings, [~each.used for each in self._levels])
        self._demeaning = Demeaning(codes, singletons > 0)
        # Taking the singletons out of the sums would lose digits where they are outliers.
        sums, self._sizes = self._sum_again() if singletons else (totals.sums, totals.sizes)
        self._equations = EffectEquations(cells, [each[:, ones].copy() for each in sums])
        self._crossing = [
            effect
            for effect, count in enumerate(counts)
            if not any(
                structure.is_nested(cells.codes, effect, count, cluster.column)
                for cluster in cluster_codes.values()
            )
        ]

        self._tolerance = _SMALL_TOLERANCE if len(cells.codes) < _SMALL_CELLS else _TOLERANCE
        solved = self._equations.solve(sums, self._sizes.norms, self._tolerance, self._tally.usable)
        self._demeaning = replace(self._demeaning, layers=[solved.effects])
        self._errors = solved.errors + 2.0**-52 * self._sizes.norms
        self._seeks_relations = seeks_relations

    @property
    def source(self) -> Source:
        return Demeaned(self._given, self._demeaning)

    @property
    def is_refined(self) -> bool:
        return self._demeaning.exactly

    def settle(self, moments: Moments) -> Ints | None:
        """Return the moments' columns, with −1 for those that the effects determine.

        Or return None, having improved `source`, whose moments must then be taken again.
        """
        m, root_weight = moments.width, math.sqrt(moments.weight)
        norms, errors = self._sizes.norms[:m], self._errors[:m]
        means = np.abs(moments.mean) * root_weight
        if moments.n != self._tally.usable or (means > 1e-7 * norms).any():
            raise changed()
        left = np.hypot(moments.sd * root_weight, means)
        gone = left <= ALIASED * norms
        finished = self.is_refined and bool((gone | (errors <= ALIASED * left)).all())
        accurate = finished or bool((gone | (errors <= _SLACK * self._tolerance * left)).all())
        remaining = np.where(gone, -1, np.arange(m))
        relations = {}
        if accurate and self._seeks_relations:
            columns = self._contrasts()
            ranked = _Ranked(moments.take(remaining[columns]), np.where(gone, 0, norms)[columns])
            accurate = ranked.is_sure(
                0 * errors[columns] if finished else errors[columns], self._tolerance
            )
            relations = ranked.relations(columns, len(self._sizes.norms)) if accurate else {}
        if not accurate:
            self._refine()
            return None
        zeros = {j: np.zeros(len(self._sizes.norms)) for j in np.flatnonzero(gone).tolist()}
        determined = {**self._demeaning.determined, **zeros, **relations}
        self._demeaning = replace(self._demeaning, determined=determined)
        self._seeks_relations &= not relations
        return None if relations else remaining

    def absorption(self, moments: Moments) -> Absorption:
        levels, layers = self._levels, self._demeaning.layers
        used = [each.count for each in levels]
        links = structure.linkages(
            self._equations.cells.codes, [each.size for each in levels], used
        )
        counted = AbsorbedEffects(
            structure.dummies_rank(range(len(levels)), used, links),
            structure.dummies_rank(self._crossing, used, links),
            Leverage.of(self._equations, self._demeaning.levels),
        )
        coefficients = [sum(others, first) for first, *others in zip(*layers, strict=True)]
        response = self._sizes.response
        share = (moments.sd[-1] / response.sd[0]) ** 2 if response.sd[0] else math.nan
        sizes = self._sizes.norms[: self._given.coding.width + 1] / math.sqrt(response.weight)
        return Absorption(
            levels, links, counted, float(share), self._given.coding, coefficients, sizes
        )

    def _contrasts(self) -> Ints:
        """Return the columns that least squares uses, since all of a factor's have a relation."""
        coding = self._given.coding
        columns = coding.for_fit("contrasts", False).positions_in(coding)
        return np.arange(coding.width + 1) if columns is None else columns

    def _refine(self) -> None:
        layers = self._demeaning.layers
        if len(layers) > _MOST_REFINEMENTS:
            raise BetahatError(
                "The absorbed effects did not converge, since they barely differ from each other "
                "or the weights are too uneven. Absorb fewer effects."
            )
        self._demeaning = replace(self._demeaning, exactly=True)
        sums, sizes = self._sum_again()
        solved = self._equations.solve(sums, sizes.norms, _REFINED_TOLERANCE, 0)
        self._demeaning = replace(self._demeaning, layers=[*layers, solved.effects])
        self._errors = solved.errors + 2.0**-52 * sizes.norms

    def _sum_again(self) -> tuple[list[Floats], Sizes]:
        """Return the sums by level of the rows as they now are."""
        demeaning, counts = self._demeaning, [each.size for each in self._levels]
        if isinstance(demeaning.levels, LookedUpCodes):
            visit = partial(_sums_of_block, demeaning)
            pieces, sizes = self._given.reduce(visit, _merge_sums)
            sums = [np.zeros((count, len(sizes.norms))) for count in counts]
            for own, piece in zip(sums, map(ClusterSums.pooled, pieces), strict=True):
                own[piece.keys] = piece.sums
            return sums, sizes
        sums, found = [], []
        for w, Z, codes, sizes in self._given.stream(partial(_rows_of_block, demeaning)):
            sums = sums or [aligned(count, Z.shape[1]) for count in counts]
            add_by_level(Z, w, codes, sums)
            found.append(sizes)
        return sums, functools.reduce(Sizes.plus, found)


def _rows_of_block(demeaning: Demeaning, block: Block) -> tuple[Floats | None, Floats, Any, Sizes]:
    block, Z, codes = demeaning.rows(block)
    return block.w, Z, codes, Sizes.of(block, Z)


_Sums = tuple[list[ClusterSums], Sizes]


def _sums_of_block(demeaning: Demeaning, block: Block) -> _Sums:
    w, Z, codes, sizes = _rows_of_block(demeaning, block)
    weighted = Z if w is None else Z * w[:, None]
    return [ClusterSums.of(own.astype(np.int64), weighted) for own in codes.T], sizes


def _merge_sums(first: _Sums, second: _Sums) -> _Sums:
    return list(map(operator.add, first[0], second[0])), first[1].plus(second[1])


class _Ranked:
    """The rank rule, applied to demeaned columns by the norms that they were given with."""

    def __init__(self, moments: Moments, norms: Floats) -> None:
        # From the columns' own units to those of the moments.
        self._scale = np.ldexp(2.0 ** (-moments.exponent[0] / 2), -moments.exponent[1:])
        self._norms = norms * self._scale
        # The rule measures a column by its mean and its spread, and the response by its `noise`.
        head, noise = moments.head.copy(), moments.noise.copy()
        head[0, 1:], head[1, 1:] = self._norms / math.sqrt(head[0, 0]), 0.0
        noise[-1] = self._norms[-1] ** 2
        self._solution = least_squares.solve(replace(moments, head=head, noise=noise), True)
        self._steps = self._solution.basis[1:, 1:]  # row j makes what is new in column j
        self._aliased: Bools = ~self._solution.kept & (norms > 0)

    def is_sure(self, errors: Floats, tolerance: float) -> bool:
        """Whether errors of these norms are small beside what is new in each column."""
        solution = self._solution
        if self._aliased.any() and not solution.exact and errors.any():
            return False
        moved = np.abs(self._steps) @ np.where(self._norms, errors * self._scale, 0.0)
        return bool((moved <= _SLACK * tolerance * solution.root.diagonal())[solution.kept].all())

    def relations(self, columns: Ints, width: int) -> dict[int, Floats]:
        """Return for each aliased column the combination of earlier ones that it is."""
        found, left = {}, np.sqrt(np.abs(self._solution.moments.cross[0].diagonal()))
        for j in np.flatnonzero(self._aliased):
            steps = self._steps[j, :j]
            matters = np.abs(steps) * left[:j] > ALIASED * self._norms[j]
            combination = np.zeros(width)
            combination[columns[:j]] = np.where(
                matters, -steps * self._scale[:j] / self._scale[j], 0
            )
            found[int(columns[j])] = combination
        return found


def _refuse_continuous(effects: Sequence[EffectLevels], rows: int, singletons: int) -> None:
    """Refuse an effect that leaves no rows, or that looks like a measurement and leaves few."""
    effect = max(effects, key=lambda each: each.size)
    column, total = effect.labels[0], rows + singletons
    numeric = len(effect.labels) == 1 and column.dtype.is_numeric() and 2 * effect.size > total
    fractional = numeric and column.dtype.is_float() and (column != column.floor()).any()
    if rows and not (fractional and singletons > rows) and not (numeric and singletons > 9 * rows):
        return
    advice = habits.instrument_after_bar(effect.name) if numeric else "Absorb a coarser effect."
    raise BetahatError(
        f"The effect {effect.name!r} has {effect.size:,} levels in {total:,} rows, so "
        f"{f'only {rows:,} are' if rows else 'none is'} left once rows that are alone in a level "
        f"are dropped. {advice}"
    )
