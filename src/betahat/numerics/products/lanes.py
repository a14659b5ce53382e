"""Four float64 lanes in one register, for a recurrence that the compiler will not vectorise."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_Lanes = type("_Lanes", (types.Type,), {})
_lanes = _Lanes("float64x4")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _lanewise(build: Callable[..., Any]) -> Any:
    def typed(typing_context: Any, a: Any, b: Any) -> Any:
        return _lanes(a, b), lambda context, builder, signature, values: build(builder, *values)

    return intrinsic(typed)


def _fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fma.v{LANES}f64")
        return builder.call(function, values)

    return _lanes(a, b, c), generate


def _load(typing_context: Any, matrix: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(matrix)(context, builder, values[0])
        first = cgutils.get_item_pointer(context, builder, matrix, array, values[1:])
        return builder.load(builder.bitcast(first, _VECTOR.as_pointer()), align=8)

    return _lanes(matrix, types.intp, types.intp), generate


def _prefetch(typing_context: Any, matrix: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array = context.make_array(matrix)(context, builder, values[0])
        address = cgutils.get_item_pointer(context, builder, matrix, array, values[1:])
        pointer, flag = cgutils.voidptr_t, ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        to_read, second_level, data = flag(0), flag(2), flag(1)
        builder.call(function, [builder.bitcast(address, pointer), to_read, second_level, data])

    return types.void(matrix, types.intp, types.intp), generate


def _broadcast(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.Constant(_VECTOR, None)
        for lane in range(LANES):
            vector = builder.insert_element(vector, values[0], ir.IntType(32)(lane))
        return vector

    return _lanes(types.float64), generate


def _total(typing_context: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, d = (builder.extract_element(values[0], ir.IntType(32)(i)) for i in range(LANES))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(lanes), generate


plus = _lanewise(ir.IRBuilder.fadd)
minus = _lanewise(ir.IRBuilder.fsub)
fused = intrinsic(_fused)  # a·b + c with one rounding
load = intrinsic(_load)  # matrix[row, column : column + LANES]
prefetch = intrinsic(_prefetch)  # only a hint, so it may point past the matrix
broadcast = intrinsic(_broadcast)
total = intrinsic(_total)
