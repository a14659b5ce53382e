"""Compile a function with Numba for the one signature that its annotations state.

Numba would otherwise compile again for each read-only or differently laid out array. Its disk
cache watches only the kernel's own file: after editing a callee elsewhere, run `make clean`.
"""

import copy
import functools
import inspect
import threading
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray

from betahat.array_types import Bools, Floats, Ints

Function = TypeVar("Function", bound=Callable[..., Any])


# Arguments that a kernel writes to are contiguous; those named *In are only read.
Vector = Annotated[Floats, types.Array(types.float64, 1, "C")]
VectorIn = Annotated[Floats, types.Array(types.float64, 1, "C", readonly=True)]
Matrix = Annotated[Floats, types.Array(types.float64, 2, "C")]
MatrixIn = Annotated[Floats, types.Array(types.float64, 2, "C", readonly=True)]
Stack = Annotated[Floats, types.Array(types.float64, 3, "C")]
StackIn = Annotated[Floats, types.Array(types.float64, 3, "C", readonly=True)]
StridedVectorIn = Annotated[Floats, types.Array(types.float64, 1, "A", readonly=True)]
StridedMatrixIn = Annotated[Floats, types.Array(types.float64, 2, "A", readonly=True)]
Indices = Annotated[Ints, types.Array(types.int64, 1, "C")]
IndicesIn = Annotated[Ints, types.Array(types.int64, 1, "C", readonly=True)]
ShortIndicesIn = Annotated[NDArray[np.uint32], types.Array(types.uint32, 1, "C", readonly=True)]
Flags = Annotated[Bools, types.Array(types.boolean, 1, "C")]

ZERO = cast(int, np.int64(0))  # a literal 0 as an argument would compile its callee once more

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


def _options(reorder: bool) -> dict[str, Any]:
    return {
        "fastmath": {"reassoc", "contract"} if reorder else False,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
    }


def kernel(*, reorder: bool = False) -> Callable[[Function], Function]:
    """Compile at the first call, cache on disk, and run without the GIL.

    `reorder` lets sums be vectorised. Double-double code must not allow it.
    """

    def decorate(function: Function) -> Function:
        compiled: Any = None

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            nonlocal compiled
            if compiled is None:
                with _compiling:
                    compiled = compiled or _compile(function, reorder)
            return compiled(*arguments)

        return cast(Function, call)

    return decorate


def step(*, reorder: bool = False, inline: bool = False) -> Callable[[Function], Function]:
    """Compile a function that only kernels call. It must allocate nothing.

    It then needs no reference counts, and so compiles sooner. `inline` suits a step with one
    caller and large callees, to compile those once less.
    """
    options = {"_nrt": False, "no_rewrites": True, "inline": "always" if inline else "never"}
    decorate = numba.njit(no_cpython_wrapper=True, **options, **_options(reorder))
    return cast(Callable[[Function], Function], decorate)


_compiling = threading.Lock()


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba imports all of its compiler before it reads the cache, which takes a fifth of a
    second. Machine code that works on arrays and numbers needs only the allocator.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        unrefreshed = copy.copy(context)
        unrefreshed.refresh = lambda: None
        return super().load_overload(signature, unrefreshed)


def _compile(function: Callable[..., Any], reorder: bool) -> Any:
    annotations = [each.annotation for each in inspect.signature(function).parameters.values()]
    signature = tuple(_SCALARS.get(each) or each.__metadata__[0] for each in annotations)
    try:
        compiled = numba.njit(cache=True, nogil=True, **_options(reorder))(function)
        compiled._cache = _QuickCache(function)
    except RuntimeError:  # there is no writable folder for the cache
        compiled = numba.njit(nogil=True, **_options(reorder))(function)
    compiled.compile(signature)
    compiled.disable_compile()
    return compiled
