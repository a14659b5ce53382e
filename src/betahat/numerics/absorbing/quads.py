"""Four adjacent columns of a row in one register, for kernels and steps.

Effects are scattered and gathered a row at a time, and most models have few columns. The wider
registers of `products.lanes` would double the memory that each level takes.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from betahat.array_types import Floats
from betahat.numerics.kernel import MatrixIn, step

QUAD = 4
Quad = Any  # a register, which exists only in compiled code
signed = cast(Callable[[Any], int], np.int64)  # unsigned rows times strides would give floats
_VECTOR = ir.VectorType(ir.DoubleType(), QUAD)


class _QuadType(types.Type):  # type: ignore[misc]
    pass


_QUAD = _QuadType("float64quad")
register_model(_QuadType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def padded_width(columns: int) -> int:
    return -(-columns // QUAD) * QUAD


def aligned(rows: int, width: int, zeros: bool = True) -> Floats:
    """Return a matrix none of whose quads straddles two lines of the cache, which is slow."""
    memory = np.empty(rows * width + QUAD)
    start = -memory.ctypes.data // memory.itemsize % QUAD
    if zeros:
        memory.fill(0.0)
    return memory[start : start + rows * width].reshape(rows, width)


def _columnwise(emit: Callable[..., Any]) -> Any:
    typed = _QUAD(_QUAD, _QUAD), lambda context, builder, _, values: emit(builder, *values)
    return intrinsic(lambda typing_context, a, b: typed)


plus = _columnwise(ir.IRBuilder.fadd)
minus = _columnwise(ir.IRBuilder.fsub)
times = _columnwise(ir.IRBuilder.fmul)


@intrinsic  # type: ignore[untyped-decorator]
def of_four(typing_context: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.Constant(_VECTOR, None)
        for column, value in enumerate(values):
            vector = builder.insert_element(vector, value, ir.IntType(32)(column))
        return vector

    return _QUAD(*[types.float64] * QUAD), emit


@step()
def repeated(value: float) -> Quad:
    return of_four(value, value, value, value)


@step()
def load(matrix: MatrixIn, row: int, column: int) -> Quad:
    """Return matrix[row, column : column + QUAD]."""
    return _load(matrix.ctypes.data, row * matrix.strides[0] + 8 * column)


@step()
def store(matrix: MatrixIn, row: int, column: int, quad: Quad) -> None:
    _store(matrix.ctypes.data, row * matrix.strides[0] + 8 * column, quad)


@step()
def add_to(matrix: MatrixIn, row: int, column: int, quad: Quad) -> None:
    store(matrix, row, column, plus(load(matrix, row, column), quad))


def _pointer(builder: Any, address: Any, offset: Any) -> Any:
    return builder.inttoptr(builder.add(address, offset), _VECTOR.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def _load(typing_context: Any, address: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(builder, *values), align=8)

    return _QUAD(types.uintp, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def _store(typing_context: Any, address: Any, offset: Any, quad: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(builder, *values[:2]), align=8)

    return types.void(types.uintp, types.intp, _QUAD), emit
