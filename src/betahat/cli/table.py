"""betahat table"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import betahat as bh
from betahat.cli import streams
from betahat.cli.reading import saved_fit


def table(
    models: Annotated[list[Path], Argument(metavar="M.json...", help="Models from fit --save.")],
    format: Annotated[
        Literal["markdown", "latex", "csv"],
        Option(metavar="FORMAT", help="markdown, latex or csv."),
    ] = "markdown",
) -> None:
    """Set the coefficients of saved fits side by side.

    \b
    Example:
      betahat fit homes.csv "price ~ area" --save small.json
      betahat fit homes.csv "price ~ area + age" --save large.json
      betahat table small.json large.json --format latex
    """
    stems_differ = len({path.stem for path in models}) == len(models)
    with streams.working():
        fits = {path.stem if stems_differ else str(path): saved_fit(path) for path in models}
        text = bh.coefficient_table(fits, format)
    streams.print_text(text)
