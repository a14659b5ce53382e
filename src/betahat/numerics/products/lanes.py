"""A register of float64 lanes, for loops that the compiler does not vectorise well."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from betahat.numerics.kernel import TARGET_FEATURES

LANES = 8 if "avx512f" in TARGET_FEATURES else 4
# On large products. Other processors may have matrix units that only BLAS can reach.
RIVALS_BLAS = "avx2" in TARGET_FEATURES
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_Lanes = type("_Lanes", (types.Type,), {})
_lanes = _Lanes(f"float64x{LANES}")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def emit_fused(builder: Any, *values: Any) -> Any:
    kind = ir.FunctionType(VECTOR, [VECTOR] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fma.v{LANES}f64")
    return builder.call(function, values)


def emit_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values, VECTOR), align=8)


def emit_total(builder: Any, vector: Any) -> Any:
    width = LANES
    while width := width // 2:
        places = ir.VectorType(ir.IntType(32), width)
        halves = (places(list(range(at, at + width))) for at in (0, width))
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, h) for h in halves))
    return builder.extract_element(vector, ir.IntType(32)(0))


def _on_values(emit: Callable[..., Any]) -> Any:
    return lambda context, builder, signature, values: emit(builder, *values)


def _lanewise(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing_context, a, b: (_lanes(a, b), _on_values(emit)))


def _fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    return _lanes(a, b, c), _on_values(emit_fused)


def _address(context: Any, builder: Any, signature: Any, values: Any, of: Any) -> Any:
    """Point to matrix[row, column], which are an intrinsic's first three arguments."""
    matrix = signature.args[0]
    array = context.make_array(matrix)(context, builder, values[0])
    first = cgutils.get_item_pointer(context, builder, matrix, array, values[1:3])
    return builder.bitcast(first, of.as_pointer())


def _store(typing_context: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values, VECTOR), align=8)

    return types.void(matrix, types.intp, types.intp, lanes), generate


def _load(typing_context: Any, matrix: Any, row: Any, column: Any) -> Any:
    return _lanes(matrix, types.intp, types.intp), emit_load


def _prefetch(typing_context: Any, matrix: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, ir.IntType(8))
        pointer, flag = address.type, ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        to_read, second_level, data = flag(0), flag(2), flag(1)
        builder.call(function, [address, to_read, second_level, data])

    return types.void(matrix, types.intp, types.intp), generate


def _broadcast(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.Constant(VECTOR, None)
        for lane in range(LANES):
            vector = builder.insert_element(vector, values[0], ir.IntType(32)(lane))
        return vector

    return _lanes(types.float64), generate


def _total(typing_context: Any, lanes: Any) -> Any:
    return types.float64(lanes), _on_values(emit_total)


plus = _lanewise(ir.IRBuilder.fadd)
minus = _lanewise(ir.IRBuilder.fsub)
fused = intrinsic(_fused)  # a·b + c with one rounding
load = intrinsic(_load)  # matrix[row, column : column + LANES]
store = intrinsic(_store)
prefetch = intrinsic(_prefetch)  # only a hint, so it may point past the matrix
broadcast = intrinsic(_broadcast)
total = intrinsic(_total)
