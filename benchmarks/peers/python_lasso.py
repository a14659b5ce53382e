"""Time adelie or scikit-learn on the problem that benchmarks/lasso.py left in a folder.

    python python_lasso.py adelie|sklearn FOLDER

adelie needs NumPy 1, and so a Python of its own. The process ends if a fit passes its time limit.
"""

import os
import signal
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse


def read_matrix(folder, n, p):
    if (folder / "X").exists():
        return np.fromfile(folder / "X").reshape(p, n).T
    data, indices, indptr = (np.fromfile(folder / name) for name in ("data", "indices", "indptr"))
    parts = data, indices.astype(np.int32), indptr.astype(np.int32)
    return scipy.sparse.csc_matrix(parts, (n, p))


def adelie_jobs(X, y, l1_ratio, lams, folds):
    """Return ways to the path or the least error, of which the fastest counts."""
    import adelie

    (n, p), sparse = X.shape, scipy.sparse.issparse(X)
    options = {"alpha": l1_ratio, "progress_bar": False}
    wrap = adelie.matrix.sparse if sparse else adelie.matrix.dense
    if len(folds):  # it cuts a seeded permutation into runs, so put each fold's rows there
        place = np.random.RandomState(0).choice(n, n, replace=False)
        rows = np.argsort(folds, kind="stable")[np.argsort(place)]
        X, y = X[rows].tocsc() if sparse else np.asfortranarray(X[rows]), y[rows]

    def from_columns(threads):
        data = wrap(X, n_threads=threads), adelie.glm.gaussian(y)
        if not len(folds):
            grid = {"lmda_path": lams, "early_exit": False}
            return adelie.grpnet(*data, n_threads=threads, **grid, **options).betas
        grid = {"n_folds": int(folds.max()) + 1, "seed": 0, "min_ratio": 1e-2}
        curve = adelie.cv_grpnet(*data, n_threads=threads, **grid, **options)
        grid = {"lmda_path": curve.lmdas[: curve.best_idx + 1], "early_exit": False}
        adelie.grpnet(*data, n_threads=threads, **grid, **options)
        return 2 * curve.avg_losses.min() + y @ y / n  # its loss is (η² − 2yη)/2

    def from_gram():  # dense columns are centred already
        gram = np.asfortranarray(X.T @ X / n)
        return adelie.gaussian_cov(
            gram, y @ X / n, lmda_path=lams, early_exit=False, **options
        ).betas

    jobs = [lambda: from_columns(1), lambda: from_columns(os.cpu_count())]
    return [from_gram, *jobs] if n > p and not sparse and not len(folds) else jobs


def sklearn_jobs(X, y, l1_ratio, lams, folds):
    from sklearn.linear_model import ElasticNetCV, RidgeCV, enet_path
    from sklearn.model_selection import PredefinedSplit

    if len(folds) and l1_ratio == 0:
        tuner = RidgeCV(cv=PredefinedSplit(folds), scoring="neg_mean_squared_error")
        return [lambda: -tuner.fit(X, y).best_score_]
    if len(folds):
        tuner = ElasticNetCV(l1_ratio=l1_ratio, cv=PredefinedSplit(folds), n_jobs=-1)
        return [lambda: tuner.fit(X, y).mse_path_.mean(axis=1).min()]
    options = {"alphas": lams, "l1_ratio": l1_ratio}
    if scipy.sparse.issparse(X):
        options |= {"X_offset": np.ravel(X.mean(axis=0)), "X_scale": np.ones(X.shape[1])}
    return [lambda: enet_path(X, y, **options)[1].T]


def main(peer, folder):
    warnings.simplefilter("ignore")  # the gap shows whether it converged
    n, p, l1_ratio, limit, _relax = np.fromfile(folder / "settings")
    X = read_matrix(folder, int(n), int(p))
    y, lams, folds = (np.fromfile(folder / name) for name in ("y", "lams", "folds"))
    best = np.inf
    for job in {"adelie": adelie_jobs, "sklearn": sklearn_jobs}[peer](X, y, l1_ratio, lams, folds):
        spent = 0.0
        while spent < 0.3:
            signal.setitimer(signal.ITIMER_REAL, min(limit, best + 0.3))
            start = time.perf_counter()
            answer = job()
            elapsed = time.perf_counter() - start
            signal.setitimer(signal.ITIMER_REAL, 0)
            spent += elapsed
            if elapsed < best:
                best = elapsed
                answer = answer.toarray() if scipy.sparse.issparse(answer) else answer
                np.append(best, answer).tofile(folder / "result")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
