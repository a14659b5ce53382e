"""A register of float64 lanes, for loops that the compiler does not vectorise well.

These functions are for kernels and steps to call. They use only `numba.extending` and llvmlite's
builder, which are both documented.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from betahat.numerics.kernel import TARGET_FEATURES, MatrixIn, StridedMatrixIn, step

LANES = 8 if "avx512f" in TARGET_FEATURES else 4
# On large products. Other processors may have matrix units that only BLAS can reach.
RIVALS_BLAS = "avx2" in TARGET_FEATURES

Lanes = Any  # a register, which exists only in compiled code
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_BYTE, _INT32 = ir.IntType(8), ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType(f"float64x{LANES}")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)`, which writes LLVM code, a function that kernels can call."""

    def decorate(emit: Callable[..., Any]) -> Any:
        typed = signature, lambda context, builder, _, values: emit(builder, *values)
        by_count_of_arguments = {
            1: lambda typing_context, a: typed,
            2: lambda typing_context, a, b: typed,
            3: lambda typing_context, a, b, c: typed,
        }
        return intrinsic(by_count_of_arguments[len(signature.args)])

    return decorate


_lanewise = _instruction(_LANES(_LANES, _LANES))
plus = _lanewise(ir.IRBuilder.fadd)
minus = _lanewise(ir.IRBuilder.fsub)
times = _lanewise(ir.IRBuilder.fmul)
divided = _lanewise(ir.IRBuilder.fdiv)
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@_instruction(_LANES(_LANES, _LANES, _LANES))
def fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c with one rounding."""
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    function = builder.module.declare_intrinsic(f"llvm.fma.v{LANES}f64", fnty=kind)
    return builder.call(function, [a, b, c])


@_instruction(_LANES(types.float64))
def broadcast(builder: Any, value: Any) -> Any:
    """Return a register with this value in every lane."""
    vector = ir.Constant(_VECTOR, None)
    for lane in range(LANES):
        vector = builder.insert_element(vector, value, _INT32(lane))
    return vector


@_instruction(types.float64(_LANES))
def total(builder: Any, vector: Any) -> Any:
    """Return the sum of the lanes, by adding the upper half to the lower until one is left."""
    width = LANES
    while width > 1:
        width //= 2
        places = ir.VectorType(_INT32, width)
        lower = builder.shuffle_vector(vector, vector, places(list(range(width))))
        upper = builder.shuffle_vector(vector, vector, places(list(range(width, 2 * width))))
        vector = builder.fadd(lower, upper)
    return builder.extract_element(vector, _INT32(0))


@step()
def load(matrix: MatrixIn, row: int, column: int) -> Lanes:
    """Return matrix[row, column : column + LANES]."""
    return _load(matrix.ctypes.data, row * matrix.strides[0] + 8 * column)


@step()
def store(matrix: MatrixIn, row: int, column: int, lanes: Lanes) -> None:
    """Set matrix[row, column : column + LANES]."""
    _store(matrix.ctypes.data, row * matrix.strides[0] + 8 * column, lanes)


@step()
def prefetch(matrix: StridedMatrixIn, row: int, column: int) -> None:
    """Ask for matrix[row, column] ahead of its use. As a mere hint, it may lie past the end."""
    _prefetch(matrix.ctypes.data, row * matrix.strides[0] + column * matrix.strides[1])


def _pointer(builder: Any, address: Any, offset: Any, to: ir.Type) -> Any:
    start = builder.inttoptr(address, _BYTE.as_pointer())
    return builder.bitcast(builder.gep(start, [offset]), to.as_pointer())


@_instruction(_LANES(types.uintp, types.intp))
def _load(builder: Any, address: Any, offset: Any) -> Any:
    return builder.load(_pointer(builder, address, offset, _VECTOR), align=8)


@_instruction(types.void(types.uintp, types.intp, _LANES))
def _store(builder: Any, address: Any, offset: Any, lanes: Any) -> None:
    builder.store(lanes, _pointer(builder, address, offset, _VECTOR), align=8)


@_instruction(types.void(types.uintp, types.intp))
def _prefetch(builder: Any, address: Any, offset: Any) -> None:
    pointer = _pointer(builder, address, offset, _BYTE)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
    function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
    to_read, second_level, data = _INT32(0), _INT32(2), _INT32(1)
    builder.call(function, [pointer, to_read, second_level, data])
