"""betahat compare"""

from typing import Annotated

from typer import Option

import betahat as bh
from betahat.cli import streams
from betahat.cli.reading import (
    Data,
    Formula,
    Json,
    Reading,
    Scheduler,
    Seed,
    Weights,
    count_or_column,
    opened,
    placed,
)


def compare(
    data: Data,
    formula: Formula,
    reading: Reading,
    weights: Weights = None,
    folds: Annotated[str, Option(metavar="K|COLUMN", help="The held-out folds.")] = "10",
    seed: Seed = 0,
    json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Score least squares, ridge and the lasso on the same held-out rows.

    \b
    Example:
      betahat compare homes.csv "price ~ ."
    """
    with opened(data, reading) as file, placed(file, scheduler) as table:
        streams.announce_compiling()
        result = bh.compare(
            formula, table, weights=weights, folds=count_or_column(folds), seed=seed
        )
    if json:
        methods, terms = streams.records(result._table()), streams.records(result._coefficients())
        streams.print_json({"n": result._rows.n, "methods": methods, "terms": terms})
    else:
        print(result)
