"""Notice that a dense X is mostly zeros, as indicators and word counts are."""

from dataclasses import replace
from typing import Any

import numpy as np

from betahat.runtime.parallel import map_in_order
from betahat.sources.arrays import ArraySource, SideBySide
from betahat.sources.block import Source

_MOST_NONZERO = 0.04  # above this share, dense products are quicker
_LEAST_SIDE = 200  # as they are with fewer rows or columns
_SAMPLED_ROWS = 64
_SCANNED_VALUES = 2**20  # at a time


def sparse_if_mostly_zeros(source: Source) -> Source:
    """Return the same rows from a sparse copy of X, if that is far smaller."""
    if type(source) is not ArraySource or type(source.X) not in (np.ndarray, SideBySide):
        return source
    X, (n, p) = source.X, source.X.shape
    if min(n, p) < _LEAST_SIDE:
        return source
    sample = X[:: n // _SAMPLED_ROWS]
    if np.count_nonzero(sample != 0) > _MOST_NONZERO * sample.size:
        return source
    from scipy import sparse

    def scan(span: slice) -> Any:
        rows = X[span]
        at = np.flatnonzero(rows != 0)
        row, column = np.divmod(at, p)
        starts = np.searchsorted(row, np.arange(len(rows) + 1))
        values = rows[row, column].astype(np.result_type(rows, np.float32))
        return sparse.csr_array(
            (values, column.astype(np.int32), starts.astype(np.int32)), rows.shape
        )

    # A frame's columns are sliced one by one, which takes long runs of rows to pay.
    height = max(_SCANNED_VALUES // p, 1 if isinstance(X, np.ndarray) else 512)
    parts, entries = [], 0
    for part in map_in_order(scan, (slice(at, at + height) for at in range(0, n, height))):
        parts.append(part)
        entries += part.nnz
        if entries > 2 * _MOST_NONZERO * n * p:  # the sample misled
            return source
    return replace(source, X=sparse.vstack(parts, format="csr"))
