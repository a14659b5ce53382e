"""betahat fit"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import betahat as bh
from betahat.cli import streams
from betahat.cli.fit_options import Errors, Extras, Penalty, refuse_given
from betahat.cli.reading import (
    Data,
    Formula,
    Json,
    Reading,
    Scheduler,
    Seed,
    Weights,
    opened,
    placed,
)
from betahat.errors import BetahatError
from betahat.writing import check_destination


@dataclass(frozen=True)
class Model:
    method: Annotated[Literal["ols", "ridge", "lasso"], Option(help="How to fit.")] = "ols"
    weights: Weights = None
    seed: Seed = 0


@dataclass(frozen=True)
class Outputs:
    json: Json = False
    save: Annotated[Path | None, Option(metavar="M.json", help="Save the model.")] = None
    rows: Annotated[
        Path | None,
        Option(metavar="ROWS.csv", help="Write each row's fitted value, residual and influence."),
    ] = None

    def check(self, inputs: Any) -> None:
        """Refuse a bad destination before the fit, which may be long."""
        paths = [path for path in vars(self).values() if isinstance(path, Path)]
        for path in paths:
            check_destination(path, inputs)
        if len({path.resolve() for path in paths}) < len(paths):
            raise BetahatError("Two outputs have the same name. Give each its own.")
        streams.check_csv_name(self.rows)


def fit(
    data: Data,
    formula: Formula,
    model: Model,
    penalty: Penalty,
    errors: Errors,
    extras: Extras,
    outputs: Outputs,
    reading: Reading,
    scheduler: Scheduler = None,
) -> None:
    """Fit a linear model to a file.

    \b
    Examples:
      betahat fit homes.csv "price ~ area + district"
      betahat fit homes.csv "log(price) ~ poly(age, 2)" --vcov HC3 --anova 2
      betahat fit homes.csv "price ~ ." --method lasso --save model.json
    """
    if "~" in data[1:] and "~" not in formula and not Path(data).exists():
        raise BetahatError('The data comes first: betahat fit DATA "FORMULA".')
    arguments = _arguments(model, penalty, errors, extras)
    with opened(data, reading) as file, placed(file, scheduler) as table:
        outputs.check(file.paths)
        streams.announce_compiling()
        result = getattr(bh, model.method)(formula, table, weights=model.weights, **arguments)
        sections = extras.sections(result, model.seed)
        if outputs.save:
            result.save(outputs.save)
        if outputs.rows:
            streams.write_rows([result.augment()], outputs.rows, file.paths)
    if outputs.json:
        streams.print_json(_content(result, model.method) | {x.key: x.content for x in sections})
    else:
        print("\n\n".join([str(result), *(section.text for section in sections)]))


def _arguments(model: Model, penalty: Penalty, errors: Errors, extras: Extras) -> dict[str, Any]:
    if model.method == "ols":
        refuse_given(penalty, "needs --method ridge or --method lasso")
        refuse_given(extras, "needs --method ridge or --method lasso", ("debias",))
        return errors.arguments()
    refuse_given(errors, "is for least squares; after a penalised fit, try --debias")
    refuse_given(extras, "is for least squares", ("anova", "test", "vif", "checks"))
    if model.method == "ridge":
        refuse_given(penalty, "needs --method lasso", ("l1_ratio", "lower", "upper"))
    return penalty.arguments() | {"seed": model.seed}


def _content(result: Any, method: str) -> dict[str, Any]:
    rows = result._rows
    content = {"method": method, "formula": rows.coding.formula, "n": result.n, "r2": result.r2}
    if method == "ols":
        figures = "adj_r2 sigma rank df_resid f_statistic f_p_value log_likelihood aic bic vcov"
    else:
        figures = "lam df gap"
    content |= {name: getattr(result, name) for name in figures.split()}
    content |= {"aliased": result.aliased, "dropped": result.dropped, "units": rows.coding.units}
    content["terms"] = streams.records(result._table(0.95))
    if curve := getattr(result, "cv", None):
        content["cv"] = vars(curve) | {"lam_min": curve.lam_min, "lam_1se": curve.lam_1se}
    return content
