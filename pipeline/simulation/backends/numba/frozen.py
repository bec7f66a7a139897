"""Presents an ordinary object to Numba as a named tuple of its numbers and arrays, with methods."""

import hashlib
import inspect
import threading
from collections import namedtuple
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.extending import models, overload_method, register_model, typeof_impl

from pipeline.core.arrays import Array
from pipeline.core.components import is_plugin
from pipeline.core.decorators import is_compiled
from pipeline.core.errors import RunError
from pipeline.simulation.backends.numba.compiler import copy_function, create_helper_options
from pipeline.simulation.backends.numba.fingerprint import (
    Fingerprint,
    cache_builtins,
    compute_fingerprint,
)

_PADDING = 16  # words: two threads' arrays must not share a cache line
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
        sizes = [-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT // 8 for array in arrays.values()]
        words = np.zeros(sum(sizes) + 3 * _PADDING, np.int64)
        self.current = words[_PADDING + -words.ctypes.data % _ALIGNMENT // 8 :][: sum(sizes)]
        self._views: dict[int, Array] = {}
        for (key, array), end, size in zip(arrays.items(), np.cumsum(sizes), sizes, strict=True):
            view: Array = np.ndarray(array.shape, array.dtype, self.current[end - size : end])
            view[...] = array
            self._views[key] = view
        self.initial = self.current.copy()
        self.objects = [self.freeze_value(item) for item in objects]

    def freeze_value(self, value: Any) -> Any:
        """Return a compiled object as a named tuple, and one of its arrays as the buffer's view."""
        if not is_compiled(value):
            return self._views.get(id(value), value)
        fields = get_fields(value)
        self.is_cacheable &= fingerprint_class(type(value)).is_complete
        tuple_class = _create_tuple_class(type(value), list(fields), self._allocates)
        return tuple_class(*map(self.freeze_value, fields.values()))


def _get_members(cls: type) -> dict[str, Any]:
    return {name: value for base in cls.__mro__[-2::-1] for name, value in vars(base).items()}


def get_fields(instance: object) -> dict[str, Any]:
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


def _create_tuple_class(cls: type, fields: list[str], allocates: bool) -> Any:
    content = f"{fingerprint_class(cls).digest}{fields}{allocates}"
    name = f"{cls.__name__}_{hashlib.sha256(content.encode()).hexdigest()[:16]}"
    with _lock:
        # Both classes live in this module because Numba's cache index finds them by name.
        if name not in globals():
            frozen = globals()[name] = namedtuple(name, fields, module=__name__)
            frozen.method_names = set(_get_methods(cls))  # type: ignore[attr-defined]
            # Numba omits `self` from a call if its type is falsy, as that of an empty tuple is.
            members = {"__module__": __name__, "__bool__": lambda self: True}
            numba_type = type(f"{name}_type", (numba.types.NamedTuple,), members)
            globals()[numba_type.__name__] = numba_type
            register_model(numba_type)(models.TupleModel)
            typeof_impl.register(frozen)(lambda x, _: numba_type([*map(numba.typeof, x)], frozen))
            for method_name, method in _get_methods(cls).items():
                _attach_method(numba_type, method_name, method, name, allocates)
        return globals()[name]


def _attach_method(
    numba_type: type, name: str, method: FunctionType, tag: str, allocates: bool
) -> None:
    def resolve_method(*args: Any, **kwargs: Any) -> Any:
        return copy_function(method, tag, allocates)

    resolve_method.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
    options = create_helper_options(method, allocates)
    overload_method(numba_type, name, jit_options=options, strict=False)(resolve_method)
