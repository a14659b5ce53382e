"""The moments of one block of rows.

Each route returns `(sums, shift)`: the weighted cross-products of [1, X − shift, Y − shift],
as a stack of one part (float64) or two (double-double).
"""

from betahat.numerics.products.block import moments_of

__all__ = ["moments_of"]
