"""Check what users pass as numbers: matrices, and vectors with a value for each row."""

import operator
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.errors import BetahatError
from betahat.matrices import Array, namespace, on_device, to_host


def is_from(value: object, module: str, *kinds: str) -> bool:
    """Test for a class of a library without importing it."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, operator.attrgetter(*kinds)(loaded))


def is_dask(value: object) -> bool:
    return "dask" in sys.modules and hasattr(type(value), "__dask_graph__")


def is_sparse(value: object) -> bool:
    return hasattr(value, "nnz") and hasattr(value, "tocsr")


def is_table(data: Any) -> bool:
    """Whether this is, or names, a set of named columns."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if is_dask(data):
        return hasattr(data, "columns")
    if isinstance(data, list):
        return bool(data) and isinstance(data[0], Mapping)
    if isinstance(data, str | os.PathLike | Mapping):
        return not is_sparse(data)  # one of SciPy's formats is a dict
    return any(hasattr(type(data), mark) for mark in ("columns", "batches", "__arrow_c_stream__"))


def is_missing(value: Any) -> bool:
    """Whether one value is None, a NaN or NaT of any type, pandas' NA, or masked."""
    if value is None or type(value).__name__ in ("NAType", "MaskedConstant"):
        return True
    unequal = value != value
    return unequal is True or unequal is np.True_


def real_matrix(X: Any, what: str) -> Any:
    """Return a dense or sparse matrix of real numbers. A vector is one column."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub":
        return X
    if is_from(X, "torch", "Tensor") and "sparse" in str(X.layout) and X.ndim == 2:
        X = _scipy_copy(X)
    if is_sparse(X):
        if X.dtype.kind not in "fiub":
            raise BetahatError(f"{what} must hold real numbers, not {X.dtype}.")
        return X if X.ndim == 2 else X.reshape(-1, 1)
    X = real_array(X, what)
    if X.ndim not in (1, 2):
        raise BetahatError(f"{what} must have rows and columns, not the shape {tuple(X.shape)}.")
    return X if X.ndim == 2 else X[:, None]


def real_array(values: Any, what: str) -> Array:
    """Return an array of real numbers, NaN where missing, without a copy if `values` is one."""
    if type(values) is not np.ndarray and is_from(values, "pandas", "Series"):
        values = values.to_numpy()
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    if is_dask(values):
        array = values.to_dask_array(lengths=True) if hasattr(values, "to_dask_array") else values
        return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array
    if on_device(values) and _usable_in_place(values):
        return values.detach() if hasattr(values, "detach") else values
    try:
        array = host_copy(values)
        if is_from(array, "numpy.ma", "MaskedArray"):
            array = np.ma.filled(array.astype(np.float64), np.nan).view(np.ndarray)
        if array.dtype.kind == "O":
            numbers = [np.nan if is_missing(each) else each for each in array.flat]
            array = np.array(numbers, np.float64).reshape(array.shape)
    except (TypeError, ValueError, OverflowError) as error:
        raise BetahatError(
            f"{what} must be a rectangle of numbers ({str(error)[:80]}). For text, use a formula."
        ) from None
    if array.dtype.kind not in "fiub":
        raise BetahatError(
            f"{what} must hold real numbers, not {array.dtype}. For text or dates, use a formula."
        )
    return array


def host_copy(values: Any) -> NDArray[Any]:
    """Return any array as NumPy's, masked if it was. One that is on the host is not copied."""
    if isinstance(values, np.ndarray):
        return values if is_from(values, "numpy.ma", "MaskedArray") else np.asarray(values)
    if is_from(values, "torch", "Tensor"):
        tensor = values.detach().cpu().to_dense()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()  # NumPy lacks bfloat16, which float32 holds exactly
        return np.asarray(tensor.numpy(force=True))
    if not on_device(values):
        return np.asarray(values)
    if "bfloat16" in str(values.dtype):
        xp = namespace(values)
        values = xp.astype(values, xp.float32)
    return np.asarray(to_host(values))


def _usable_in_place(array: Array) -> bool:
    """Whether a pass can work on the array's own device: in float64, handing results to NumPy."""
    try:
        xp = namespace(array)
        types = xp.__array_namespace_info__().dtypes(device=array.device)
        if "float64" not in types or not xp.isdtype(array.dtype, ("real floating", "integral")):
            return False
        corner = array[(slice(0, 1),) * array.ndim]
        to_host(corner.detach() if hasattr(corner, "detach") else corner)
    except (TypeError, ValueError, RuntimeError, BufferError, AttributeError, IndexError):
        return False
    return True


def _scipy_copy(tensor: Any) -> Any:
    from scipy.sparse import coo_array

    entries = tensor.detach().cpu().to_sparse_coo().coalesce()
    if entries.dense_dim():
        return host_copy(entries)
    positions = tuple(host_copy(entries.indices()))
    return coo_array((host_copy(entries.values()), positions), shape=tuple(tensor.shape)).tocsr()


def one_a_row(values: Array, what: str, n: int | None) -> Array:
    """Return a vector or a single column as a vector, of length `n` if that is given."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise BetahatError(f"{what} must be one column, but has the shape {tuple(values.shape)}.")
    if n is not None and values.shape[0] != n:
        raise wrong_length(what, values.shape[0], n)
    return values


def row_mask(where: Any) -> Any:
    """Return the values of where= as true or false for each row, in an array of its own."""
    values = one_a_row(host_copy(real_array(where, "where")), "where", None)
    if not np.isin(values[~np.isnan(values)], (0, 1)).all():
        raise BetahatError(
            'where= must be a condition, such as "year >= 2000", or true or false for each row.'
        )
    return values == 1


def wrong_length(what: str, length: int, n: int) -> BetahatError:
    return BetahatError(f"There are {n:,} rows of data but {length:,} values in {what}.")


def shared_index(given: Mapping[str, Any], index: Any = None) -> Any:
    """Return the pandas index that the objects in `given` share, or None if none has one.

    Rows are matched by position, so indexes that say otherwise are refused. `given` is keyed by
    what messages call each object, and `index` is that of the objects met before.
    """
    first = "the data"
    for what, values in given.items():
        if values is None or not is_from(values, "pandas", "Series", "DataFrame"):
            continue
        own = values.index
        if index is None or _only_counts(index, own):
            index, first = own, what
        elif len(own) == len(index) and not (own.equals(index) or _only_counts(own, index)):
            same_rows = set(own) == set(index)
            fault = (
                f"the rows of {first} in another order" if same_rows else f"other rows than {first}"
            )
            raise BetahatError(
                f"The index of {what} has {fault}. Align them first, as by joining them in one "
                "frame, or pass .to_numpy() to match rows by position."
            )
    return index


def _only_counts(index: Any, other: Any) -> bool:
    """Whether `index` is pandas' default 0, 1, 2, … beside dates or names, and so says nothing."""
    if other.dtype.kind in "iuf" or other.inferred_type == "integer":
        return False
    return is_from(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1)


def check_weights(w: Array, start: int) -> bool:
    """Refuse negative and non-finite weights, and return whether any is zero."""
    if w.shape[0] == 0:
        return False
    xp = namespace(w)
    lowest = float(xp.min(w))
    if not (lowest >= 0 and float(xp.max(w)) < np.inf):
        values = to_host(w)
        row = int(np.argmin((values >= 0) & (values < np.inf)))
        raise BetahatError(
            f"The weights must be finite and not negative, but row {start + row + 1:,} has the "
            f"weight {values[row]}."
        )
    return lowest == 0
