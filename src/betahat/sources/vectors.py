"""Check what users pass as numbers or as labels, one for each row."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.errors import BetahatError
from betahat.matrices import Array, namespace, on_device, to_host

NO_LABEL = np.iinfo(np.int64).min


def is_from(value: object, module: str, *kinds: str) -> bool:
    """Test for a class of a library without importing it."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, k) for k in kinds))


def is_dask(value: object) -> bool:
    return "dask" in sys.modules and hasattr(type(value), "__dask_graph__")


def is_table(data: Any) -> bool:
    if type(data) is np.ndarray:
        return data.dtype.names is not None
    if is_dask(data):
        return hasattr(data, "columns")
    if isinstance(data, list):
        return bool(data) and isinstance(data[0], Mapping)
    return (isinstance(data, str | os.PathLike | Mapping) and not hasattr(data, "nnz")) or any(
        hasattr(type(data), mark) for mark in ("columns", "batches", "__arrow_c_stream__")
    )


def real_matrix(X: Any, what: str) -> Any:
    if hasattr(X, "nnz") and hasattr(X, "tocsr"):
        if X.dtype.kind not in "fiub":
            raise BetahatError(f"{what} must hold real numbers, not {X.dtype}.")
        return X if X.ndim == 2 else X.reshape(-1, 1)
    X = real_array(X, what)
    if X.ndim not in (1, 2):
        raise BetahatError(f"{what} must have rows and columns, not the shape {tuple(X.shape)}.")
    return X if X.ndim == 2 else X[:, None]


def real_array(values: Any, what: str) -> Array:
    """Return an array of real numbers, without a copy where `values` already is one."""
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    if is_dask(values):
        array = values.to_dask_array(lengths=True) if hasattr(values, "to_dask_array") else values
        return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array
    if on_device(values):
        if namespace(values).isdtype(values.dtype, "complex floating"):
            raise BetahatError(f"{what} must hold real numbers, not complex ones.")
        return values.detach() if hasattr(values, "detach") else values
    try:
        if is_from(values, "numpy.ma", "MaskedArray"):
            values = values.astype(np.float64).filled(np.nan)
        array = np.asarray(values)
        if array.dtype.kind == "O" and is_from(values, "pandas", "Series", "DataFrame"):
            array = values.to_numpy(object, na_value=np.nan)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise BetahatError(
            f"{what} must be a rectangle of numbers ({str(error)[:80]}). For text, use a formula."
        ) from None
    if array.dtype.kind not in "fiub":
        raise BetahatError(
            f"{what} must hold real numbers, not {array.dtype}. For text or dates, use a formula."
        )
    return array


def one_a_row(values: Array, what: str, n: int | None) -> Array:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise BetahatError(f"{what} must be one column, but has the shape {tuple(values.shape)}.")
    if n is not None and values.shape[0] != n:
        raise wrong_length(what, values.shape[0], n)
    return values


def wrong_length(what: str, length: int, n: int) -> BetahatError:
    return BetahatError(f"There are {n:,} rows of data but {length:,} values in {what}.")


def check_same_order(data: Any, values: Any, what: str) -> None:
    """Rows are matched by position, so a pandas index that says otherwise is a mistake."""
    if not all(is_from(each, "pandas", "Series", "DataFrame") for each in (data, values)):
        return
    mine, theirs = data.index, values.index
    if len(mine) == len(theirs) and not mine.equals(theirs) and theirs.isin(mine).all():
        raise BetahatError(
            f"The index of {what} has the data's rows in another order. Align it first with "
            f".loc[data.index], or pass .to_numpy() to match rows by position."
        )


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


def label_keys(labels: Any) -> NDArray[np.int64]:
    """Return an integer for each label, equal for equal labels and NO_LABEL for a missing one.

    A column's keys depend on its values alone, so blocks agree on them without talking.
    """
    if is_from(labels, "pandas", "Series", "Index", "Categorical"):
        codes = labels.factorize()[0].astype(np.int64)
        return np.where(codes < 0, NO_LABEL, codes)
    if is_from(labels, "polars", "Series"):
        return _series_keys(labels)
    if isinstance(labels, list | tuple):
        labels = np.fromiter(labels, object, len(labels))
    values = np.asarray(to_host(labels))
    if values.dtype.kind in "iub":
        return np.ascontiguousarray(values, np.int64)
    if values.dtype.kind in "mM":
        return np.ascontiguousarray(values).view(np.int64)  # NaT is NO_LABEL
    if values.dtype.kind == "f":
        return np.where(np.isnan(values), NO_LABEL, np.add(values, 0.0, dtype=float).view(np.int64))
    return _object_keys(values.ravel().tolist()).reshape(values.shape)


def row_keys(labels: Any, role: str, n: int) -> NDArray[np.int64]:
    if isinstance(labels, str):
        raise BetahatError(f"{role} can name a column only with a formula. Pass its values.")
    keys: NDArray[np.int64] = one_a_row(label_keys(labels), role, n)
    if n and keys.min() == NO_LABEL:
        raise BetahatError(f"Row {keys.argmin() + 1:,} has no label in {role}. Give it one.")
    return keys


def _series_keys(series: Any) -> NDArray[np.int64]:
    if series.dtype.is_float():
        return label_keys(series.to_numpy())
    if series.dtype.base_type().__name__ in ("Categorical", "Enum"):
        series = series.cast(str)
    # Two of a million labels share a 64-bit hash once in thirty million fits.
    keys = series.hash().to_numpy().view(np.int64)
    return np.where(series.is_null().to_numpy(), NO_LABEL, keys) if series.null_count() else keys


def _object_keys(labels: list[Any]) -> NDArray[np.int64]:
    try:
        keys: dict[Any, int] = dict.fromkeys(labels, NO_LABEL)
    except TypeError:
        raise BetahatError("Each row's label must be a number, a text or a date.") from None
    for key, label in enumerate(keys):
        if label is not None and (label == label) is not False and str(label) != "<NA>":
            keys[label] = key
    return np.fromiter(map(keys.__getitem__, labels), np.int64, len(labels))
