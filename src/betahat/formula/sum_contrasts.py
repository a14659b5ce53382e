"""The hypothesis that type III ANOVA tests for each term, whatever the factors' baselines.

It is that the term's coefficients would be 0 under sum-to-zero contrasts: its factors' levels do
not differ, on a plain average over the levels of all other factors, where other numbers are 0.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.array_types import Floats
from betahat.formula.coding import FormulaCoding, Stretch


def term_hypotheses(coding: FormulaCoding) -> Iterator[tuple[str, Floats]]:
    """Yield each term's label and its L, which has a column for the intercept and each of X's."""
    by_numbers: dict[frozenset[str], list[Stretch]] = {}
    own: dict[int, list[Stretch]] = {}
    for stretch in coding.stretches:
        by_numbers.setdefault(_numbers(coding, stretch), []).append(stretch)
        own.setdefault(stretch.term, []).append(stretch)
    for term, stretches in zip(coding.term_columns, own.values(), strict=True):
        rows = [_rows(coding, each, by_numbers[_numbers(coding, each)]) for each in stretches]
        yield term.label, np.vstack(rows)


def _numbers(coding: FormulaCoding, stretch: Stretch) -> frozenset[str]:
    return frozenset(text for text in stretch.variables if not _has_levels(coding, text))


def _has_levels(coding: FormulaCoding, text: str) -> bool:
    if text in coding.factors:
        return coding.factors[text].sums_to_one
    return text in coding.true_or_false


def _rows(coding: FormulaCoding, tested: Stretch, related: Sequence[Stretch]) -> Floats:
    """Return a row of L for each column of a stretch. Only those with the same numbers enter."""
    L = np.zeros((tested.width, 1 + coding.width))
    for stretch in related:
        # Each variable contributes a small matrix, and the block is their Kronecker product.
        shared = [_weights(coding, text, tested, stretch) for text in tested.variables]
        averaged = [text for text in stretch.variables if text not in tested.variables]
        shared += [_at_levels(coding, text, stretch).mean(axis=0)[None] for text in averaged]
        block: NDArray[Any] = np.ones((1, 1))
        for each in shared:
            block = np.kron(each, block)  # the first variable varies fastest
        order = [*tested.variables, *averaged]
        block = block.reshape(-1, *(each.shape[1] for each in shared), order="F")
        axes = [1 + order.index(text) for text in stretch.variables]
        block = np.moveaxis(block, axes, range(1, 1 + len(axes)))
        start = 1 + stretch.start
        L[:, start : start + stretch.width] = block.reshape(tested.width, -1, order="F")
    return L


def _weights(coding: FormulaCoding, text: str, tested: Stretch, stretch: Stretch) -> Floats:
    """Return what each of a variable's parts in `tested` takes from each of those in `stretch`."""
    if not _has_levels(coding, text):
        return np.eye(len(tested.parts[tested.variables.index(text)]))
    at_levels = _at_levels(coding, text, stretch)
    is_compared = text in tested.contrasted or text not in coding.factors
    return np.diff(at_levels, axis=0) if is_compared else at_levels


def _at_levels(coding: FormulaCoding, text: str, stretch: Stretch) -> Floats:
    """Return (levels, parts): a factor's own columns in a stretch, or ones if it is not there."""
    count = len(coding.factors[text].levels) if text in coding.factors else 2
    if text not in stretch.variables:
        return np.ones((count, 1))
    if text not in coding.factors:
        return np.array([[0.0], [1.0]])
    levels = np.array(coding.factors[text].levels)
    return np.asarray(np.equal.outer(levels, stretch.parts[stretch.variables.index(text)]), float)
