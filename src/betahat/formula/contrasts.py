"""Decide which factors of each term lose their baseline, so that the design has full rank.

A term with factors F spans one orthogonal piece for each subset of F. It is coded for the
pieces that no earlier term with the same numbers has spanned.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from betahat.errors import BetahatError
from betahat.formula.terms import Term

_MOST_UNNESTED_FACTORS = 8


class Piece(NamedTuple):
    """Columns that are products of these variables."""

    variables: Term
    contrasted: frozenset[str]  # the factors whose baseline has no column


def full_rank_pieces(
    terms: Sequence[Term], factors: Collection[str], intercept: bool
) -> list[list[Piece]]:
    """Return each term's pieces. The last one of a term has all of its variables."""
    spanned: set[frozenset[str]] = {frozenset()} if intercept else set()
    pieces = []
    for term in terms:
        own = [text for text in term if text in factors]
        whole = frozenset(term)
        if all(whole - {factor} in spanned for factor in own):
            spanned.add(whole)
            pieces.append([Piece(term, frozenset(own))])
        else:
            pieces.append(_missing_pieces(term, own, spanned))
    return pieces


def _missing_pieces(term: Term, factors: list[str], spanned: set[frozenset[str]]) -> list[Piece]:
    if len(factors) > _MOST_UNNESTED_FACTORS:
        raise BetahatError(
            f"A term crosses more than the limit of {_MOST_UNNESTED_FACTORS} factors without "
            "their lower-order terms. Combine the factors into one column."
        )
    numbers = frozenset(term) - set(factors)
    pieces: list[tuple[frozenset[str], frozenset[str]]] = []
    for size in range(len(factors) + 1):
        for subset in map(frozenset, itertools.combinations(factors, size)):
            if numbers | subset not in spanned:
                spanned.add(numbers | subset)
                pieces.append(_absorbing(numbers | subset, subset, term, pieces))
    return [Piece(tuple(t for t in term if t in used), contrasted) for used, contrasted in pieces]


def _absorbing(
    used: frozenset[str],
    contrasted: frozenset[str],
    term: Term,
    pieces: list[tuple[frozenset[str], frozenset[str]]],
) -> tuple[frozenset[str], frozenset[str]]:
    """A factor's contrasts and the same piece without that factor make all of its levels."""
    for factor in reversed(term):
        smaller = used - {factor}, contrasted - {factor}
        if factor in contrasted and smaller in pieces:
            pieces.remove(smaller)
            return _absorbing(used, smaller[1], term, pieces)
    return used, contrasted
