"""Lasso and elastic-net paths and their tuning, beside glmnet, adelie, scikit-learn and celer.

    python -m benchmarks.lasso [lasso] [elastic-net] [tuned] [sparse]

Every side gets the same standardised columns and 100 values of λ, and its default tolerance. In
brackets is the worst duality gap, over the null loss, on the path that it returned. RSCRIPT names
an Rscript with glmnet, and ADELIE_PYTHON a Python with adelie.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse

import betahat
from benchmarks.timing import best_time, duration, geometric_mean, print_header, print_row

PEERS = Path(__file__).parent / "peers"
FOLDS = 10


@dataclass(frozen=True)
class Shape:
    n: int
    p: int
    correlation: str = "neighbours"  # ρ = 0.5 between "neighbours", or "throughout"
    density: float = 1.0

    def __str__(self):
        if self.density < 1:
            return f"{self.n:,} × {self.p:,} at {self.density:.1%}"
        return f"{self.n:,} × {self.p:,}" + ", ρ = 0.5 throughout" * (
            self.correlation == "throughout"
        )


DENSE = [
    Shape(442, 64),
    Shape(100_000, 200),
    Shape(5_000, 1_000, "throughout"),
    Shape(2_000, 2_000),
    Shape(1_000, 5_000),
    Shape(100, 5_000),
    Shape(500, 20_000),
    Shape(200, 50_000, "throughout"),
]
TUNED = [Shape(442, 64), Shape(100_000, 200), Shape(100, 5_000), Shape(300, 10_000, "throughout")]
SPARSE = [
    Shape(10_000, 50_000, density=0.002),
    Shape(2_000, 100_000, density=0.005),
    Shape(50_000, 5_000, density=0.002),
]


@dataclass(frozen=True)
class Problem:
    X: object
    y: np.ndarray
    l1_ratio: float
    lams: np.ndarray
    folds: np.ndarray  # empty for a plain path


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


def problem_of(shape, l1_ratio=1.0, tuned=False):
    """Up to 50 true predictors, a signal-to-noise ratio of 3, and y of SD 1 as glmnet wants."""
    random = np.random.default_rng(0)
    X = predictors(shape, random)
    true = random.choice(X.shape[1], min(50, shape.p // 4), replace=False)
    signal = X[:, true] @ random.standard_normal(len(true))
    y = signal + signal.std() / 3**0.5 * random.standard_normal(shape.n)
    y = (y - y.mean()) / y.std()
    top = np.abs(y @ X).max() / shape.n / l1_ratio
    lams = top * np.geomspace(1, 1e-3 if shape.n > shape.p else 1e-2, 100)
    folds = random.permutation(shape.n) % FOLDS if tuned else np.zeros(0)
    return Problem(X, y, l1_ratio, lams, folds)


def worst_gap(problem, coef):
    """Return the largest gap on a path, with the shrunk residual as the dual point.

    The elastic net is a lasso with a row added for each column, which gives a second dual point.
    """
    X, y, n = problem.X, problem.y, len(problem.y)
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


def time_betahat(problem, tol=1e-9):
    options = {"l1_ratio": problem.l1_ratio, "standardize": False, "tol": tol, "lams": problem.lams}
    if len(problem.folds):
        options["folds"] = problem.folds
        return best_time(lambda: betahat.lasso(problem.X, problem.y, **options).path.coef)
    betahat.lasso_path(problem.X, problem.y, **options)  # compile
    return best_time(lambda: betahat.lasso_path(problem.X, problem.y, **options).coef)


def time_program(problem, command):
    """Run a peer in its own process, on column-major files. It times itself."""
    arrays = {"y": problem.y, "lams": problem.lams, "folds": problem.folds}
    arrays["settings"] = [*problem.X.shape, problem.l1_ratio]
    if scipy.sparse.issparse(problem.X):
        arrays |= {name: getattr(problem.X, name) for name in ("data", "indices", "indptr")}
    else:
        arrays["X"] = problem.X.T
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            np.ascontiguousarray(array, np.float64).tofile(Path(folder, name))
        subprocess.run([*command, folder], check=True, stdout=subprocess.DEVNULL)
        result = np.fromfile(Path(folder, "result"))
    return result[0], result[1:].reshape(-1, problem.X.shape[1])


def time_glmnet(problem):
    rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    return time_program(problem, [rscript, PEERS / "glmnet.R"]) if rscript else "no RSCRIPT"


def time_adelie(problem):
    python = shutil.which(os.environ.get("ADELIE_PYTHON", ""))
    return (
        time_program(problem, [python, PEERS / "adelie_path.py"]) if python else "no ADELIE_PYTHON"
    )


def time_in_process(job):
    """Time a peer, only once if it is slow."""
    with warnings.catch_warnings(action="ignore"):  # the gap shows whether it converged
        start = time.perf_counter()
        result = job()
        elapsed = time.perf_counter() - start
        return (elapsed, result) if elapsed > 1 else best_time(job, budget=0.5)


def column_major(problem):
    X = problem.X
    return scipy.sparse.csc_matrix(X) if scipy.sparse.issparse(X) else np.asfortranarray(X)


def time_sklearn(problem):
    from sklearn.linear_model import LassoCV, enet_path
    from sklearn.model_selection import PredefinedSplit

    X, y, lams = column_major(problem), problem.y, problem.lams
    if len(problem.folds):  # it keeps no path, so there is no gap to report
        tuner = LassoCV(alphas=lams, cv=PredefinedSplit(problem.folds), n_jobs=-1)
        return time_in_process(lambda: tuner.fit(X, y))[0], None
    options = {"alphas": lams, "l1_ratio": problem.l1_ratio}
    return time_in_process(lambda: enet_path(X, y, **options)[1].T)


def time_celer(problem):
    try:
        from celer import celer_path
    except ImportError:
        return "not installed"
    X = column_major(problem)
    if X.shape[0] > max(X.shape[1], 1000) and not scipy.sparse.issparse(X):
        return "not run"  # it has no Gram mode, and is far behind the others on tall data
    options = {"alphas": problem.lams, "l1_ratio": problem.l1_ratio}
    return time_in_process(lambda: celer_path(X, problem.y, "lasso", **options)[1].T)


def peers_for(problem):
    peers = {"glmnet": time_glmnet, "scikit-learn": time_sklearn}
    return peers if len(problem.folds) else peers | {"adelie": time_adelie, "celer": time_celer}


def measure(timer, problem, **options):
    """Return the time, the gap, and the table's cell. A missing peer takes for ever."""
    outcome = timer(problem, **options)
    if isinstance(outcome, str):
        return np.inf, np.nan, outcome
    seconds, coef = outcome
    if coef is None:
        return seconds, np.nan, duration(seconds)
    gap = worst_gap(problem, coef)
    return seconds, gap, f"{duration(seconds)} ({gap:.0e})"


def compare(title, shapes, **settings):
    ratios = []
    for shape in shapes:
        problem = problem_of(shape, **settings)
        peers = {name: measure(timer, problem) for name, timer in peers_for(problem).items()}
        seconds, _, cell = measure(time_betahat, problem)
        fastest, its_gap, _ = min(peers.values())
        cells = {"Shape": str(shape)} | {name: outcome[2] for name, outcome in peers.items()}
        cells |= {"betahat": cell, "Speed-up": f"{fastest / seconds:.1f}×"}
        if shape.density < 1:
            loosely, _, cells["betahat at that peer's gap"] = measure(
                time_betahat, problem, tol=its_gap
            )
            cells["Speed-up there"] = f"{fastest / loosely:.1f}×"
        if not ratios:
            print_header(title, *cells)
        print_row(*cells.values())
        ratios.append(fastest / seconds)
    print(f"\nGeometric mean speed-up over the fastest peer: {geometric_mean(ratios):.1f}×")


SECTIONS = {
    "lasso": lambda: compare("Lasso paths", DENSE),
    "elastic-net": lambda: compare("Elastic-net paths, α = 0.5", DENSE, l1_ratio=0.5),
    "tuned": lambda: compare(f"Lasso tuned on {FOLDS} folds", TUNED, tuned=True),
    "sparse": lambda: compare("Sparse lasso paths", SPARSE),
}


def main(sections=()):
    for section in sections or SECTIONS:
        SECTIONS[section]()


if __name__ == "__main__":
    main(sys.argv[1:])
