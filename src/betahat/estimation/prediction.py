"""A fit's values row by row: predictions and intervals for new rows, and its own residuals."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.array_types import Floats
from betahat.errors import BetahatError, check_choice, listing, warn
from betahat.estimation.fit import FitRecord
from betahat.formula.design import Coding, PlainCoding
from betahat.inference.wald import Table, check_level
from betahat.report.frames import as_frame
from betahat.runtime.forks import check_not_forked
from betahat.runtime.progress import tracked
from betahat.sources.block import Block, Source
from betahat.sources.opening import open_new

if TYPE_CHECKING:
    import polars as pl

    from betahat.files import File


def predict(fit: FitRecord, new: Any, first_row: int = 0) -> Floats:
    """Return a value for each new row. Messages count the rows from `first_row`."""
    return _predictions(fit, open_new(fit.rows.coding, new, None, first_row))[:, 0]


def interval(
    fit: FitRecord, new: Any, kind: str, level: float, weights: Any, first_row: int = 0
) -> Table:
    check_choice("kind", kind, ("prediction", "confidence"))
    if kind == "confidence":
        weights = None
    elif fit.rows.weighted and weights is None:
        raise BetahatError(
            "A weighted fit's prediction interval depends on each new row's weight. Pass "
            "weights= (--weights): one number, a value for each row, or a column's name."
        )
    source = open_new(fit.rows.coding, new, weights, first_row)
    middle, margin = _predictions(fit, source, fit.margins(source, kind, check_level(level))).T
    return {"fit": middle, "low": middle - margin, "high": middle + margin}


def augment(fit: FitRecord) -> "pl.DataFrame":
    """Return the columns in use beside each training row's fitted value and statistics."""
    from betahat.sources.tables import joined

    check_not_forked()
    source = fit.rows.needed_for("augment()")
    statistics_of = fit.row_statistics(source)

    def visit(block: Block) -> tuple["pl.DataFrame", dict[str, Floats]]:
        block = block.on_host()
        assert block.inputs is not None
        predictable = (block.inputs.predictable or block).on_host()
        found = {"fitted": predictable.aligned(fit.fitted(predictable))}
        for name, values in statistics_of(block).items():
            found[name] = block.aligned(values)
        return block.inputs.frame, found

    frames, parts = zip(*source.with_inputs().stream(visit), strict=True)
    given = joined(frames)
    added = as_frame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    clashes = {name: f"{name}_input" for name in added.columns if name in given}
    return given.rename(clashes).hstack(added)


def file_with_predictions(
    fit: FitRecord, file: "File", kind: str | None, level: float, weights: Any
) -> "Iterator[pl.DataFrame]":
    """Yield the file's rows as written, then `prediction`, and `low` and `high` for an interval."""

    def added(used: "pl.DataFrame", start: int) -> Table:
        if kind is None:
            return {"prediction": predict(fit, used, start)}
        limits = interval(fit, used, kind, level, weights, start)
        return {"prediction": limits.pop("fit"), **limits}

    return file_with_columns(
        fit.rows.coding, file, added, [weights] if isinstance(weights, str) else []
    )


def file_with_columns(
    coding: Coding,
    file: "File",
    added: "Callable[[pl.DataFrame, int], Table]",
    numbers: Sequence[str] = (),
    groups: Sequence[str] = (),
) -> "Iterator[pl.DataFrame]":
    """Yield the file's rows as written, then `added` of each batch and the rows before it.

    The batch has the coding's columns, and these others of numbers and of groups' labels.
    """
    from betahat.formula.learning import check_columns
    from betahat.sources.tabular import file_to_predict, plain_columns

    file, start = file_to_predict(coding, file), 0
    if isinstance(coding, PlainCoding):
        columns = plain_columns(coding, file.names)
    else:
        columns = list(coding.inputs)
    groups = [*groups, *itertools.chain(*coding.absorbed)]
    labels = {*coding.label_columns, *(name for name in groups if name not in coding.inputs)}
    columns = list(dict.fromkeys([*columns, *numbers, *groups]))
    check_columns(columns, file.names)
    batches = file.verbatim_batches(columns or file.names[:1], labels if columns else file.names)
    for used, written in tracked(batches, "rows", None, lambda pair: len(pair[0])):
        frame = as_frame(added(used, start))
        yield written.hstack(frame.rename(lambda name: _unused(name, file.names)))
        start += len(used)


def _predictions(
    fit: FitRecord, source: Source, margins: Callable[[Block], Floats] | None = None
) -> Floats:
    """Return (n, 1) predictions, or (n, 2) with the intervals' half-widths."""

    def visit(block: Block) -> tuple[Floats, list[int], list[int]]:
        block = block.on_host()
        values, without_effects = fit.fitted(block), []
        if not math.isfinite(values.sum()):
            block.refuse_non_finite(allow_missing=True)
            if fit.rows.absorption is not None:
                fit.rows.absorption.refuse_unseen(block)
                without_effects = block.row_numbers()[np.isnan(values)].tolist()
        undetermined = fit.undetermined(block)
        found = values[:, None]
        if margins is not None:
            found = np.column_stack((values, margins(block)))
            found[undetermined, 1] = np.nan
        rows = block.row_numbers()[undetermined].tolist() if len(undetermined) else []
        return block.aligned(found), rows, without_effects

    parts, rows, without_effects = zip(*source.stream(visit), strict=True)
    if any(without_effects):
        _warn_of_unknown_effects([row + 1 for each in without_effects for row in each])
    if any(rows):
        _warn_of_undetermined(fit, [row + 1 for each in rows for row in each])
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _warn_of_undetermined(fit: FitRecord, rows: list[int]) -> None:
    more = ", …" if len(rows) > 5 else ""
    warn(
        f"The fit does not determine the prediction of {len(rows):,} of the rows (row "
        f"{listing(rows[:5])}{more}): they break the relation that aliases "
        f"{listing(fit.aliased_names, 3)} in the training data. They are predicted as if the "
        "aliased coefficients were 0."
    )


def _warn_of_unknown_effects(rows: list[int]) -> None:
    warn(
        f"There is no prediction for {len(rows):,} of the rows (row {listing(rows, 5)}). Each has "
        "a level whose training rows were all dropped as singletons, or two levels of the absorbed "
        "effects that no training rows connect."
    )


def _unused(name: str, taken: Any) -> str:
    """Number a new column's name if need be, so that an input's own is never overwritten."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
