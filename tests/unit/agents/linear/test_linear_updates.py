import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.agents import (
    ActorCritic,
    LinearQLearning,
    LinearSarsa,
    NStepTD,
    PolynomialBasis,
    Reinforce,
    TabularFeatures,
    TDLambda,
    TileCoding,
)
from pipeline.core.agent import Transition
from pipeline.core.task import Task

RNG = np.random.default_rng(0)


def create_agent(agent_class, actions=1, make_features=TabularFeatures, **options):
    task = Task(4, actions, episodes=10, max_episode_steps=20)
    options = {"step_size": 0.5, "discount": 0.5, **options}
    return agent_class(task, features=make_features(task), **options)


def train_episode(agent, states, rewards, actions=None, terminated=True, episode=0):
    """`states` has one more entry than `rewards`. Returns `agent.values`."""
    for index, reward in enumerate(rewards):
        is_last = index == len(rewards) - 1
        flags = is_last and terminated, is_last and not terminated
        action = actions[index] if actions else 0
        agent.act(states[index], episode, RNG)
        step = Transition(states[index], action, reward, states[index + 1], *flags, episode)
        agent.learn(step, RNG)
    agent.update_values()
    return agent.values


@pytest.mark.parametrize(
    ("n", "terminated", "expected"),
    [
        (1, True, [6.5, 7, 6, 8]),
        (1, False, [6.5, 7, 8, 8]),
        (2, True, [6, 6, 6, 8]),
        (2, False, [6, 7, 8, 8]),
        (None, True, [5.5, 6, 6, 8]),
        (None, False, [6, 7, 8, 8]),
    ],
)
def test_n_step_td_bootstraps_except_at_termination(n, terminated, expected):
    agent = create_agent(NStepTD, n=n, initial_value=8)
    values = train_episode(agent, [0, 1, 2, 3], [1, 2, 4], terminated=terminated)
    assert values[:, 0].tolist() == expected


def test_monte_carlo_updates_every_visit_with_the_scheduled_step_size():
    schedule = {"decay": "linear", "start": 1, "end": 0, "over": 2}
    agent = create_agent(NStepTD, n=None, step_size=schedule)
    assert train_episode(agent, [0, 0, 0], [0, 8], episode=1)[0, 0] == 5


def test_tiles_divide_the_step_size():
    agent = create_agent(NStepTD, n=1, make_features=lambda task: TileCoding(task, 4, 1, 100))
    assert train_episode(agent, [0, 0], [8])[:, 0].tolist() == [4, 3, 2, 1]


@pytest.mark.parametrize("terminated", [True, False])
def test_traces_accumulate_and_end_with_the_episode(terminated):
    agent = create_agent(TDLambda, trace_decay=0.5, discount=1)
    values = train_episode(agent, [0, 1, 0, 3], [0, 0, 8], terminated=terminated)
    assert values[:, 0].tolist() == [5, 2, 0, 0]
    assert train_episode(agent, [2, 3], [4], episode=1)[:, 0].tolist() == [5, 2, 2, 0]


def run_online_lambda_return(weights, vectors, rewards, step_size, discount, trace_decay):
    """The forward view of section 12.4, for one terminating episode."""
    history = [weights]
    for horizon in range(1, len(rewards) + 1):
        weights = history[0]
        for time in range(horizon):
            target = 0.0
            for end in range(horizon, time, -1):
                value = history[end - 1] @ vectors[end] if end < len(rewards) else 0.0
                decay = trace_decay if end < horizon else 0.0
                target = rewards[end - 1] + discount * ((1 - decay) * value + decay * target)
            weights = weights + step_size * (target - weights @ vectors[time]) * vectors[time]
        history.append(weights)
    return weights


@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 3), st.integers(-3, 3)), min_size=1, max_size=7),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from([0, 0.6, 1]),
)
def test_true_online_td_equals_the_online_lambda_return(episodes, trace_decay):
    options = {"step_size": 0.3, "discount": 0.9, "trace_decay": trace_decay}
    agent = create_agent(
        TDLambda, make_features=lambda task: PolynomialBasis(task, 2), true_online=True, **options
    )
    expected = np.zeros(3)
    for steps in episodes:
        states, rewards = zip(*steps, strict=True)
        train_episode(agent, [*states, 0], rewards)
        vectors = [(state / 4) ** np.arange(3) for state in states]
        expected = run_online_lambda_return(expected, vectors, rewards, **options)
    assert agent.weights[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize("agent_class", [LinearSarsa, LinearQLearning])
@pytest.mark.parametrize(("mask", "expected"), [([True, True], 2.5), ([True, False], 1.5)])
def test_control_bootstraps_from_an_available_action(agent_class, mask, expected):
    agent = create_agent(agent_class, actions=2, epsilon=0)
    agent.weights[1] = 4, 8
    agent.action_mask[:] = mask
    assert train_episode(agent, [0, 1], [1], terminated=False)[0].tolist() == [expected, 0]
    assert agent.select_greedy_action(1, RNG) == int(mask[1])


@pytest.mark.parametrize(
    ("baseline", "terminated", "advantages"),
    [(False, True, [4, 4]), (False, False, [4, 4]), (True, True, [2, 2]), (True, False, [2.5, 3])],
)
def test_reinforce_follows_the_discounted_gradient(baseline, terminated, advantages):
    options = {"baseline": baseline, "value_step_size": 0.25, "initial_value": 2}
    agent = create_agent(Reinforce, actions=2, **options)
    train_episode(agent, [0, 1, 2], [2, 4], [1, 0], terminated)
    first, second = advantages
    expected = [[-first / 4, first / 4], [second / 8, -second / 8]]
    assert agent.weights[:2] == pytest.approx(np.array(expected))
    assert agent.value_weights[:2, 0].tolist() == [baseline * first / 4, baseline * second / 4]
    assert agent.probabilities[0, 1] == pytest.approx(1 / (1 + math.exp(-first / 2)))


@pytest.mark.parametrize(("baseline", "advantages"), [(True, [1, 2]), (False, [3, 4])])
def test_actor_critic_ignores_masked_actions(baseline, advantages):
    options = {"baseline": baseline, "value_step_size": 0.25, "initial_value": 2}
    agent = create_agent(ActorCritic, actions=3, **options)
    agent.action_mask[2] = False
    values = train_episode(agent, [0, 1, 2], [2, 4], [1, 0])
    first, second = advantages
    expected = [[-first / 4, first / 4, 0], [second / 8, -second / 8, 0]]
    assert agent.weights[:2] == pytest.approx(np.array(expected))
    assert values.max(axis=1).tolist() == [2.25, 2.5, 2, 2]
    assert agent.cumulative_discount[0] == 1


def test_prediction_takes_only_available_actions():
    agent = create_agent(NStepTD, actions=3, n=1)
    agent.action_mask[1] = False
    assert {agent.act(0, 0, RNG) for _ in range(50)} == {0, 2}
