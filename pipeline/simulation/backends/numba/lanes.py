"""Compiles the lanes of core/lanes.py to LLVM vectors. No index is checked."""

import math
import operator
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function, pack_array, unpack_tuple
from numba.extending import lower_builtin, models, register_model, type_callable

from pipeline.core.lanes import (
    LANE_COUNT,
    compute_lane_roots,
    fill_lanes,
    find_lane_maximum,
    load_lanes,
    store_lanes,
)

LANE_FUNCTIONS = compute_lane_roots, fill_lanes, find_lane_maximum, load_lanes, store_lanes
# An array of vectors: between blocks of code, LLVM would split one vector of 12 into scalars.
_WIDTH = 4
_VECTOR, _VECTOR_COUNT = ir.VectorType(ir.DoubleType(), _WIDTH), LANE_COUNT // _WIDTH
_INDICES = ir.VectorType(ir.IntType(32), _WIDTH)
_ALIGNMENT = 8  # bytes; NumPy guarantees no more


class LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = LanesType("lanes")


def _type_load(values: Any, row: Any) -> Any:
    return _LANES if values.dtype == types.float64 and values.layout == "C" else None


def _type_store(values: Any, row: Any, lanes: Any) -> Any:
    return types.none if _type_load(values, row) else None


def _type_arithmetic(left: Any, right: Any) -> Any:
    return _LANES if left == _LANES and right in (_LANES, types.float64) else None


def _list_pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    values, row = arguments[:2]
    data = context.make_array(signature.args[0])(context, builder, values).data
    start = builder.gep(data, [builder.mul(row, row.type(LANE_COUNT))])
    pointers = (builder.gep(start, [row.type(lane)]) for lane in range(0, LANE_COUNT, _WIDTH))
    return [builder.bitcast(pointer, _VECTOR.as_pointer()) for pointer in pointers]


def _lower_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointers = _list_pointers(context, builder, signature, arguments)
    return pack_array(builder, [builder.load(pointer, align=_ALIGNMENT) for pointer in pointers])


def _lower_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointers = _list_pointers(context, builder, signature, arguments)
    for vector, pointer in zip(_list_vectors(builder, arguments[2]), pointers, strict=True):
        builder.store(vector, pointer, align=_ALIGNMENT)
    return context.get_dummy_value()


def _lower_arithmetic(name: str, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    operands = (_list_vectors(builder, argument) for argument in arguments)
    return pack_array(builder, list(map(getattr(builder, name), *operands, strict=True)))


def _lower_fill(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = context.cast(builder, arguments[0], signature.args[0], types.float64)
    return pack_array(builder, _list_vectors(builder, value))


def _lower_roots(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    function_type = ir.FunctionType(_VECTOR, [_VECTOR])
    function = get_or_insert_function(builder.module, function_type, f"llvm.sqrt.v{_WIDTH}f64")
    vectors = _list_vectors(builder, arguments[0])
    return pack_array(builder, [builder.call(function, [vector]) for vector in vectors])


def _lower_maximum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def select_larger(left: Any, right: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", left, right), left, right)

    lowest = _VECTOR([-math.inf] * _WIDTH)
    vectors = [select_larger(vector, lowest) for vector in _list_vectors(builder, arguments[0])]
    maxima = reduce(select_larger, vectors)
    for distance in 2, 1:
        indices = _INDICES([lane ^ distance for lane in range(_WIDTH)])
        maxima = select_larger(maxima, builder.shuffle_vector(maxima, maxima, indices))
    # One bit for each lane that holds the maximum, so that no branch depends on the values.
    integer = ir.IntType(64)
    bits = integer(0)
    for index, vector in enumerate(vectors):
        flags = builder.bitcast(builder.fcmp_ordered("==", vector, maxima), ir.IntType(_WIDTH))
        bits = builder.or_(bits, builder.shl(builder.zext(flags, integer), integer(index * _WIDTH)))
    result = builder.cttz(bits, ir.IntType(1)(1)), builder.extract_element(maxima, integer(0))
    return context.make_tuple(builder, signature.return_type, result)


def _list_vectors(builder: Any, value: Any) -> list[Any]:
    """Return the vectors of lanes, or of a float that is repeated in every lane."""
    if isinstance(value.type, ir.ArrayType):
        return list(unpack_tuple(builder, value))
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return [builder.shuffle_vector(first, first, _INDICES(None))] * _VECTOR_COUNT


register_model(LanesType)(
    partial(models.PrimitiveModel, be_type=ir.ArrayType(_VECTOR, _VECTOR_COUNT))
)
type_callable(load_lanes)(lambda context: _type_load)
type_callable(store_lanes)(lambda context: _type_store)
type_callable(compute_lane_roots)(lambda context: lambda lanes: lanes)
type_callable(find_lane_maximum)(
    lambda context: lambda lanes: types.Tuple([types.int64, types.float64])
)
type_callable(fill_lanes)(lambda context: lambda value: _LANES)
lower_builtin(fill_lanes, types.Any)(_lower_fill)
lower_builtin(find_lane_maximum, LanesType)(_lower_maximum)
lower_builtin(compute_lane_roots, LanesType)(_lower_roots)
lower_builtin(load_lanes, types.Array, types.Integer)(_lower_load)
lower_builtin(store_lanes, types.Array, types.Integer, LanesType)(_lower_store)
for _operation, _name in (operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"):
    type_callable(_operation)(lambda context: _type_arithmetic)
    lower_builtin(_operation, LanesType, types.Any)(partial(_lower_arithmetic, _name))
