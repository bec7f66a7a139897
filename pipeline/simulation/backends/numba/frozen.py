"""Presents an ordinary object to Numba as a named tuple of its numbers and arrays, with methods."""

import hashlib
import inspect
import math
import threading
from collections import namedtuple
from collections.abc import Iterator
from itertools import accumulate
from types import FunctionType

import numba
import numpy as np
from numba.extending import models, overload_method, register_model, typeof_impl

from pipeline.core.arrays import Array, Integers
from pipeline.core.components import is_plugin
from pipeline.core.decorators import is_compiled
from pipeline.core.errors import RunError
from pipeline.simulation.backends.numba.compiler import copy_function, create_helper_options
from pipeline.simulation.backends.numba.fingerprint import (
    Fingerprint,
    cache_builtins,
    compute_fingerprint,
)

_PADDING = 128  # bytes: two threads' arrays must not share a cache line
_ALIGNMENT = 32  # bytes: a SIMD load that spans two cache lines costs as much as two
# Methods that only Python calls, whose code therefore needs no fingerprint.
_PYTHON_METHODS = {
    "close",
    "create_evaluation_copy",
    "create_spec",
    "export_arrays",
    "find_incompatibility",
    "get_dynamics",
    "get_grid_layout",
    "get_reference_curves",
    "get_transition_model",
    "make_gymnasium",
}
_lock = threading.Lock()


class Frozen:
    """Compiled objects whose writable arrays share one buffer, so that one copy resets them.

    Attributes:
        objects: The frozen form of each argument.
        current: The buffer, as int64 words.
        initial: Its contents before any step.
        is_cacheable: Whether all the objects' methods have a complete fingerprint.
    """

    def __init__(self, *objects: object, allocates: bool) -> None:
        self._allocates, self.is_cacheable = allocates, True
        arrays = {id(array): array for item in objects for array in _find_writable_arrays(item)}
        self.current, views = _pack_arrays(list(arrays.values()))
        self.initial = self.current.copy()
        self._views = dict(zip(arrays, views, strict=True))
        self.objects = [self._freeze_value(item) for item in objects]

    def get_view(self, array: Array) -> Array:
        """Return the part of the buffer that replaces `array`, or else `array` itself."""
        return self._views.get(id(array), array)

    def _freeze_value(self, value: object) -> object:
        if not is_compiled(value):
            return self._views.get(id(value), value)
        fields = get_fields(value)
        self.is_cacheable &= fingerprint_class(type(value)).is_complete
        tuple_class = _get_tuple_class(type(value), list(fields), self._allocates)
        return tuple_class(*map(self._freeze_value, fields.values()))


def _pack_arrays(arrays: list[Array]) -> tuple[Integers, list[Array]]:
    """Copy `arrays` into one buffer, each at an aligned address. Return it, and their views."""
    sizes = [math.ceil(array.nbytes / _ALIGNMENT) * _ALIGNMENT for array in arrays]
    memory = np.zeros(sum(sizes) + 2 * _PADDING + _ALIGNMENT, np.uint8)
    start = _PADDING + -memory.ctypes.data % _ALIGNMENT
    buffer = memory[start : start + sum(sizes)]
    views: list[Array] = []
    for array, offset in zip(arrays, accumulate(sizes, initial=0), strict=False):
        views.append(np.ndarray(array.shape, array.dtype, buffer, offset))
        views[-1][...] = array
    return buffer.view(np.int64), views


def _get_members(cls: type) -> dict[str, object]:
    """Return the attributes that `cls` defines or inherits, without those of `object`."""
    bases = reversed(cls.__mro__[:-1])
    return {name: value for base in bases for name, value in vars(base).items()}


def get_fields(instance: object) -> dict[str, object]:
    """Return the attributes that compiled code can use."""
    members = sorted((_get_members(type(instance)) | vars(instance)).items())
    return {
        name: value
        for name, value in members
        if not name.startswith("_") and (_is_data(value) or is_compiled(value))
    }


def contains_plugin(instance: object) -> bool:
    parts = filter(is_compiled, get_fields(instance).values())
    return is_plugin(instance) or any(map(contains_plugin, parts))


def _is_data(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    if isinstance(value, tuple):
        return all(isinstance(item, int | float) for item in value)
    return isinstance(value, int | float | np.number | np.bool_)


def _find_writable_arrays(instance: object) -> Iterator[Array]:
    fields = get_fields(instance)
    for name, value in fields.items():
        if is_compiled(value):
            yield from _find_writable_arrays(value)
        elif isinstance(value, np.ndarray) and value.flags.writeable:
            others = (x for x in fields.values() if isinstance(x, np.ndarray) and x is not value)
            if value.base is not None and any(np.shares_memory(value, x) for x in others):
                raise RunError(
                    f"{type(instance).__name__}.{name} is a view of another attribute. A compiled"
                    " class holds separate arrays: take the view inside the method."
                )
            yield value


def _get_methods(cls: type) -> dict[str, FunctionType]:
    return {
        name: value
        for name, value in sorted(_get_members(cls).items())
        if isinstance(value, FunctionType)
        and not name.startswith("__")
        and name not in _PYTHON_METHODS
    }


@cache_builtins
def fingerprint_class(cls: type) -> Fingerprint:
    return compute_fingerprint(*_get_methods(cls).items())


def _get_tuple_class(cls: type, fields: list[str], allocates: bool) -> type:
    """Return the named tuple that stands for `cls`. Its name changes with the methods' code."""
    content = f"{fingerprint_class(cls).digest}{fields}{allocates}"
    name = f"{cls.__name__}_{hashlib.sha256(content.encode()).hexdigest()[:16]}"
    with _lock:
        if name not in globals():
            tuple_class, methods = namedtuple(name, fields, module=__name__), _get_methods(cls)
            numba_type = _create_numba_type(tuple_class, set(methods))
            for method_name, method in methods.items():
                _attach_method(numba_type, method_name, method, name, allocates)
            # Numba's cache index is a pickle, which finds both classes by name in this module.
            globals().update({name: tuple_class, numba_type.__name__: numba_type})
        registered: type = globals()[name]
        return registered


def _create_numba_type(tuple_class: type, method_names: set[str]) -> type:
    """Give `tuple_class` a type of its own, so that its methods attach to no other tuple."""
    members = {
        "__module__": __name__,
        # Numba omits `self` from a call if its type is falsy, as that of an empty tuple is.
        "__bool__": lambda self: True,
        "method_names": method_names,
    }
    numba_type = type(f"{tuple_class.__name__}_type", (numba.types.NamedTuple,), members)
    register_model(numba_type)(models.TupleModel)
    typeof_impl.register(tuple_class)(
        lambda value, context: numba_type([numba.typeof(item) for item in value], tuple_class)
    )
    return numba_type


def _attach_method(
    numba_type: type, name: str, method: FunctionType, tag: str, allocates: bool
) -> None:
    def select_source(*args: object, **kwargs: object) -> FunctionType:
        return copy_function(method, tag, allocates)

    select_source.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
    options = create_helper_options(method, allocates)
    overload_method(numba_type, name, jit_options=options, strict=False)(select_source)
