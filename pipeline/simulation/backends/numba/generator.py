"""NumPy's SFC64 generator as inline machine code, with the same output to the bit.

Numba's distributions call NumPy through a pointer for every draw, and its normal sampler branches
on the random sign. Replacing both needs Numba's private functions and ziggurat tables, and halves
the time of Thompson sampling. pyproject.toml bounds the version.
"""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, models, overload, overload_attribute, register_model
from numba.np.random._constants import ki_double, wi_double
from numba.np.random.distributions import random_standard_normal
from numba.np.random.generator_core import next_double, next_uint32, next_uint64

from pipeline.core.sampling import fill_normals
from pipeline.core.unrolling import allocate_registers
from pipeline.simulation.backends.numba.private import InlineOnlyCompiler

_OPTIONS: dict[str, Any] = {
    "jit_options": {"forceinline": True, "pipeline_class": InlineOnlyCompiler}
}
# Indexed by a draw's low 9 bits: the ziggurat's layer, and the sign.
_SIGNED_WIDTHS = np.concatenate([wi_double, -wi_double])
_THRESHOLDS = ki_double.astype(np.int64)


class _BitGeneratorType(types.Type):  # type: ignore[misc]
    """A pointer to the state: three words, the counter, and the buffered 32-bit draw."""

    def __init__(self) -> None:
        super().__init__("InlineSFC64")


class _GeneratorType(types.NumPyRandomGeneratorType):  # type: ignore[misc]
    """The same pointer, with all the methods of a Generator."""

    def __init__(self) -> None:
        super().__init__("")
        self.name = "InlineGenerator"


def _create_pointer_cast(result_type: Any) -> Any:
    def type_cast(typing_context: Any, source: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = arguments[0]
            if isinstance(source, types.Array):
                pointer = context.make_array(source)(context, builder, pointer).data
            return builder.bitcast(pointer, context.get_value_type(result_type))

        return result_type(source), generate_code

    return intrinsic(type_cast)


register_model(_BitGeneratorType)(models.OpaqueModel)
register_model(_GeneratorType)(models.OpaqueModel)
cast_to_generator = _create_pointer_cast(_GeneratorType())
_cast_to_bit_generator = _create_pointer_cast(_BitGeneratorType())
_cast_to_words = _create_pointer_cast(types.CPointer(types.uint64))
_draw_any_normal = numba.njit(
    random_standard_normal, no_cpython_wrapper=True, no_cfunc_wrapper=True
)


def _draw_uint64(bits: Any) -> Any:
    state = _cast_to_words(bits)
    a, b, c, counter = state[0], state[1], state[2], state[3]
    result = a + b + counter
    state[0] = b ^ (b >> np.uint64(11))
    state[1] = c + (c << np.uint64(3))
    state[2] = ((c << np.uint64(24)) | (c >> np.uint64(40))) + result
    state[3] = counter + np.uint64(1)
    return result


def _draw_double(bits: Any) -> Any:
    return np.int64(next_uint64(bits) >> np.uint64(11)) * 2.0**-53


def _draw_uint32(bits: Any) -> Any:
    state, shift = _cast_to_words(bits), np.uint64(32)
    if np.uint32(state[4]):
        high = state[4] >> shift
        state[4] = high << shift
        return np.uint32(high)
    result = next_uint64(bits)
    state[4] = (result >> shift << shift) | np.uint64(1)
    return np.uint32(result)


def _draw_normal(bits: Any) -> Any:
    """Look at the next draw; 99% of them are accepted without leaving their layer's rectangle."""
    state = _cast_to_words(bits)
    draw = np.int64(state[0] + state[1] + state[3])
    magnitude = (draw >> 9) & 0xFFFFFFFFFFFFF
    if magnitude >= _THRESHOLDS[draw & 0xFF]:
        return _draw_any_normal(bits)
    next_uint64(bits)
    return magnitude * _SIGNED_WIDTHS[draw & 0x1FF]


def _fill_normals(values: Any, rng: Any) -> None:
    """Draw from a copy of the state, which LLVM need not reload after each store to `values`."""
    state, copy = _cast_to_words(rng), _cast_to_words(allocate_registers())
    for word in range(4):
        copy[word] = state[word]
    for index in range(len(values)):
        values[index] = random_standard_normal(_cast_to_bit_generator(copy))
    for word in range(4):
        state[word] = copy[word]


def _register_override(function: Any, implementation: Any) -> None:
    def select_implementation(bits: Any) -> Any:
        return implementation if isinstance(bits, _BitGeneratorType) else None

    # The target "cpu" takes precedence over Numba's own generic overload.
    overload(function, target="cpu", strict=False, **_OPTIONS)(select_implementation)


_register_override(next_uint64, _draw_uint64)
_register_override(next_uint32, _draw_uint32)
_register_override(next_double, _draw_double)
_register_override(random_standard_normal, _draw_normal)
overload(fill_normals, strict=False, **_OPTIONS)(lambda values, rng: _fill_normals)
overload_attribute(_GeneratorType, "bit_generator", **_OPTIONS)(
    lambda rng: lambda rng: _cast_to_bit_generator(rng)
)
