"""Draw samples from a population, and find the linear function that they estimate."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.api.ols import ols
from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.runtime.caching import cached_property
from betahat.sources.vectors import one_a_row, real_array, real_matrix

_REFERENCE_VALUES = 2_000_000
_LINE_ROWS = 400
_SHOWN_TERMS = 6


@dataclass(frozen=True)
class Projection:
    """The linear function nearest to m(x), which is what least squares estimates."""

    coef: Floats  # (p + 1,), the intercept first
    whitener: Floats  # T such that z = [1, x]·T has E[zzᵀ] = I
    misfit: float = 0.0  # the mean of a², where a = m(x) less the projection
    misfit_spread: Floats | float = 0.0  # E[a²zzᵀ]
    rows: float = np.inf  # how many draws these figures come from
    misfit_se: float = 0.0


@dataclass(frozen=True, eq=False)
class Sampler:
    """Draws from the user's own functions, which `Population` describes."""

    mean: Callable[[Any], Any]
    sample_x: Callable[..., Any]
    noise_sd: float

    @property
    def equation(self) -> str:
        return "Y = m(X) + ε"

    def sample(self, rng: np.random.Generator, n: int) -> tuple[Floats, Floats]:
        X, mean = self.without_noise(rng, n)
        return X, mean + self.noise_sd * rng.standard_normal(n)

    def without_noise(self, rng: np.random.Generator, n: int) -> tuple[Floats, Floats]:
        """Return X and m(X)."""
        x = self.sample_x(n, rng) if self._takes_size_first else self.sample_x(rng, n)
        X = np.asarray(real_matrix(x, "What sample_x returns"), np.float64)
        mean = real_array(self.mean(x), "What mean returns")
        if len(X) != n:
            raise BetahatError(f"sample_x was asked for {n:,} rows, but returned {len(X):,}.")
        mean = np.full(n, mean) if mean.ndim == 0 else one_a_row(mean, "what mean returns", n)
        if not (np.isfinite(X).all() and np.isfinite(mean).all()):
            raise BetahatError("sample_x or mean returned a NaN or an infinity.")
        return X, mean

    def stack(self, rng: np.random.Generator, count: int, n: int) -> Floats:
        """Return (count, p + 2, n): for each sample, z and then y less the projection."""
        projection, stack = self.projection, []
        for _ in range(count):
            X, y = self.sample(rng, n)
            Z = X @ projection.whitener[1:] + projection.whitener[0]
            stack.append(np.vstack((Z.T, y - projection.coef[0] - X @ projection.coef[1:])))
        return np.array(stack)

    @cached_property
    def line(self) -> tuple[Floats, Floats]:
        """Rows at even quantiles of the first predictor, the others at their means, and m there."""
        p = self.without_noise(np.random.default_rng(0), 10)[0].shape[1]
        step = max(_REFERENCE_VALUES // (_LINE_ROWS * (p + 1)), 5)
        X, mean = self.without_noise(np.random.default_rng(0), _LINE_ROWS * step)
        at = np.argsort(X[:, 0])[step // 2 :: step]
        rows = X[at]
        if p == 1:
            return rows, mean[at]
        rows[:, 1:] = X[:, 1:].mean(axis=0)
        return rows, np.broadcast_to(np.ravel(self.mean(rows)), len(rows))

    @cached_property
    def _takes_size_first(self) -> bool:
        names = list(inspect.signature(self.sample_x).parameters)
        if len(names) < 2:
            raise BetahatError("sample_x must take a generator and a count: sample_x(rng, n).")
        return names[0] in ("n", "size") or names[1] == "rng"

    @cached_property
    def projection(self) -> Projection:
        rng = np.random.default_rng(0)
        p = self.without_noise(rng, 10)[0].shape[1]
        rows = max(_REFERENCE_VALUES // (p + 1), 20 * p)
        X, mean = self.without_noise(rng, rows)
        fit = ols(X, mean, vcov="HC0")
        if fit.aliased:
            raise BetahatError(
                f"The column {fit.aliased[0]} of sample_x is a combination of others."
            )
        squares = (mean - fit.predict(X)) ** 2 if fit.sigma > 0 else np.zeros(rows)
        spread = np.asarray(fit.record.covariance.inner) * fit.sigma**2
        whitener = fit.record.solution.whitener * np.sqrt(rows)
        return Projection(
            fit.record.beta, whitener, squares.mean(), spread, rows, squares.std() / rows**0.5
        )


@dataclass(frozen=True, eq=False)
class NormalRows:
    """The two functions of a linear population."""

    root: Floats  # of the correlation matrix
    beta: Floats

    def __call__(self, rng: np.random.Generator, n: int) -> Floats:
        return rng.standard_normal((n, len(self.root))) @ self.root.T

    def mean(self, x: Any) -> Any:
        return self.beta[0] + np.reshape(x, (-1, len(self.root))) @ self.beta[1:]


class LinearSampler(Sampler):
    """Its projection is known exactly, and its samples are drawn many at a time."""

    sample_x: NormalRows

    def stack(self, rng: np.random.Generator, count: int, n: int) -> Floats:
        stack = np.empty((len(self.sample_x.beta) + 1, count, n))
        stack[0] = 1.0
        rng.standard_normal(out=stack[1:])
        stack[-1] *= self.noise_sd
        return stack.swapaxes(0, 1)

    @cached_property
    def projection(self) -> Projection:
        whitener = np.eye(len(self.sample_x.beta))
        whitener[1:, 1:] = np.linalg.inv(self.sample_x.root).T
        return Projection(self.sample_x.beta, whitener)

    @property
    def equation(self) -> str:
        intercept, *slopes = self.sample_x.beta
        names = ["X"] if len(slopes) == 1 else [f"X{j + 1}" for j in range(len(slopes))]
        terms = [
            f" {'-' if b < 0 else '+'} {abs(b):g} {x}"
            for b, x in zip(slopes, names, strict=True)
            if b
        ]
        if len(terms) > _SHOWN_TERMS:
            terms[_SHOWN_TERMS:] = [" + …"]
        return f"Y = {intercept:g}{''.join(terms)} + ε"
