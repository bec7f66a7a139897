"""Compiles read-only views, and arrays without reference counts.

This is the only module that uses Numba's private array structure. pyproject.toml bounds its
version.
"""

from llvmlite import ir
from numba import types
from numba.core.imputils import impl_ret_borrowed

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
