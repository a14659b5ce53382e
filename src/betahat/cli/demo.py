"""betahat demo"""

from importlib import resources

import betahat as bh
from betahat.cli import streams

_FORMULA = "price ~ area + age + district"


def demo() -> None:
    """Fit a small simulated data set that ships with betahat."""
    streams.announce_compiling()
    with resources.as_file(resources.files("betahat") / "simulated_homes.csv") as path:
        fit = bh.ols(_FORMULA, path)
    print(
        "These 200 homes are simulated, so the truth is known. Their price in thousands\n"
        "is 50 + 2 area - 0.8 age, plus 40 in Harbour or less 25 in Mill, plus noise\n"
        "of SD 20. Each 95% interval below should usually hold its true value.\n"
    )
    print(fit)
    print(
        f'\nNext, try:\n  betahat fit your.csv "{_FORMULA}"\n  betahat compare "{path}" "price ~ ."'
    )
