"""betahat predict"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from betahat.cli import streams
from betahat.cli.reading import Data, ReadingOptions, opened, saved_fit
from betahat.errors import BetahatError


def predict(
    model: Annotated[Path, Argument(metavar="M.json", help="A model from fit --save.")],
    data: Data,
    *,
    interval: Annotated[
        Literal["prediction", "confidence"] | None,
        Option(metavar="KIND", help="Add low and high: prediction or confidence."),
    ] = None,
    level: Annotated[
        float | None, Option(metavar="P", help="The interval's level.  [default: 0.95]")
    ] = None,
    weights: Annotated[
        str | None,
        Option(metavar="COLUMN|X", help="New rows' weights, for a weighted fit's interval."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT.csv", help="Write here, not to standard output."),
    ] = None,
    reading: ReadingOptions,
) -> None:
    """Append the column `prediction` to a file's rows, as CSV.

    \b
    Examples:
      betahat fit homes.csv "price ~ area + district" --save model.json
      betahat predict model.json homes.csv
      betahat predict model.json homes.csv --interval prediction -o out.csv
    """
    from betahat.estimation.fits import FitsRecord
    from betahat.estimation.group_prediction import file_with_each_prediction
    from betahat.estimation.prediction import file_with_predictions
    from betahat.formula.variables import is_number

    streams.check_csv_name(output)
    if interval is None and (level is not None or weights is not None):
        raise BetahatError("--level and --weights need --interval.")
    level = 0.95 if level is None else level
    with streams.compiling_announced(), opened(data, reading) as file:
        fit = saved_fit(model).record
        if not isinstance(fit, FitsRecord):
            is_constant = weights is not None and weights not in file.names and is_number(weights)
            rows = file_with_predictions(
                fit, file, interval, level, float(weights or 1) if is_constant else weights
            )
        elif interval is None:
            rows = file_with_each_prediction(fit, file)
        else:
            raise BetahatError(
                "--interval needs a single fit, and this model has one for each group or response. "
                "In Python, use fits[key].interval(new)."
            )
        dialect = {"separator": file.separator, "decimal": file.decimal_mark}
        streams.write_rows(rows, output, [model, *file.paths], **dialect)
    coding = fit.rows.coding
    if coding.transformed_response or coding.response_name in coding.units:
        unit = coding.units.get(coding.response_name)
        in_unit = f", in {unit}" if unit else ""
        streams.tell(f"Predictions are on the scale of {coding.response_name}{in_unit}.")
