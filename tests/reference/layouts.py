"""The containers and memory layouts in which a table can be given to a fit."""

import numpy as np
from scipy import sparse


def read_only_strided(X):
    wide = np.repeat(X.to_numpy(), 2, axis=1)[::-1]
    wide.flags.writeable = False
    return wide[::-1, ::2]


LAYOUTS = {
    "polars": lambda X: X,
    "pandas": lambda X: X.to_pandas(),
    "c": lambda X: X.to_numpy(order="c"),
    "fortran": lambda X: X.to_numpy(order="fortran"),
    "strided": read_only_strided,
    "sparse": lambda X: sparse.csr_matrix(X.to_numpy()),
    "formula": None,
}


def inputs_in(layout, frame, predictors, response):
    """Return a fitting function's first two arguments, and the same rows to predict."""
    if layout == "formula":
        return (f"{response} ~ {' + '.join(predictors)}", frame), frame
    X = LAYOUTS[layout](frame[predictors])
    return (X, frame[response].to_numpy()), X
