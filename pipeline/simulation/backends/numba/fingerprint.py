"""Hashes everything that Numba embeds in a function's machine code.

Numba's own cache misses an edit to a callee or a constant in another file. Cache entries are
therefore named after this hash, and code with a value that cannot be hashed is not cached.
"""

import dis
import enum
import hashlib
import pickle
from collections.abc import Callable, Hashable
from functools import cache, lru_cache
from types import CodeType, EllipsisType, FunctionType, ModuleType, NoneType
from typing import Any, NamedTuple

import numpy as np
from numba.extending import is_jitted

from pipeline.core.package import is_builtin_definition
from pipeline.simulation.backends.numba.private import list_declared_signatures

_LIBRARIES = "numpy", "numba", "math", "cmath", "random", "operator", "_operator", "builtins"
_CONSTANT_TYPES = (
    int,
    float,
    complex,
    str,
    bytes,
    slice,
    NoneType,
    EllipsisType,
    np.ndarray,
    np.generic,
    np.dtype,
)
_UNHASHED_VALUES: dict[int, object] = {}  # referenced, so that no other object reuses an id


class Fingerprint(NamedTuple):
    """If `is_complete` is false, `digest` is valid within this process only."""

    digest: str
    is_complete: bool


def is_library(value: object) -> bool:
    """Return whether Numba has its own implementation, so that the source does not matter."""
    owner = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(owner).partition(".")[0] in _LIBRARIES


@cache
def list_names(code: CodeType, operations: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names that `code` and its nested functions use in these bytecode operations."""
    nested = (list_names(c, operations) for c in code.co_consts if isinstance(c, CodeType))
    own = {step.argval for step in dis.get_instructions(code) if step.opname in operations}
    return tuple(sorted(own.union(*nested)))


class _Hasher:
    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.is_complete = True
        self._visited: set[object] = set()

    def _add_text(self, value: object) -> None:
        self.digest.update(f"{value!r}\0".encode())

    def add_value(self, value: Any, attributes: tuple[str, ...] = ()) -> None:
        """Hash `value`. Of a module or class, only `attributes` can reach the compiled code."""
        if isinstance(value, enum.Enum):
            self.add_value((value.name, value.value, type(value)), attributes)
        elif isinstance(value, _CONSTANT_TYPES):
            self.digest.update(pickle.dumps(value))
        elif isinstance(value, tuple | frozenset):
            self._add_text((len(value), getattr(value, "_fields", None)))
            for item in value if isinstance(value, tuple) else sorted(value, key=repr):
                self.add_value(item, attributes)
        elif isinstance(value, CodeType):
            self._add_text((value.co_code, value.co_names, value.co_varnames))
            self.add_value(value.co_consts)
        elif is_jitted(value):
            self._add_text((value.targetoptions, value.locals, list_declared_signatures(value)))
            self.add_value(value.py_func)
        elif is_library(type(value)) and hasattr(value, "ufunc") and hasattr(value, "__wrapped__"):
            self._add_text(value.types)  # from numba.vectorize
            self.add_value(value.__wrapped__)
        elif is_library(value) and hasattr(value, "__name__") and not hasattr(value, "__wrapped__"):
            self._add_text(value.__name__)
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif isinstance(value, ModuleType) or _is_data_class(value):
            self._add_namespace(value, attributes)
        else:
            _UNHASHED_VALUES[id(value)] = value
            self._add_text(id(value))
            self.is_complete = False

    def _add_function(self, function: FunctionType) -> None:
        self._add_text(function.__qualname__)
        if function in self._visited:
            return
        self._visited.add(function)
        code, scope = function.__code__, function.__globals__
        referenced = [scope[name] for name in list_names(code, ("LOAD_GLOBAL",)) if name in scope]
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
        self.add_value((code, *referenced, *captured, defaults), list_names(code, ("LOAD_ATTR",)))

    def _add_namespace(self, owner: Any, attributes: tuple[str, ...]) -> None:
        self._add_text([getattr(owner, name, None) for name in ("_fields", "_field_defaults")])
        if isinstance(owner, enum.EnumType):
            members: Any = owner.__members__
            self.add_value(tuple((name, member.value) for name, member in members.items()))
        elif isinstance(owner, ModuleType):
            for name in attributes:
                if name in vars(owner) and (owner, name, attributes) not in self._visited:
                    self._visited.add((owner, name, attributes))
                    self.add_value(vars(owner)[name], attributes)


def _is_data_class(value: object) -> bool:
    """Return whether `value` is a class of which Numba compiles no method."""
    return isinstance(value, type) and issubclass(value, tuple | enum.Enum | BaseException)


def compute_fingerprint(*values: object) -> Fingerprint:
    hasher = _Hasher()
    hasher.add_value(values)
    return Fingerprint(hasher.digest.hexdigest()[:20], hasher.is_complete)


def cache_builtins[T: Hashable](compute: Callable[[T], Fingerprint]) -> Callable[[T], Fingerprint]:
    """Hash a built-in class or function once. A notebook can change a plug-in at any time."""
    cached = lru_cache(maxsize=256)(compute)
    return lambda definition: (cached if is_builtin_definition(definition) else compute)(definition)


fingerprint_function = cache_builtins(compute_fingerprint)
