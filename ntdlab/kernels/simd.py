"""Short vectors for Numba kernels, held in registers.

Numba vectorises one loop at a time, so a sum over many rows goes through memory at every row. A
`load` gives a value of a fixed number of lanes that adds, subtracts and multiplies with
scalars and with its like; LLVM maps it to whatever vector unit the processor has.
"""

import operator
from typing import Any

from llvmlite import binding, ir
from numba import extending
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

WIDE = 64 if binding.get_host_cpu_features().get("avx512f") else 32
"""The lanes that keep the arithmetic units busy and still fit in the registers."""
NARROW = 8

_FLAGS = ("contract", "nsz")
intrinsic: Any = extending.intrinsic  # Numba's own type keeps the context as a first argument


class Vector(types.Type):
    """The Numba type of such a vector."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        scalar = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(scalar, kind.count))


def _address(context: Any, builder: Any, array_type: Any, values: Any, kind: Vector) -> Any:
    array, at = values[:2]
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), context.get_value_type(kind).as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, at: Any, count: Any) -> Any:
    """Return ``array.flat[at : at + count]`` of a contiguous array, with no bounds check."""
    kind = Vector(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, kind), align=4)

    return kind(array, types.intp, count), emit


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Write ``lanes`` to ``array.flat[at:]`` of a contiguous array, with no bounds check."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values, lanes), align=4)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        zero = context.get_constant(lanes.dtype, 0)
        name = f"llvm.vector.reduce.fadd.v{lanes.count}f{lanes.dtype.bitwidth}"
        signature = ir.FunctionType(zero.type, [zero.type, values[0].type])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.call(function, [zero, values[0]], fastmath=("reassoc", *_FLAGS))

    return lanes.dtype(lanes), emit


def _define(functions: tuple[Any, ...], instruction: Any) -> None:
    """Teach Numba a function of two vectors, or of a vector and a scalar in either order."""

    def result(a: Any, b: Any) -> Vector | None:
        return next((kind for kind in (a, b) if isinstance(kind, Vector)), None)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, operands = signature.return_type, []
        vector, first = context.get_value_type(kind), ir.VectorType(ir.IntType(32), kind.count)
        for value, own in zip(values, signature.args, strict=True):
            if not isinstance(own, Vector):
                value = context.cast(builder, value, own, kind.dtype)
                value = builder.insert_element(vector(None), value, ir.IntType(32)(0))
                value = builder.shuffle_vector(value, value, first(None))
            operands.append(value)
        return instruction(builder, *operands)

    for function in functions:
        type_callable(function)(lambda _: result)
        for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *pair)(emit)


def larger(a: Any, b: Any) -> Any:
    """Return the larger in each lane; only kernels can call this."""


def smaller(a: Any, b: Any) -> Any:
    """Return the smaller in each lane; only kernels can call this."""


_define((operator.add, operator.iadd), lambda ir, a, b: ir.fadd(a, b, flags=_FLAGS))
_define((operator.sub, operator.isub), lambda ir, a, b: ir.fsub(a, b, flags=_FLAGS))
_define((operator.mul, operator.imul), lambda ir, a, b: ir.fmul(a, b, flags=_FLAGS))
_define((larger,), lambda ir, a, b: ir.select(ir.fcmp_ordered(">", a, b), a, b))
_define((smaller,), lambda ir, a, b: ir.select(ir.fcmp_ordered("<", a, b), a, b))
