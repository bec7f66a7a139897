import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.agents import (
    FourierBasis,
    LinearQLearning,
    PolynomialBasis,
    StateAggregation,
    TileCoding,
)
from pipeline.agents.linear.features.scaling import create_scaler
from pipeline.core.errors import InputError, RunError
from pipeline.core.task import Task
from tests.helpers import compose_config

CARTPOLE = "env=gym env.id=CartPole-v1 agent=linear_q"


def create_vector_task(low, high):
    bounds = {"observation_low": np.array(low, float), "observation_high": np.array(high, float)}
    return Task(0, 2, 10, 10, observation_size=len(low), **bounds)


def encode_state(features, state):
    indices, values = np.zeros(features.active_count, np.int64), np.zeros(features.active_count)
    features.encode_state(state, indices, values)
    return indices.tolist(), values.tolist()


def test_bases_have_the_books_features():
    task, state = create_vector_task([0, -2], [4, 2]), np.array([2.0, -1.0])
    indices, values = encode_state(PolynomialBasis(task, order=2), state)
    assert indices == list(range(9))
    assert values == [0.5**i * 0.25**j for j in range(3) for i in range(3)]
    cosines = [math.cos(math.pi * (0.5 * i + 0.25 * j)) for j in range(3) for i in range(3)]
    assert encode_state(FourierBasis(task, order=2), state)[1] == pytest.approx(cosines)


@given(st.integers(1, 300), st.integers(1, 300))
def test_aggregation_divides_numbered_states_evenly(state_count, groups):
    features = StateAggregation(Task(state_count, 1, 1, 1), groups)
    cells = [encode_state(features, state)[0][0] for state in range(state_count)]
    assert cells == [state * groups // state_count for state in range(state_count)]


def test_an_observation_is_clipped_to_the_stated_range():
    task = create_vector_task([0, -np.inf], [1, np.inf])
    features = StateAggregation(task, 4, low=[None, -2], high=[None, 2])
    states = [0.3, 0.5], [1.0, 2.0], [-5.0, 9.0], [7.0, -9.0]
    assert [encode_state(features, state)[0][0] for state in states] == [6, 15, 3, 12]


def test_shared_tiles_decrease_linearly_with_distance():
    features = TileCoding(Task(1000, 1, 1, 1), tilings=50, tiles=5, max_size=1000)
    tiles = [set(encode_state(features, state)[0]) for state in (400, 403, 404, 500, 599, 600)]
    assert [len(tiles[0] & other) for other in tiles] == [50, 50, 49, 25, 1, 0]


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=4), st.integers(1, 16), st.integers(1, 6))
def test_each_tiling_has_one_active_tile(state, tilings, tiles):
    task = create_vector_task([-2] * len(state), [2] * len(state))
    features = TileCoding(task, tilings, tiles, max_size=10**6)
    indices, values = encode_state(features, state)
    assert [index * tilings // features.size for index in indices] == list(range(tilings))
    assert values == [1] * tilings


def test_hashed_tiles_collide_no_more_than_random_indices():
    task = create_vector_task([0] * 6, [1] * 6)
    hashed, exact = (TileCoding(task, 8, 7, max_size) for max_size in (4096, 10**7))
    states = np.random.default_rng(0).random((250, 6))
    hashes, tiles = (
        {index for state in states for index in encode_state(features, state)[0]}
        for features in (hashed, exact)
    )
    assert max(hashes) < hashed.size == 4096
    assert len(hashes) == pytest.approx(4096 * (1 - math.exp(-len(tiles) / 4096)), rel=0.04)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("env=random_walk", 19),
        ("env=frozenlake agent=linear_sarsa", 16),
        ("env=mountain_car", 8 * 9 * 9),
    ],
)
def test_default_features(line, expected):
    assert compose_config(line).create_plan().agent.features.size == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (CARTPOLE, r"components \[1, 3\] are unbounded.*features.low=\[null,-1,null,-1\]"),
        (f"{CARTPOLE} features.low=-3", r"components \[1, 3\] are unbounded"),
        (f"{CARTPOLE} features.low=[0,1]", "an entry for each of 4 components"),
        ("env=mountain_car features.low=[0.7,null]", "component 0 has the range 0.7 to 0.6"),
        ("env=mountain_car features=tabular", "needs numbered states"),
        ("env=acrobot agent=linear_q features=fourier features.order=9", "1,000,000 features"),
        ("env=acrobot agent=linear_q features=aggregation features.groups=50", "fewer groups"),
        ("env=acrobot agent=linear_q features.tiles=1000", "fewer tiles"),
        ("env=acrobot agent=linear_q features=aggregation features.groups=15", "weights"),
        ("env=mountain_car agent=reinforce env.max_episode_steps=9000000", "max_episode_steps"),
        ("env=random_walk features=tiles features.low=0", "features.low=0 has no effect"),
        ("env=frozenlake agent=linear_q features.tilings=4", "features.tilings=4 has no effect"),
        ("env=short_corridor agent.baseline=false agent.value_step_size=0.5", "no effect"),
        ("env=short_corridor agent.initial_preferences=[1]", "each of 2 actions"),
    ],
)
def test_invalid_options_are_refused(line, message):
    with pytest.raises(InputError, match=message):
        compose_config(line)


class ConstantFeatures:
    size, active_count = 2, 1

    def __init__(self, index, value):
        self.index, self.value = index, value

    def encode_state(self, state, indices, values):
        indices[0], values[0] = self.index, self.value


@pytest.mark.parametrize(
    ("index", "value", "message"), [(2, 1, "index"), (-1, 1, "index"), (0, math.nan, "NaN|nan")]
)
def test_invalid_plugin_output_is_reported(index, value, message):
    features = ConstantFeatures(index, value)
    options = {"features": features, "step_size": 0.1, "discount": 1, "epsilon": 0}
    with pytest.raises(InputError, match=message):
        LinearQLearning(Task(3, 2, 1, 1), **options)
    agent = LinearQLearning(create_vector_task([0], [1]), **options)
    with pytest.raises(RunError, match=message):
        agent.act(np.zeros(1), 0, np.random.default_rng(0))


def test_scaling_a_second_state_leaves_the_first_point():
    scaler = create_scaler(create_vector_task([0], [4]))
    assert (scaler.scale_state([3.0]) - scaler.scale_state([1.0])).tolist() == [0.5]
