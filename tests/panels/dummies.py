"""Awkward panels, and the regression on dummies that absorbing must equal."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

SHAPES = ("unbalanced", "disconnected", "chain", "nested", "crossed")


def panel(shape, seed, n=600, levels=(90, 60, 7)):
    """Return columns a, b and c of labels, x1, x2, y, weights w and clusters g."""
    rng = np.random.default_rng(seed)
    a = (levels[0] * rng.random(n) ** 2).astype(int)
    b, c = rng.integers(levels[1], size=n), rng.integers(levels[2], size=n)
    if shape == "disconnected":
        b = b // 4 * 4 + a % 4
    elif shape == "chain":  # neighbours share a level, and nobody else does
        a = rng.integers(levels[0], size=n)
        b = a * levels[1] // levels[0] + (rng.random(n) < 0.3)
    elif shape == "nested":
        b = a // 2
    elif shape == "crossed":  # three large effects
        c = rng.integers(levels[1] * 3 // 4, size=n)
    effect = sum(rng.normal(size=codes.max() + 1)[codes] for codes in (a, b, c))
    x1, x2 = rng.normal(size=(2, n)) + effect * [[1.0], [-0.5]]
    y = x1 - 2 * x2 + effect + rng.normal(size=n) * (1 + a % 3)
    w = np.exp(rng.normal(size=n))
    return {"a": a, "b": b, "c": c, "x1": x1, "x2": x2, "y": y, "w": w, "g": a // 5}


def without_singletons(effects):
    keep = np.ones(len(effects[0]), bool)
    while True:
        lone = np.zeros_like(keep)
        for codes in effects:
            lone |= keep & (np.bincount(codes[keep], minlength=codes.max() + 1)[codes] == 1)
        if not lone.any():
            return keep
        keep &= ~lone


def dummies_of(effects):
    return np.hstack([codes[:, None] == np.unique(codes) for codes in effects]).astype(float)


class Dummies(NamedTuple):
    keep: np.ndarray
    coef: np.ndarray
    se: np.ndarray
    hc0: np.ndarray
    residuals: np.ndarray
    leverage: np.ndarray
    df_resid: int
    r2: float
    r2_within: float


def on_dummies(data, effects, columns=("x1", "x2"), weighted=False):
    """Project off an orthonormal basis of the dummies, from their singular values."""
    keep = without_singletons([data[name] for name in effects])
    root = np.sqrt(data["w"][keep]) if weighted else np.ones(keep.sum())
    basis = linalg.orth(dummies_of([data[name][keep] for name in effects]) * root[:, None], 1e-10)
    Z = np.column_stack([data[name][keep] for name in (*columns, "y")]) * root[:, None]
    within = Z - basis @ (basis.T @ Z)
    Q, R = np.linalg.qr(within[:, :-1])
    coef, inverse = linalg.solve_triangular(R, Q.T @ within[:, -1]), np.linalg.inv(R)
    residual = within[:, -1] - within[:, :-1] @ coef
    df, rss = len(Z) - len(coef) - basis.shape[1], residual @ residual
    centred = Z[:, -1] - root * (root @ Z[:, -1]) / (root @ root)
    return Dummies(
        keep,
        coef,
        np.linalg.norm(inverse, axis=1) * np.sqrt(rss / df),
        np.linalg.norm(inverse @ (Q.T * residual), axis=1),
        residual / root,
        (basis**2).sum(axis=1) + (Q**2).sum(axis=1),
        df,
        1 - rss / (centred @ centred),
        1 - rss / (within[:, -1] @ within[:, -1]),
    )
