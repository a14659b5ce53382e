"""betahat simulate"""

from typing import Annotated, Literal

from typer import Option

import betahat as bh
from betahat.cli import streams
from betahat.cli.reading import Json, Seed
from betahat.errors import BetahatError


def simulate(
    intercept: Annotated[float, Option(help="The true intercept.")] = 2.0,
    coef: Annotated[str, Option(metavar="B1,B2,…", help="The true slopes.")] = "3",
    noise_sd: Annotated[float, Option(help="The SD of ε.")] = 2.0,
    correlation: Annotated[float, Option(help="The correlation of each pair of predictors.")] = 0.0,
    n: Annotated[int, Option("--n", "-n", help="The rows of each sample.")] = 100,
    repeats: Annotated[int, Option(help="How many samples to draw.")] = 1000,
    method: Annotated[Literal["ols", "ridge", "lasso"], Option(help="How to fit.")] = "ols",
    lam: Annotated[
        list[float] | None, Option(metavar="L", help="A λ to study; repeat it for more.")
    ] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Fit many samples from a known line, and see how the estimates vary.

    \b
    Examples:
      betahat simulate
      betahat simulate --coef 3,1,0,0,0,0 --n 20 --method ridge
    """
    try:
        slopes = [float(each) for each in coef.split(",")]
    except ValueError:
        raise BetahatError(
            f"--coef takes numbers between commas, as in 3,0,1; not {coef!r}."
        ) from None
    streams.announce_compiling()
    world = bh.Population.linear(intercept, slopes, noise_sd, correlation)
    study = bh.simulate(world, n=n, repeats=repeats, method=method, lams=lam or None, seed=seed)
    if json:
        terms, risk = streams.records(study._coefficients(0.95)), streams.records(study._risk())
        streams.print_json(
            {"n": n, "repeats": repeats, "method": method, "terms": terms, "risk": risk}
        )
    else:
        print(study)
