"""Compiles arrays that cost no instruction: unchecked, uncounted, or on the stack.

Numba's array structure is a private interface. pyproject.toml bounds its version.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once, pack_array
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing import signature as create_signature
from numba.extending import lower_builtin, type_callable

from pipeline.core.lanes import get_tail
from pipeline.core.unrolling import UNROLLED_COUNT, allocate_registers


def borrow_arrays[T](value: T) -> T:
    """Return `value`, whose arrays the caller keeps alive. Compiled, they lose their counters.

    In code that allocates, counting the references to them would be most of a step's time.
    """
    return value


ARRAY_FUNCTIONS = allocate_registers, borrow_arrays, get_tail


def _type_tail(values: Any, start: Any) -> Any:
    is_contiguous = values.ndim == 1 and values.layout == "C"
    return create_signature(values, values, types.intp) if is_contiguous else None


def _lower_tail(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    values, start = arguments
    tail = context.make_array(signature.return_type)(context, builder, values)
    tail.data = builder.gep(tail.data, [start], inbounds=True)
    tail.nitems = builder.sub(tail.nitems, start)
    tail.shape = pack_array(builder, [tail.nitems])
    return impl_ret_borrowed(context, builder, signature.return_type, tail._getvalue())


def _lower_registers(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.return_type)(context, builder)
    data = alloca_once(builder, ir.DoubleType(), UNROLLED_COUNT)
    count, size = (context.get_constant(types.intp, value) for value in (UNROLLED_COUNT, 8))
    layout = {"shape": [count], "strides": [size], "itemsize": size}
    return context.populate_array(array, data=data, meminfo=None, **layout)._getvalue()


def _remove_counters(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
    if isinstance(value_type, types.Array):
        array = context.make_array(value_type)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    item_types = value_type if isinstance(value_type, types.BaseTuple) else ()
    for index, item_type in enumerate(item_types):
        item = _remove_counters(context, builder, item_type, builder.extract_value(value, index))
        value = builder.insert_value(value, item, index)
    return value


def _lower_borrow(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = _remove_counters(context, builder, signature.return_type, arguments[0])
    return impl_ret_borrowed(context, builder, signature.return_type, value)


type_callable(borrow_arrays)(lambda context: lambda value: value)
lower_builtin(borrow_arrays, types.Any)(_lower_borrow)
type_callable(get_tail)(lambda context: _type_tail)
type_callable(allocate_registers)(lambda context: lambda: types.float64[::1])
lower_builtin(get_tail, types.Array, types.intp)(_lower_tail)
lower_builtin(allocate_registers)(_lower_registers)
