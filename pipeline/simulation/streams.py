"""Random streams. Each replicate has its own, so no result depends on how work is divided.

The memory layout of SFC64 is a private interface of NumPy; pyproject.toml bounds its version.
"""

import ctypes
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Random

States = NDArray[np.uint64]
_WORDS = 4  # the state of SFC64
_PAGE_SIZE = 4096  # replicates seeded together, as creating the generators costs more than drawing


class Stream(IntEnum):
    PROBLEM = 0
    ENVIRONMENT = 1
    AGENT = 2
    EVALUATION = 3


def generate_states(seed: int, replicates: range) -> States:
    """Return the initial words [replicate, stream, word], which depend on no other replicate."""
    offset = replicates.start % _PAGE_SIZE
    starts = range(replicates.start - offset, replicates.stop, _PAGE_SIZE)
    pages = [_generate_page(seed, start)[: replicates.stop - start] for start in starts]
    return np.concatenate([pages[0][offset:], *pages[1:]])


@lru_cache(maxsize=4)
def _generate_page(seed: int, start: int) -> States:
    states = np.empty((_PAGE_SIZE, len(Stream), _WORDS), np.uint64)
    for stream in Stream:
        words = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(stream,)))
        states[:, stream] = words.advance(start * _WORDS).random_raw((_PAGE_SIZE, _WORDS))
    return states


class Streams(NamedTuple):
    """A generator for each Stream, and its state as an array that compiled code can overwrite.

    New generators for each replicate would cost more than most replicates do.
    """

    rngs: tuple[Random, ...]
    states: tuple[States, ...]


def _create_reseedable_generator() -> tuple[Random, States]:
    bits = np.random.SFC64(0)
    # One more word holds the flag for a buffered 32-bit draw.
    words = (ctypes.c_uint64 * (_WORDS + 1)).from_address(bits.ctypes.state_address)
    return np.random.Generator(bits), np.ctypeslib.as_array(words)


def create_streams() -> Streams:
    return Streams(*zip(*(_create_reseedable_generator() for _ in Stream), strict=True))


def reseed_generator(state: States, words: States) -> None:
    for index in range(_WORDS):
        state[index] = words[index]
    state[_WORDS] = 0


def create_generator(words: States) -> Random:
    """Return a new generator at one stream's initial state."""
    rng, state = _create_reseedable_generator()
    reseed_generator(state, words)
    return rng


def get_generator(streams: Streams, index: int) -> Random:
    return streams.rngs[index]
