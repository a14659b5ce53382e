"""Time adelie on the problem that benchmarks/lasso.py left in a folder. It needs NumPy 1."""

import os
import sys
import time
from pathlib import Path

import adelie
import numpy as np
import scipy.sparse


def read_matrix(folder, n, p):
    if (folder / "X").exists():
        return np.fromfile(folder / "X").reshape(p, n).T
    data, indices, indptr = (np.fromfile(folder / name) for name in ("data", "indices", "indptr"))
    return scipy.sparse.csc_matrix(
        (data, indices.astype(np.int32), indptr.astype(np.int32)), (n, p)
    )


def main(folder):
    n, p, alpha = np.fromfile(folder / "settings")
    X = read_matrix(folder, int(n), int(p))
    y, lams = np.fromfile(folder / "y"), np.fromfile(folder / "lams")
    options = {"alpha": alpha, "lmda_path": lams, "early_exit": False, "progress_bar": False}

    def from_columns(threads):
        wrap = adelie.matrix.sparse if scipy.sparse.issparse(X) else adelie.matrix.dense
        matrix = wrap(X, n_threads=threads)
        return adelie.grpnet(matrix, adelie.glm.gaussian(y), n_threads=threads, **options)

    def from_gram():  # the columns are centred already
        return adelie.gaussian_cov(np.asfortranarray(X.T @ X / n), y @ X / n, **options)

    jobs = [lambda: from_columns(1), lambda: from_columns(os.cpu_count())]
    if n > p and not scipy.sparse.issparse(X):
        jobs = [from_gram] if n > 100 * p else [*jobs, from_gram]
    runs = []
    for job in jobs:
        deadline = time.perf_counter() + 0.7
        while (start := time.perf_counter()) < deadline:
            state = job()
            runs.append((time.perf_counter() - start, state.betas))
    seconds, betas = min(runs, key=lambda run: run[0])
    np.append(seconds, betas.toarray()).tofile(folder / "result")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
