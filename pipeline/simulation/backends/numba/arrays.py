"""Compiles arrays that cost no instruction: unchecked, uncounted, or on the stack.

This is the only module that uses Numba's private array structure. pyproject.toml bounds its
version.
"""

from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once, pack_array
from numba.core.imputils import impl_ret_borrowed

from pipeline.simd.lanes import get_tail
from pipeline.simd.unrolling import UNROLLED_COUNT, allocate_registers
from pipeline.simulation.backends.numba.overloads import Call, substitute_ir
from pipeline.simulation.contract import make_read_only


def borrow_arrays[T](value: T) -> T:
    """Return `value`, whose arrays the caller keeps alive. Compiled, they lose their counters.

    In code that allocates, counting the references to them would be most of a step's time.
    """
    return value


def get_data_pointer(call: Call) -> ir.Value:
    """Return the address of the first item of the first argument, which is an array."""
    array_type, array = call.signature.args[0], call.arguments[0]
    return call.context.make_array(array_type)(call.context, call.builder, array).data


def _return_view(call: Call, view: ir.Value) -> ir.Value:
    return impl_ret_borrowed(call.context, call.builder, call.signature.return_type, view)


@substitute_ir(make_read_only, lambda array: array.copy(readonly=True), types.Array)
def _lower_read_only(call: Call) -> ir.Value:
    return _return_view(call, call.arguments[0])


def _infer_tail(values: types.Array, start: types.Integer) -> types.Array | None:
    return values if values.ndim == 1 and values.layout == "C" else None


@substitute_ir(get_tail, _infer_tail, types.Array, types.Integer)
def _lower_tail(call: Call) -> ir.Value:
    context, builder, signature, (values, start) = call
    start = context.cast(builder, start, signature.args[1], types.intp)
    tail = context.make_array(signature.return_type)(context, builder, values)
    tail.data = builder.gep(tail.data, [start], inbounds=True)
    tail.nitems = builder.sub(tail.nitems, start)
    tail.shape = pack_array(builder, [tail.nitems])
    return _return_view(call, tail._getvalue())


@substitute_ir(allocate_registers, lambda: types.float64[::1])
def _lower_registers(call: Call) -> ir.Value:
    context, builder, signature, _ = call
    array = context.make_array(signature.return_type)(context, builder)
    data = alloca_once(builder, ir.DoubleType(), UNROLLED_COUNT)
    count, size = (context.get_constant(types.intp, value) for value in (UNROLLED_COUNT, 8))
    layout = {"shape": [count], "strides": [size], "itemsize": size}
    return context.populate_array(array, data=data, meminfo=None, **layout)._getvalue()


@substitute_ir(borrow_arrays, lambda value: value, types.Any)
def _lower_borrow(call: Call) -> ir.Value:
    return _return_view(call, _remove_counters(call, call.signature.args[0], call.arguments[0]))


def _remove_counters(call: Call, value_type: types.Type, value: ir.Value) -> ir.Value:
    if isinstance(value_type, types.Array):
        array = call.context.make_array(value_type)(call.context, call.builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    item_types = value_type if isinstance(value_type, types.BaseTuple) else ()
    for index, item_type in enumerate(item_types):
        item = _remove_counters(call, item_type, call.builder.extract_value(value, index))
        value = call.builder.insert_value(value, item, index)
    return value
