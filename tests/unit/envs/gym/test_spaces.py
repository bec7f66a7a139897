import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from pipeline.envs.gym.flattening import create_flattener, get_vector_size
from pipeline.envs.gym.indexing import create_indexer

LEAF_SPACES = st.sampled_from(
    [
        spaces.Discrete(3),
        spaces.Discrete(2, start=-5),
        spaces.MultiDiscrete([2, 3], start=[1, -1]),
        spaces.MultiDiscrete([[2, 1], [1, 3]]),
        spaces.MultiBinary((2, 1)),
        spaces.Box(-1, 1, (2,), np.int8),
        spaces.Box(0, 255, (), np.uint8),
        spaces.Box(0, 1, (2,), np.bool_),
        spaces.Text(2, min_length=1, charset="ab"),
    ]
)


def combine_spaces(children):
    parts = st.lists(children, min_size=1, max_size=2)
    return (
        parts.map(spaces.Tuple)
        | parts.map(spaces.OneOf)
        | parts.map(lambda items: spaces.Dict(dict(zip("ab", items, strict=False))))
    )


FINITE_SPACES = st.recursive(LEAF_SPACES, combine_spaces, max_leaves=4)


@given(FINITE_SPACES, st.integers(0, 1000))
def test_indices_are_a_bijection(space, seed):
    indexer = create_indexer(space)
    space.seed(seed)
    sample = space.sample()
    decoded = indexer.decode(indexer.encode(sample))
    np.testing.assert_array_equal(spaces.flatten(space, decoded), spaces.flatten(space, sample))
    for index in np.random.default_rng(seed).integers(indexer.size, size=10).tolist():
        assert indexer.decode(index) in space
        assert indexer.encode(indexer.decode(index)) == index


@given(FINITE_SPACES, st.integers(0, 1000))
def test_vectors_match_gymnasium(finite_space, seed):
    space = spaces.Dict(finite=finite_space, real=spaces.Box(-1, 1, (2, 2)), seed=seed)
    sample = space.sample()
    vector = create_flattener(space)(sample)
    np.testing.assert_array_equal(vector, spaces.flatten(space, sample))
    assert len(vector) == get_vector_size(space)


def test_the_first_component_is_most_significant():
    pair = spaces.Tuple([spaces.Discrete(3, start=1), spaces.Discrete(4)])
    for space in pair, spaces.MultiDiscrete([3, 4], start=[1, 0]):
        indexer = create_indexer(space)
        assert (indexer.size, indexer.encode((3, 1)), indexer.encode([1.0, True])) == (12, 9, 1)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(0, 1, (2,)),
        spaces.Box(0, 255, (84, 84, 3), np.uint8),
        spaces.Box(-np.inf, np.inf, (1,), np.int64),
        spaces.Tuple([spaces.Discrete(2), spaces.Sequence(spaces.Discrete(2))]),
        spaces.Text(1000),
    ],
)
def test_infinite_and_huge_spaces_have_no_indices(space):
    assert create_indexer(space) is None


@pytest.mark.parametrize(
    ("space", "value"),
    [
        (spaces.Discrete(3), -1),
        (spaces.Discrete(3), 1.5),
        (spaces.Discrete(3), "1"),
        (spaces.MultiDiscrete([3, 3]), [3, 0]),
        (spaces.MultiDiscrete([3, 3]), [0]),
        (spaces.MultiBinary(2), [0, 2]),
        (spaces.Tuple([spaces.Discrete(3)] * 2), (0, 4)),
        (spaces.Dict(a=spaces.Discrete(2)), {"b": 0}),
        (spaces.Box(0, 1, (2,), int), [0, 0, 0]),
        (spaces.Box(0, 1, (2,), int), [0, np.nan]),
    ],
)
def test_values_outside_the_space_are_refused(space, value):
    for convert in create_indexer(space).encode, create_flattener(space):
        with pytest.raises((ValueError, TypeError, LookupError)):
            convert(value)
