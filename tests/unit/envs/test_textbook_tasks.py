from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.envs import RandomWalk, ShortCorridor
from tests.helpers import compose_config


def test_true_values_of_example_6_2():
    assert RandomWalk(5, 0, 1, 1).true_values == pytest.approx(np.arange(1, 6) / 6)


@given(st.integers(1, 12), st.integers(1, 15), st.sampled_from([0, 0.9, 1]))
def test_true_values_satisfy_the_bellman_equations_of_step(state_count, max_jump, discount):
    env = RandomWalk(state_count, -2, 3, max_jump, discount)
    uniforms = (np.arange(2 * max_jump) + 0.5) / (2 * max_jump)
    for state in range(state_count):
        outcomes = [env.step(state, 0, SimpleNamespace(random=u.item)) for u in uniforms]
        targets = [
            o.reward + (0 if o.terminated else discount * env.true_values[o.next_state])
            for o in outcomes
        ]
        assert np.mean(targets) == pytest.approx(env.true_values[state], abs=1e-12)


def test_true_values_use_the_agents_discount():
    env = compose_config("env=random_walk env.states=2 agent.discount=0.5").make_env()
    assert env.true_values == pytest.approx([-0.4, 0.4])
    assert compose_config("env=random_walk agent=random").env.options["discount"] == 1


@pytest.mark.parametrize(("weighting", "expected"), [("uniform", 1 / 6), ("on_policy", 1 / 8)])
def test_value_error_weights_the_states(weighting, expected):
    env = RandomWalk(3, -1, 1, 1, error_weighting=weighting)
    env.measure_agent(SimpleNamespace(values=np.zeros((3, 1))))
    assert env.value_error.accumulators[0, 0] ** 2 == pytest.approx(expected)


def test_short_corridor_switches_the_actions_of_its_second_position():
    env = ShortCorridor(1000)
    assert env.reset(None) == 0
    outcomes = [env.step(0, action, None) for action in (0, 1, 1, 1, 0, 0, 0, 1)]
    assert [o.terminated for o in outcomes] == [False] * 7 + [True]
    assert {(o.next_state, o.reward) for o in outcomes} == {(0, -1)}


def test_short_corridor_has_the_books_returns():
    env = ShortCorridor(10_000)
    assert env.optimal_value == pytest.approx(-6 - 4 * 2**0.5, abs=1e-5)
    assert env.random_value == pytest.approx(-12)
    assert env.compute_policy_returns(np.array([0.05, 0.95])) == pytest.approx([-82.1, -44.2], 1e-3)
    assert ShortCorridor(2).optimal_value == pytest.approx(-2)
