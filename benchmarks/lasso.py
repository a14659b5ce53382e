"""The lasso and the elastic net, tuned and as paths, beside glmnet, adelie and scikit-learn.

    python -m benchmarks.lasso [tuned] [paths] [simulated] [exact-folds] [relaxed]

RSCRIPT names an Rscript with glmnet, and ADELIE_PYTHON a Python with adelie. docs/benchmarks.md
has the method.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse

import betahat
from benchmarks.problems import RSCRIPT
from benchmarks.real_data import DATA_SETS, describe, folds_for
from benchmarks.timing import best_time, duration, geometric_mean, print_header, print_row

SCRIPTS = Path(__file__).parent / "peers"
ADELIE_PYTHON = shutil.which(os.environ.get("ADELIE_PYTHON", ""))
PEERS = {
    "glmnet": [RSCRIPT, SCRIPTS / "glmnet.R"],
    "adelie": [ADELIE_PYTHON, SCRIPTS / "python_lasso.py", "adelie"],
    "scikit-learn": [sys.executable, SCRIPTS / "python_lasso.py", "sklearn"],
}
PATIENCE = 1.5  # a peer is stopped after so many times the fastest one's time
RELAXED_SETS = (
    "meats",
    "ridership",
    "ames",
    "permeability",
    "speech",
    "nci60",
)
SPARSE_BELOW = 0.1  # peers get a dense X with a smaller share of nonzeros as a sparse one


@dataclass(frozen=True)
class Shape:
    n: int
    p: int
    correlation: str = "neighbours"  # ρ = 0.5 between "neighbours", or "throughout"
    density: float = 1.0

    def __str__(self):
        if self.density < 1:
            return f"{self.n:,} × {self.p:,} at {self.density:.1%}"
        if self.correlation == "throughout":
            return f"{self.n:,} × {self.p:,}, ρ = 0.5 throughout"
        return f"{self.n:,} × {self.p:,}"


SHAPES = [
    Shape(442, 64),
    Shape(100_000, 200),
    Shape(5_000, 1_000, "throughout"),
    Shape(2_000, 2_000),
    Shape(1_500, 1_800, "throughout"),
    Shape(1_000, 5_000),
    Shape(100, 5_000),
    Shape(500, 20_000),
    Shape(200, 50_000, "throughout"),
    Shape(10_000, 50_000, density=0.002),
    Shape(2_000, 100_000, density=0.005),
    Shape(50_000, 5_000, density=0.002),
]


@dataclass(frozen=True)
class Problem:
    """y has mean 0 and SD 1, on which all sides mean the same by the elastic net's λ and α."""

    name: str
    X: object  # as the user has it
    scaled: object  # as the peers prefer it: columns of SD 1, and centred unless sparse
    y: np.ndarray
    l1_ratio: float
    tuned: bool
    relax: bool = False

    @property
    def lams(self):
        n, p = self.X.shape
        top = np.abs(self.y @ self.scaled).max() / n / self.l1_ratio
        return top * np.geomspace(1, 1e-3 if n > p else 1e-2, 100)


class Outcome(NamedTuple):
    seconds: float
    quality: float  # the least cross-validated error, or a path's worst duality gap
    cell: str


def predictors(shape, random):
    """Return columns of mean 0 and SD 1, which spares the peers all centring."""
    n, p = shape.n, shape.p
    if shape.density < 1:
        normal = random.standard_normal
        X = scipy.sparse.random_array(
            (n, p), density=shape.density, format="csc", rng=random, data_sampler=normal
        )
        X = X[:, np.diff(X.indptr) > 1]  # a lone entry cannot be centred
        counts = np.diff(X.indptr)
        X.data -= np.repeat(X.sum(axis=0) / counts, counts)
        X.data /= np.repeat(np.sqrt((X * X).mean(axis=0)), counts)
        return X
    X = random.standard_normal((p, n))
    if shape.correlation == "throughout":
        X += random.standard_normal(n)
    else:
        for j in range(1, p):
            X[j] = 0.5 * X[j - 1] + 0.75**0.5 * X[j]
    return np.ascontiguousarray((X.T - X.mean(axis=1)) / X.std(axis=1))


def simulated(shape, l1_ratio):
    """Up to 50 true predictors, and a signal-to-noise ratio of 3."""
    random = np.random.default_rng(0)
    X = predictors(shape, random)
    true = random.choice(X.shape[1], min(50, shape.p // 4), replace=False)
    signal = X[:, true] @ random.standard_normal(len(true))
    y = signal + signal.std() / 3**0.5 * random.standard_normal(shape.n)
    return Problem(str(shape), X, X, (y - y.mean()) / y.std(), l1_ratio, tuned=False)


def real(name, X, y, l1_ratio, tuned):
    if scipy.sparse.issparse(X) or np.count_nonzero(X) < SPARSE_BELOW * X.size:
        scaled = scipy.sparse.csc_array(X)
        sd = np.sqrt(np.maximum((scaled * scaled).mean(axis=0) - scaled.mean(axis=0) ** 2, 0))
        scaled = (scaled * (1 / np.where(sd > 1e-8, sd, np.inf))).tocsc()
    else:
        scaled = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    return Problem(f"{name}: {describe(X)}", X, scaled, (y - y.mean()) / y.std(), l1_ratio, tuned)


def worst_gap(problem, coef):
    """Return the largest gap on a path, with the shrunk residual as the dual point.

    The elastic net is a lasso with a row added for each column, which gives a second dual point.
    """
    X, y, n = problem.scaled, problem.y, len(problem.y)
    lams = problem.lams[: len(coef), None]
    l1, l2 = lams * problem.l1_ratio, lams * (1 - problem.l1_ratio)
    residuals = y - coef @ X.T
    residuals -= residuals.mean(axis=1, keepdims=True)
    gradients, squares = residuals @ X / n, (residuals**2).mean(axis=1)
    ridge, aligned = (l2 * coef**2).sum(axis=1), residuals @ y / n
    primal = (squares + ridge) / 2 + (l1 * np.abs(coef)).sum(axis=1)
    shrink = 1 / np.maximum(1, (np.abs(gradients - l2 * coef) / l1).max(axis=1))
    dual = shrink * aligned - shrink**2 * (squares + ridge) / 2
    if problem.l1_ratio < 1:
        conjugate = (np.maximum(np.abs(gradients) - l1, 0) ** 2 / (2 * l2)).sum(axis=1)
        dual = np.maximum(dual, aligned - squares / 2 - conjugate)
    return max((primal - dual).max() / (y @ y / (2 * n)), 1e-16)


def outcome_of(problem, seconds, answer):
    if problem.tuned:
        return Outcome(seconds, answer.item(), f"{duration(seconds)} ({answer.item():.4g})")
    gap = worst_gap(problem, answer.reshape(-1, problem.X.shape[1]))
    return Outcome(seconds, gap, f"{duration(seconds)} ({gap:.0e})")


def time_betahat(problem):
    X, y, options = problem.X, problem.y, {"l1_ratio": problem.l1_ratio, "relax": problem.relax}
    if problem.tuned:
        folds = folds_for(len(y))
        seconds, fit = best_time(lambda: betahat.lasso(X, y, folds=folds, **options), 0.5)
        return outcome_of(problem, seconds, fit.cv.mean.min())
    lams = problem.lams
    seconds, coef = best_time(lambda: betahat.lasso_path(X, y, lams=lams, **options).coef, 0.5)
    squares = X.multiply(X) if scipy.sparse.issparse(X) else X * X
    variance = np.ravel(squares.mean(axis=0)) - np.ravel(X.mean(axis=0)) ** 2
    return outcome_of(problem, seconds, coef * np.sqrt(np.maximum(variance, 0)))


def time_peer(problem, command, limit):
    """Run a peer in its own process, on column-major files. It times itself."""
    if command[0] is None:
        return Outcome(np.inf, np.nan, "not installed")
    X, folds = problem.scaled, folds_for(len(problem.y)) if problem.tuned else []
    arrays = {"y": problem.y, "lams": [] if problem.tuned else problem.lams, "folds": folds}
    arrays["settings"] = [*X.shape, problem.l1_ratio, limit, problem.relax]
    if scipy.sparse.issparse(X):
        arrays |= {name: getattr(X, name) for name in ("data", "indices", "indptr")}
    else:
        arrays["X"] = X.T
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            np.ascontiguousarray(array, np.float64).tofile(Path(folder, name))
        status = subprocess.run([*command, folder], stdout=subprocess.DEVNULL, check=False)
        if not Path(folder, "result").exists():
            timed_out = status.returncode < 0
            return Outcome(np.inf, np.nan, f"over {duration(limit)}" if timed_out else "failed")
        result = np.fromfile(Path(folder, "result"))
    return outcome_of(problem, result[0], result[1:])


def time_peers(problem):
    outcomes, limit = {}, 600.0
    for name, command in PEERS.items():
        outcomes[name] = time_peer(problem, command, limit)
        limit = min(limit, max(PATIENCE * outcomes[name].seconds, 0.2))
    return outcomes


def compare(title, problems):
    print_header(title, "Data", *PEERS, "betahat", "Lead")
    leads = []
    for problem in problems:
        peers, ours = time_peers(problem), time_betahat(problem)
        leads.append(min(peers.values()).seconds / ours.seconds)
        cells = (outcome.cell for outcome in (*peers.values(), ours))
        print_row(problem.name, *cells, f"{leads[-1]:.1f}×")
    print(f"\nGeometric mean of the lead: {geometric_mean(leads):.1f}×.")


def compare_with_exact_folds():
    """A `tol` below the default makes the folds exact."""
    print_header("Rough folds beside exact ones", "Data", "Same λ", "Largest change in the curve")
    for name, data_set in DATA_SETS.items():
        X, y = data_set.load()
        same, change = True, 0.0
        for l1_ratio in (1.0, 0.5):
            options = {"folds": folds_for(len(y)), "l1_ratio": l1_ratio}
            rough = betahat.lasso(X, y, **options).cv
            exact = betahat.lasso(X, y, lams=rough.lams, tol=1e-10, **options).cv
            same &= np.allclose(
                [rough.lam_min, rough.lam_1se], [exact.lam_min, exact.lam_1se], 1e-9, 0
            )
            change = max(change, np.abs(rough.mean / exact.mean - 1).max())
        print_row(name, "yes" if same else "no", f"{change:.0e}")


def compare_relaxed(names=RELAXED_SETS):
    print_header("Relaxed lasso, tuned on real data", "Data", "glmnet", "betahat", "Lead")
    for name in names:
        problem = replace(real(name, *DATA_SETS[name].load(), 1.0, tuned=True), relax=True)
        peer, ours = time_peer(problem, PEERS["glmnet"], 600.0), time_betahat(problem)
        print_row(problem.name, peer.cell, ours.cell, f"{peer.seconds / ours.seconds:.0f}×")


def real_problems(l1_ratio, tuned):
    return (real(name, *each.load(), l1_ratio, tuned) for name, each in DATA_SETS.items())


SECTIONS = {
    "tuned": lambda l1_ratio: real_problems(l1_ratio, tuned=True),
    "paths": lambda l1_ratio: real_problems(l1_ratio, tuned=False),
    "simulated": lambda l1_ratio: (simulated(shape, l1_ratio) for shape in SHAPES),
}
TITLES = {
    "tuned": "tuned on real data",
    "paths": "paths on real data",
    "simulated": "simulated paths",
}


def main(sections=()):
    for section in sections or [*SECTIONS, "exact-folds", "relaxed"]:
        if section == "relaxed":
            compare_relaxed()
            continue
        if section == "exact-folds":
            compare_with_exact_folds()
            continue
        for method, l1_ratio in (("Lasso", 1.0), ("Elastic net with α = 0.5", 0.5)):
            compare(f"{method}, {TITLES[section]}", SECTIONS[section](l1_ratio))


if __name__ == "__main__":
    main(sys.argv[1:])
