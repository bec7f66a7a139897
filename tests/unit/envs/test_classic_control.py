import gymnasium
import numpy as np
import pytest
from scipy import stats

from pipeline.envs import Acrobot, CartPole, MountainCar
from tests.helpers import compose_config

TASKS = {"cartpole": CartPole, "mountain_car": MountainCar, "acrobot": Acrobot}
# Policies that reach the goal, the walls and the position limits, which random actions rarely do.
POLICIES = {
    CartPole: lambda state, bias: int(state[2] + 0.3 * state[3] > 0.1 * bias),
    MountainCar: lambda state, bias: 2 * int(state[1] > 0),
    Acrobot: lambda state, bias: 2 * int(state[5] > 0),
}


@pytest.fixture(params=TASKS.values())
def env(request):
    return request.param(request.param.gymnasium_time_limit, 100)


def test_every_step_matches_gymnasium(env):
    rng, twin = np.random.default_rng(0), gymnasium.make(env.gymnasium_id).unwrapped
    terminations = 0
    for episode in range(12):
        state, bias = env.reset(rng), rng.uniform(-1, 1)
        twin.reset()
        for _ in range(env.max_episode_steps):
            # The acrobot is chaotic, so rounding errors must not accumulate.
            twin.state = env.physical_state.copy()
            action = POLICIES[type(env)](state, bias) if episode % 4 else rng.integers(env.actions)
            observation, reward, terminated, _, _ = twin.step(int(action))
            result = env.step(state, action, rng)
            state = result.next_state
            assert np.abs(env.physical_state - twin.state).max() < 1e-12
            assert np.abs(state - observation).max() < 2e-6
            assert result[1:4] == (reward, terminated, terminated and env.has_goal)
            assert np.all((env.observation_low <= state) & (state <= env.observation_high))
            if terminated:
                terminations += 1
                break
    assert terminations >= 6


def test_array_dynamics_match_gymnasium_over_the_state_space(env):
    rng, twin = np.random.default_rng(1), gymnasium.make(env.gymnasium_id).unwrapped
    low, high = env.observation_low, env.observation_high
    if isinstance(env, Acrobot):
        low, high = np.r_[-np.pi, -np.pi, low[4:]], np.r_[np.pi, np.pi, high[4:]]
    states, actions = rng.uniform(low, high, (500, len(low))), rng.integers(env.actions, size=500)
    next_states, rewards, terminated = env.get_dynamics().advance_state(
        tuple(states.T), actions.astype(float), np
    )
    expected_states, expected_results = [], []
    for state, action in zip(states, actions, strict=True):
        twin.reset()
        twin.state = state
        expected_results.append(twin.step(action)[1:3])
        expected_states.append(twin.state)
    np.testing.assert_allclose(np.transpose(next_states), expected_states, atol=1e-8)
    assert list(np.broadcast(rewards, terminated)) == expected_results
    assert 0 < terminated.sum() < 500


def test_initial_distribution_matches_gymnasium(env):
    rng, twin = np.random.default_rng(2), gymnasium.make(env.gymnasium_id)
    twin.reset(seed=3)
    actual = np.array([env.reset(rng) for _ in range(2000)], np.float32)
    expected = np.array([twin.reset()[0] for _ in range(2000)])
    assert stats.ks_2samp(actual, expected).pvalue.min() > 1e-4
    # Gymnasium's generator, given the same uniform draws, gives the same state.
    np.testing.assert_allclose(env.reset(np.random.default_rng(7)), twin.reset(seed=7)[0], 1e-6)


@pytest.mark.parametrize("name", TASKS)
def test_defaults_match_the_registration(name):
    env = compose_config(f"env={name}").make_env()
    spec = gymnasium.spec(env.gymnasium_id)
    assert env.max_episode_steps == spec.max_episode_steps
    assert env.reference_value == spec.reward_threshold
    with env.make_gymnasium() as twin:
        assert twin.reset(seed=0)[0].shape == (env.observation_size,)
        assert twin.action_space.n == env.actions


def test_reference_value_requires_a_matching_time_limit():
    assert CartPole(200, 1).reference_value is None
    assert MountainCar(1000, 1).reference_value == -110
