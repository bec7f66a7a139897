"""Each agent's incremental state against its textbook formula, computed from the whole history."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import agents
from pipeline.core.agent import Transition
from pipeline.core.errors import InputError
from pipeline.core.task import Task
from tests.helpers import compose_config

ARM_COUNT, STEP_COUNT = 3, 60
TASK = Task(1, ARM_COUNT, STEP_COUNT, 1, is_bandit=True, reward_range=(-1.0, 3.0))
SEEDS = st.integers(0, 2**32)


def generate_steps(agent, seed, step_count=STEP_COUNT):
    """Yield the earlier arms and rewards, and the arm that `agent` picks after them."""
    rng, arms, rewards = np.random.default_rng(seed), [], []
    for step in range(step_count):
        arm = agent.act(0, step, rng)
        yield np.array(arms, int), np.array(rewards), arm
        arms.append(arm)
        rewards.append(rng.uniform(-1, 1 + arm))
        agent.learn(Transition(0, arm, rewards[-1], 0, True, False, step), rng)


def check_scores(agent, seed, compute_score):
    for arms, rewards, arm in generate_steps(agent, seed):
        expected = [
            compute_score(arms == index, rewards, len(arms) + 1) if index in arms else math.inf
            for index in range(ARM_COUNT)
        ]
        assert expected[arm] == pytest.approx(max(expected))
        if len(arms) >= ARM_COUNT:
            assert agent.scores.tolist() == pytest.approx(expected)


@given(SEEDS, st.sampled_from([1, 2, 7, 1000]), st.sampled_from([0, 0.5]))
def test_sliding_window_ucb_uses_only_the_window(seed, window_steps, c):
    def compute_score(is_own, rewards, time):
        own = rewards[-window_steps:][is_own[-window_steps:]]
        if not len(own):
            return math.inf
        return own.mean() + c * math.sqrt(math.log(min(time, window_steps)) / len(own))

    check_scores(agents.SlidingWindowUCB(TASK, window_steps, c), seed, compute_score)


@given(SEEDS, st.sampled_from([0.5, 0.95, 1.0]))
def test_discounted_ucb_weights_pulls_by_age(seed, discount):
    def compute_score(is_own, rewards, time):
        weights = discount ** np.arange(len(rewards))[::-1]
        count, total_count = weights[is_own].sum(), 1 + discount * weights.sum()
        return weights[is_own] @ rewards[is_own] / count + math.sqrt(math.log(total_count) / count)

    check_scores(agents.DiscountedUCB(TASK, discount, 1.0), seed, compute_score)


def test_discounted_counts_do_not_underflow():
    agent = agents.DiscountedUCB(replace(TASK, episodes=500), 0.01, 0.0)
    list(generate_steps(agent, 0, 500))
    assert np.isfinite(agent.scores).all() and agent.pull_counts.min() > 0


@given(SEEDS)
def test_ucb_v_uses_the_variance_and_the_range(seed):
    def compute_score(is_own, rewards, time):
        own, rate = rewards[is_own], 1.2 * math.log(time) / is_own.sum()
        return own.mean() + math.sqrt(2 * own.var() * rate) + 3 * 0.5 * 4 * rate

    check_scores(agents.VarianceUCB(TASK, 1.2, 0.5), seed, compute_score)


@given(SEEDS, st.sampled_from([((-1.0, 3.0), 4), ((-math.inf, math.inf), 1.4)]))
def test_moss_uses_the_horizon(seed, case):
    reward_range, width = case

    def compute_score(is_own, rewards, time):
        log_ratio = max(math.log(STEP_COUNT / ARM_COUNT / is_own.sum()), 0)
        return rewards[is_own].mean() + width * math.sqrt(log_ratio / is_own.sum())

    check_scores(agents.MOSS(replace(TASK, reward_range=reward_range), 0.7), seed, compute_score)


@given(SEEDS)
def test_explore_then_commit_never_switches(seed):
    *_, (arms, rewards, _) = generate_steps(agents.ExploreThenCommit(TASK, 2), seed)
    assert arms[:6].tolist() == [0, 1, 2] * 2
    assert set(arms[6:]) == {(rewards[:3] + rewards[3:6]).argmax()}


def test_exp3_keeps_the_papers_probabilities_beyond_the_range_of_floats():
    agent, log_weights, probabilities = agents.Exp3(TASK, 0.9), np.zeros(ARM_COUNT), None
    for arms, rewards, _ in generate_steps(agent, 0, 5500):
        if len(arms):
            log_weights[arms[-1]] += 0.3 * (rewards[-1] + 1) / 4 / probabilities[arms[-1]]
        weights = np.exp(log_weights - log_weights.max())
        probabilities = 0.1 * weights / weights.sum() + 0.3
        assert abs(agent.weights / agent.total_weight / weights * weights.sum() - 1).max() < 1e-6
    assert log_weights.max() > math.log(np.finfo(float).max)


@pytest.mark.parametrize("agent", ["exp3", "ucb_v"])
@pytest.mark.parametrize("env", ["bandit", "linear_bandit"])
def test_unbounded_rewards_are_refused(agent, env):
    with pytest.raises(InputError, match=r"needs bounded rewards.*Agents that fit:.* moss"):
        compose_config(f"env={env} agent={agent}")
