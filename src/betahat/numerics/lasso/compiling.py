"""Steps that allocate nothing, and so need no reference counts: they compile sooner."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from betahat.numerics.kernel import Function, step

ZERO = cast(int, np.int64(0))  # a literal 0 as an argument would compile its callee once more


def lean_step(*, reorder: bool = False, inline: bool = False) -> Callable[[Function], Function]:
    """`inline` suits a step with one caller and large callees, to compile those once less."""

    def decorate(function: Function) -> Function:
        compiled = step(reorder=reorder)(function)
        options = {"_nrt": False, "no_rewrites": True, "inline": "always" if inline else "never"}
        cast(Any, compiled).targetoptions.update(options)
        return compiled

    return decorate
