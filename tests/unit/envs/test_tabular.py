from collections import Counter

import numpy as np
import pytest

from pipeline.core.capabilities import TransitionModel
from pipeline.core.errors import InputError
from pipeline.envs import ModelEnv, TabularEnv
from tests.fixtures import gym_cases
from tests.helpers import compose_config


@pytest.mark.parametrize(
    "line",
    [
        "env=frozenlake",
        "env=frozenlake env.map=random env.success_rate=0.8 env.hole_reward=-1 env.step_reward=2",
        "env=cliffwalking",
        "env=taxi +env.kwargs.is_rainy=true",
    ],
)
def test_dynamics_match_gymnasium(line):
    env, rng, draw_count = compose_config(line).make_env(), np.random.default_rng(0), 1000
    twin = env.make_gymnasium().unwrapped
    twin.reset(seed=0)
    for _ in range(15):
        state, action = int(rng.integers(env.states)), int(rng.integers(env.actions))
        actual = Counter(env.step(state, action, rng)[:3] for _ in range(draw_count))
        expected = Counter()
        for _ in range(draw_count):
            twin.s = state
            expected[twin.step(action)[:3]] += 1
        assert actual.keys() == expected.keys()
        assert all(abs(actual[key] - expected[key]) < 0.1 * draw_count for key in actual)
    assert {env.reset(rng) for _ in range(5000)} == {twin.reset()[0] for _ in range(5000)}


@pytest.mark.parametrize(
    ("env_id", "kwargs", "reason"),
    [
        ("Taxi-v4", {"fickle_passenger": True}, "fickle_passenger changes the destination"),
        ("DoubledLake-v0", {}, "the wrapper TransformReward"),
        ("PenalizedLake-v0", {}, "PenalizedLake overrides step"),
        ("MovedStartCliff-v0", {}, "MovedStartCliff overrides reset"),
        ("NestedLimitLake-v0", {}, "a time limit of 100 steps"),
        ("FrozenLake-v1", {"map_name": None}, "each instance has another table"),
        ("CartPole-v1", {}, "CartPoleEnv is not"),
    ],
)
def test_a_table_that_is_not_the_environment_is_refused(env_id, kwargs, reason):
    with pytest.raises(InputError, match=f"{reason}.* env=gym env.id={env_id} "):
        TabularEnv(env_id, 200, kwargs)


def test_the_suggested_command_builds_the_requested_environment():
    with pytest.raises(InputError) as refusal:
        compose_config("env=taxi +env.kwargs={fickle_passenger:true,fickle_probability:0.5}")
    command = str(refusal.value).partition("testbed run ")[2]
    with compose_config(command).make_env().make_gymnasium() as twin:
        assert (twin.unwrapped.fickle_passenger, twin.unwrapped.fickle_probability) == (True, 0.5)


@pytest.mark.parametrize(
    ("env_id", "kwargs", "message"),
    [
        ("CliffWalking-v1", {"is_slippery": "no"}, "is_slippery='no'.*true or false"),
        ("CliffWalking-v1", {"slippery": True}, "unexpected keyword argument 'slippery'"),
        ("CliffWalking-v1", {"max_episode_steps": 5}, "set env.max_episode_steps"),
        ("Taxi-v4", {"is_rainy": True, "rainy_probability": 80}, "rainy_probability=80.* 0 to 1"),
        ("Taxi-v4", {"fickle_probability": "0.5"}, "an unquoted number"),
        ("EditedLake-v0", {"is_slippery": "off"}, "true or false"),
        ("EditedLake-v0", {"probability": 1.5}, r"probabilities\[0, 0, 0\] is 1.5"),
        ("EditedLake-v0", {"probability": 0.5}, r"sum of probabilities\[0, 0\] is 0.5"),
        ("EditedLake-v0", {"next_state": 16}, "a state must be from 0 to 15"),
    ],
)
def test_invalid_kwargs_are_refused(env_id, kwargs, message):
    with pytest.raises(InputError, match=message):
        TabularEnv(env_id, 100, kwargs)


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("env=frozenlake env.size=12", "size"),
        ("env=frozenlake env.map=8x8 env.map_seed=3", "map_seed"),
        ("env=frozenlake env.frozen_probability=0.9", "frozen_probability"),
        ("env=frozenlake env.slippery=false env.success_rate=0.5", "success_rate"),
        ("env=taxi +env.kwargs.rainy_probability=0.5", "is_rainy"),
        ("env=cliffwalking +env.action_mask=true", "action_mask"),
    ],
)
def test_options_without_effect_are_refused(line, option):
    with pytest.raises(InputError, match=option):
        compose_config(line)


def test_a_subclass_that_only_edits_the_table_is_simulated():
    env = TabularEnv("EditedLake-v0", 100, {})
    assert env.step(0, 0, np.random.default_rng(0))[:3] == (15, 5.0, True)


def test_a_refused_environment_is_closed():
    open_instances = set(gym_cases.open_instances)
    with pytest.raises(InputError):
        TabularEnv("Corridor-v0", 100, {})
    assert gym_cases.open_instances <= open_instances


def test_taxi_masks_actions_only_on_request():
    env = TabularEnv("Taxi-v4", 200, {})
    assert not env.masks_actions
    assert env.get_transition_model().action_masks is None
    env = TabularEnv("Taxi-v4", 200, {}, action_mask=True)
    with env.make_gymnasium() as twin:
        for seed in range(20):
            state, info = twin.reset(seed=seed)
            assert env.get_action_mask(state).tolist() == info["action_mask"].tolist()


@pytest.mark.parametrize(
    ("source", "limit"), [("4x4", 100), ("8x8", 200), ("random env.size=16", 800), ("[S,G]", 100)]
)
def test_the_time_limit_scales_with_the_map(source, limit):
    assert compose_config(f"env=frozenlake env.map={source}").make_env().max_episode_steps == limit


def test_an_environment_is_built_from_any_model():
    terminal = np.array([[[False, True]], [[True, False]]])
    model = TransitionModel(
        probabilities=np.array([[[0.75, 0.25]], [[1.0, 0.0]]]),
        next_states=np.array([[[0, 1]], [[1, 0]]]),
        rewards=np.array([[[-1.0, 2.0]], [[0.0, 9.0]]]),
        terminal=terminal,
        goal=terminal,
        start_probabilities=np.array([1.0, 0.0]),
        horizon=7,
    )
    env, rng = ModelEnv(model), np.random.default_rng(0)
    assert (env.states, env.actions, env.max_episode_steps, env.reward_range) == (2, 1, 7, (-1, 2))
    counts = Counter(env.step(env.reset(rng), 0, rng)[:4] for _ in range(2000))
    assert counts.keys() == {(0, -1, False, False), (1, 2, True, True)}
    assert counts[1, 2, True, True] == pytest.approx(500, abs=80)
