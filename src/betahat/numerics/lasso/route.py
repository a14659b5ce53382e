"""Whether a lasso path is cheaper from the columns or from the moments."""

from betahat.limits import MOMENT_COLUMNS


def prefers_columns(n: int, p: int, nnz: int | None) -> bool:
    """Moments pay for all p² products at once; columns pay for a working set's, and for passes."""
    if p > MOMENT_COLUMNS:
        return True
    if nnz is not None:
        return p > 1000 or p > max(n, 300)
    return p > 400 and p > 0.8 * n
