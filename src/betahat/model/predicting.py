"""Predictions beside a file's own columns, a batch at a time."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from betahat.files import File
from betahat.formula.design import PlainCoding
from betahat.formula.learning import check_columns
from betahat.model.fit import Fit
from betahat.model.result import as_frame
from betahat.runtime.progress import tracked
from betahat.sources.opening import open_new
from betahat.sources.tabular import plain_columns


def with_predictions(
    fit: Fit, file: File, interval: str | None, level: float, weights: Any
) -> Iterator[pl.DataFrame]:
    """Yield the file's rows as written, then `prediction`, and `low` and `high` for an interval."""
    coding, start = fit._rows.coding, 0
    columns = (
        plain_columns(coding, file.names) if isinstance(coding, PlainCoding) else coding.inputs
    )
    columns = list(dict.fromkeys([*columns, *[weights] * isinstance(weights, str)]))
    check_columns(columns, file.names)
    labels = getattr(coding, "label_columns", ())
    batches = file.verbatim_batches(columns or file.names[:1], labels if columns else file.names)
    for used, written in tracked(batches, "rows", None, lambda pair: len(pair[0])):
        if interval is None:
            added = as_frame({"fit": fit._predictions(open_new(coding, used, None, start))[:, 0]})
        else:
            added = fit._interval(used, interval, level, weights, start)
        added = added.rename({"fit": "prediction"})
        yield written.hstack(added.rename(lambda name: _unused(name, file.names)))
        start += len(used)


def _unused(name: str, taken: Any) -> str:
    """An input's own column is never overwritten."""
    candidates = (name if k == 1 else f"{name}_{k}" for k in range(1, len(taken) + 2))
    return next(each for each in candidates if each not in taken)
