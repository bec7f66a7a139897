"""Numbers the elements of a finite Gymnasium space, however it is nested."""

import bisect
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from pipeline.core.arrays import Array

# An element of a space, whose type Gymnasium determines only at run time.
type Element = Any

_MAX_BITS = 62  # an index must fit an int64


class Indexer(NamedTuple):
    """A bijection between a space and range(size). A product's first part is most significant.

    `encode` raises ValueError, TypeError or LookupError for a value outside the space.
    """

    size: int
    encode: Callable[[Element], int]
    decode: Callable[[int], Element]


def create_indexer(space: spaces.Space[object]) -> Indexer | None:
    """Return None if `space` is infinite, or has more than 2**62 elements."""
    indexer = None
    match space:
        case spaces.Discrete():
            indexer = _index_range(int(space.start), int(space.n))
        case spaces.MultiDiscrete():
            indexer = _index_array(space, space.start, space.start + (space.nvec - 1))
        case spaces.MultiBinary():
            indexer = _index_array(space, np.zeros(space.shape, int), np.ones(space.shape, int))
        case spaces.Box() if space.low.dtype.kind in "biu":
            indexer = _index_array(space, space.low, space.high)
        case spaces.Tuple():
            indexer = _index_product([create_indexer(part) for part in space.spaces])
        case spaces.Dict():
            indexer = _index_mapping(space)
        case spaces.OneOf():
            indexer = _index_union([create_indexer(part) for part in space.spaces])
        case spaces.Text() if space.max_length <= _MAX_BITS:
            indexer = _index_text(space)
    return indexer if indexer and indexer.size <= 2**_MAX_BITS else None


def _index_range(start: int, size: int) -> Indexer:
    def encode_value(value: Element) -> int:
        if type(value) is not int:
            number = value.item() if hasattr(value, "item") else np.asarray(value).item()
            if (value := int(number)) != number:
                raise ValueError(f"{number!r} is not an integer")
        if not 0 <= value - start < size:
            raise ValueError(f"{value} is not in the range {start} to {start + size - 1}")
        return int(value) - start

    return Indexer(size, encode_value, lambda index: index + start)


def _index_product(parts: Sequence[Indexer | None]) -> Indexer | None:
    factors = [part for part in parts if part]
    if len(factors) < len(parts):
        return None

    def encode_value(values: Element) -> int:
        if len(values) != len(factors):
            raise ValueError(f"it has {len(values)} components instead of {len(factors)}")
        index = 0
        for (size, encode_part, _), value in zip(factors, values, strict=False):
            index = index * size + encode_part(value)
        return index

    def decode_index(index: int) -> tuple[Element, ...]:
        values = []
        for factor in reversed(factors):
            index, remainder = divmod(index, factor.size)
            values.append(factor.decode(remainder))
        return tuple(reversed(values))

    return Indexer(math.prod(factor.size for factor in factors), encode_value, decode_index)


def _index_array(space: spaces.Space[object], low: Array, high: Array) -> Indexer | None:
    if np.count_nonzero(high > low) > _MAX_BITS:  # an image has too many components to list
        return None
    bounds = zip(low.ravel().tolist(), high.ravel().tolist(), strict=True)
    return _convert_values(
        _index_product([_index_range(int(first), last - first + 1) for first, last in bounds]),
        lambda array: np.asarray(array).ravel().tolist(),
        lambda values: np.array(values, space.dtype).reshape(low.shape),
    )


def _index_mapping(space: spaces.Dict) -> Indexer | None:
    keys = list(space.spaces)

    def list_values(mapping: Element) -> list[Element]:
        if len(mapping) != len(keys):
            raise ValueError(f"it must have the keys {keys}")
        return [mapping[key] for key in keys]

    return _convert_values(
        _index_product([create_indexer(space[key]) for key in keys]),
        list_values,
        lambda values: dict(zip(keys, values, strict=True)),
    )


def _index_union(parts: Sequence[Indexer | None], first_tag: int = 0) -> Indexer | None:
    """Index pairs (tag, value), in which the tag selects one of `parts`."""
    options = [part for part in parts if part]
    if len(options) < len(parts):
        return None
    offsets = [0, *itertools.accumulate(option.size for option in options)]
    tags = _index_range(first_tag, len(options))

    def encode_value(pair: Element) -> int:
        tag, value = pair
        selected = tags.encode(tag)
        return offsets[selected] + options[selected].encode(value)

    def decode_index(index: int) -> tuple[int, Element]:
        selected = bisect.bisect_right(offsets, index) - 1
        return tags.decode(selected), options[selected].decode(index - offsets[selected])

    return Indexer(offsets[-1], encode_value, decode_index)


def _index_text(space: spaces.Text) -> Indexer | None:
    alphabet = sorted(space.character_set)
    character = Indexer(len(alphabet), alphabet.index, alphabet.__getitem__)
    lengths = range(space.min_length, space.max_length + 1)
    return _convert_values(
        _index_union([_index_product([character] * length) for length in lengths], lengths.start),
        lambda text: (len(text), text),
        lambda pair: "".join(pair[1]),
    )


def _convert_values(
    indexer: Indexer | None,
    unpack: Callable[[Element], Element],
    pack: Callable[[Element], Element],
) -> Indexer | None:
    """Index the values that `unpack` converts to those of `indexer`. `pack` is its inverse."""
    if indexer is None:
        return None
    size, encode, decode = indexer
    return Indexer(size, lambda value: encode(unpack(value)), lambda index: pack(decode(index)))
