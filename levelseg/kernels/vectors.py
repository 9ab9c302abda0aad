"""Sixteen float32 values held in vector registers, for inner loops that the compiler does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("levelseg_lanes")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_vector = _VectorType()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of `array[index]`, which are an intrinsic's first two arguments."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _vector(array, types.intp), generate


@intrinsic
def add_product(typing_context: Any, array: Any, index: Any, weights: Any, total: Any) -> Any:
    """`total + array[index] * weights`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = _spread(builder, builder.load(_address(context, builder, signature, arguments)))
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(fused, [value, *arguments[2:]])

    return _vector(array, types.intp, _vector, _vector), generate


@intrinsic
def store_at_least(typing_context: Any, array: Any, index: Any, values: Any, floor: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        least = _spread(builder, arguments[3])
        raised = builder.select(builder.fcmp_ordered(">", arguments[2], least), arguments[2], least)
        address = _address(context, builder, signature, arguments)
        builder.store(raised, builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.void(array, types.intp, _vector, types.float32), generate
