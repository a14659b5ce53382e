"""Steps that allocate nothing, and so need no reference counts: they compile in half the time."""

from collections.abc import Callable
from typing import Any, cast

from betahat.numerics.kernel import Function, step


def lean_step(*, reorder: bool = False) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        compiled = step(reorder=reorder)(function)
        cast(Any, compiled).targetoptions.update(_nrt=False, no_rewrites=True)
        return compiled

    return decorate
