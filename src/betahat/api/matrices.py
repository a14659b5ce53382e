"""The matrices behind a fit, for teaching and for checking by hand."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from betahat.api.result import read_only
from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.estimation.normal_equations import NormalEquations
from betahat.report import mathematics
from betahat.report.displayable import Displayable
from betahat.report.document import Document
from betahat.sources.vectors import real_array
from betahat.views import normal_equations as view


@dataclass(frozen=True, eq=False, repr=False)
class Matrices(Displayable):
    """The normal equations A·b = Xᵀy of a fit, as `Fit.matrices` returns them.

    A is XᵀX, plus `penalty` for ridge. With weights, XᵀX and Xᵀy stand for XᵀWX and XᵀWy. Printing
    it works the equations through. Each matrix is made when it is asked for, and refused if it
    would hold over 100 million numbers.

    Example:
        >>> import betahat as bh
        >>> matrices = bh.ols([1, 3, 4], [3.1, 10.5, 17.6]).matrices()
        >>> matrices.XtX.round(9).tolist(), round(matrices.determinant, 9)
        ([[3.0, 8.0], [8.0, 26.0]], 14.0)
        >>> (matrices.inverse @ matrices.Xty).round(4)
        array([-2.0571,  4.6714])
    """

    _equations: NormalEquations

    @property
    def terms(self) -> list[str]:
        """The name of each of the k columns of `X`."""
        return self._equations.fit.terms

    @property
    def X(self) -> Floats:
        """(n, k): the rows that were fitted, after a column of ones if there is an intercept."""
        X, _, _ = self._equations.rows
        return read_only(X)

    @property
    def y(self) -> Floats:
        """(n,): their responses."""
        _, y, _ = self._equations.rows
        return read_only(y)

    @property
    def XtX(self) -> Floats:
        """(k, k): XᵀX, without any penalty."""
        return read_only(self._equations.cross[:-1, :-1])

    @property
    def Xty(self) -> Floats:
        """(k,): Xᵀy."""
        return read_only(self._equations.cross[:-1, -1])

    @property
    def penalty(self) -> Floats:
        """(k, k): the diagonal matrix that ridge adds to XᵀX. Any other fit's is zeros."""
        return np.diag(self._equations.penalty)

    @property
    def inverse(self) -> Floats:
        """(k, k): the inverse of A. If there is none, the error names the dependent columns."""
        if self._equations.is_singular:
            dependencies = " ".join(view.dependency_sentences(self._equations))
            raise BetahatError(
                f"XᵀX is singular, so it has no inverse. {dependencies} Leave out a dependent "
                "column, or use ridge."
            )
        return self._equations.inverse

    @property
    def hat(self) -> Floats:
        """(n, n): the matrix that turns `y` into the fitted values. The lasso has none."""
        return self._equations.hat()

    @property
    def determinant(self) -> float:
        """That of A, which is exactly 0 if A is singular."""
        with np.errstate(over="ignore"):
            return float(np.exp(self._equations.log_determinant))

    @property
    def condition_number(self) -> float:
        """A's largest eigenvalue over its smallest. Without a penalty, it is the square of X's."""
        return self._equations.condition_number

    def rss(self, b: ArrayLike) -> float | Floats:
        """Return the residual sum of squares, Σ w·(y − Xb)², of any coefficients.

        Args:
            b: A value for each of `terms`, or an array of many such along its last axis.

        Returns:
            One number, or one for each set of coefficients.

        Raises:
            BetahatError: If `b` has another length.

        Example:
            >>> import betahat as bh
            >>> round(bh.ols([1, 3, 4], [3.1, 10.5, 17.6]).matrices().rss([0, 4]), 9)
            5.62
        """
        values, count = np.array(real_array(b, "b"), np.float64, ndmin=1), len(self.terms)
        if values.shape[-1] != count:
            raise BetahatError(
                f"b needs a value for each of the {count:,} terms, any intercept first; it has "
                f"{values.shape[-1]:,}."
            )
        rss = self._equations.rss(values)
        return rss if rss.ndim else float(rss)

    def _document(self) -> Document:
        return view.describe(self._equations)

    def _repr_latex_(self) -> str:
        return mathematics.latex(self._document())
