"""Updates with literal expected values, on the same source that is compiled."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr

from pipeline import agents
from pipeline.core.agent import Transition
from pipeline.core.task import Task

TASK, ARMS = Task(3, 2, 10, 10), Task(1, 3, 100, 1, True)
TABLE = {"step_size": 0.5, "discount": 0.9, "epsilon": 0, "initial_value": 0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def create_step(state, action, reward, next_state, terminated=False, truncated=False, episode=0):
    return Transition(state, action, reward, next_state, terminated, truncated, episode)


def apply_pulls(agent, rng, *history):
    for episode, (arm, reward) in enumerate(history):
        agent.learn(create_step(0, arm, reward, 0, True, episode=episode), rng)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [({}, 0.5 * (1 + 0.9 * 4)), ({"truncated": True}, 2.3), ({"terminated": True}, 0.5)],
)
@pytest.mark.parametrize("kind", [agents.QLearning, agents.Sarsa, agents.ExpectedSarsa])
def test_only_termination_stops_the_bootstrap(kind, ending, expected, rng):
    agent = kind(TASK, **TABLE)
    agent.values[1] = 2, 4
    agent.learn(create_step(0, 1, 1.0, 1, **ending), rng)
    assert agent.values[0].tolist() == pytest.approx([0, expected])


def test_expected_sarsa_weighs_exploration(rng):
    agent = agents.ExpectedSarsa(TASK, **TABLE | {"epsilon": 0.5})
    agent.values[1] = 2, 4
    agent.learn(create_step(0, 0, 0.0, 1), rng)
    assert agent.values[0, 0] == pytest.approx(0.5 * 0.9 * (0.25 * 2 + 0.75 * 4))


def test_sarsa_takes_the_action_that_it_bootstrapped_from(rng):
    for _ in range(20):
        agent = agents.Sarsa(TASK, **TABLE | {"epsilon": 1})
        agent.values[1] = 2, 4
        agent.learn(create_step(0, 0, 0.0, 1), rng)
        assert agent.values[0, 0] == pytest.approx(0.45 * agent.values[1, agent.act(1, 0, rng)])


def test_double_q_picks_with_one_table_and_values_with_the_other(rng):
    seen = set()
    for _ in range(20):
        agent = agents.DoubleQ(TASK, **TABLE)
        agent.tables[:, 1] = [[10, 2], [4, 6]]
        agent.learn(create_step(0, 0, 0.0, 1), rng)
        seen.add(tuple(agent.tables[:, 0, 0].round(9)))
        assert agent.values[0, 0] == agent.tables[:, 0, 0].mean()
    assert seen == {(1.8, 0), (0, 0.9)}


def test_n_step_sarsa_waits_for_n_rewards_and_flushes_at_the_end(rng):
    agent = agents.NStepSarsa(TASK, n=2, **TABLE)
    agent.values[2] = 0, 10
    agent.learn(create_step(0, 0, 1.0, 1), rng)
    assert agent.values[0, 0] == 0
    agent.learn(create_step(1, 0, 2.0, 2), rng)
    assert agent.values[0, 0] == pytest.approx(0.5 * (1 + 0.9 * 2 + 0.81 * 10))
    agent.learn(create_step(2, 1, 4.0, 0, terminated=True), rng)
    assert agent.values[1, 0] == pytest.approx(0.5 * (2 + 0.9 * 4))
    assert agent.values[2, 1] == pytest.approx(7)


def test_sarsa_lambda_passes_the_error_back_and_clears_its_traces(rng):
    agent = agents.SarsaLambda(TASK, trace_decay=0.5, **TABLE)
    agent.learn(create_step(0, 0, 0.0, 1), rng)
    agent.learn(create_step(1, 1, 8.0, 2, terminated=True), rng)
    assert (agent.values[0, 0], agent.values[1, 1]) == pytest.approx((0.5 * 8 * 0.45, 4))
    assert not agent.traces.any()


def test_monte_carlo_uses_the_first_visit(rng):
    agent = agents.MonteCarlo(TASK, **TABLE | {"step_size": None})
    for transition in (
        create_step(0, 0, 1.0, 0),
        create_step(0, 0, 2.0, 1),
        create_step(1, 1, 4.0, 2, True),
    ):
        agent.learn(transition, rng)
    assert (agent.values[0, 0], agent.values[1, 1]) == pytest.approx((1 + 1.8 + 3.24, 4))


def test_dyna_q_replays_its_model(rng):
    agent = agents.DynaQ(TASK, planning_steps=3, **TABLE)
    agent.learn(create_step(0, 1, 1.0, 2, terminated=True), rng)
    assert agent.values[0, 1] == 1 - 0.5**4


@pytest.mark.parametrize(("step_size", "expected"), [(None, 3), (0.5, 3.75)])
def test_action_values(step_size, expected, rng):
    agent = agents.ActionValues(ARMS, step_size=step_size, epsilon=0, initial_value=5)
    apply_pulls(agent, rng, (1, 2.0), (1, 4.0))
    assert agent.values[0].tolist() == [5, expected, 5]


def test_ucb_scores(rng):
    agent = agents.UpperConfidenceBound(ARMS, 2)
    apply_pulls(agent, rng, (0, 1.0), (1, 0.0), (2, 0.5), (0, 0.0))
    assert agent.act(0, 4, rng) == 2
    bonus = 2 * math.sqrt(math.log(5))
    assert agent.scores.tolist() == pytest.approx([0.5 + bonus / math.sqrt(2), bonus, 0.5 + bonus])


def test_the_gradient_baseline_includes_this_reward(rng):
    agent = agents.GradientBandit(ARMS, 0.3, baseline=True)
    for episode, reward in enumerate([2.0, 6.0]):
        agent.act(0, episode, rng)
        agent.learn(create_step(0, 0, reward, 0, True, episode=episode), rng)
    assert agent.values[0].tolist() == pytest.approx([0.4, -0.2, -0.2])


def test_thompson_posteriors(rng):
    gaussian = agents.GaussianThompson(ARMS, prior_mean=1, prior_std=2.0, noise_std=1)
    apply_pulls(gaussian, rng, (0, 3.0), (0, 5.0))
    assert gaussian.values[0, 0] == pytest.approx((0.25 * 1 + 8) / 2.25)
    assert gaussian.posterior_stds[0] == pytest.approx(1 / 1.5)
    beta = agents.BetaThompson(ARMS, 1.0, 1.0)
    apply_pulls(beta, rng, (0, 1.0), (0, 1.0), (1, 0.0))
    choices = np.bincount([beta.act(0, 3, rng) for _ in range(20_000)]) / 20_000
    draws = rng.beta([3, 1, 1], [1, 2, 1], (200_000, 3)).argmax(axis=1)
    assert choices.tolist() == pytest.approx(np.bincount(draws) / len(draws), abs=0.015)


def test_kl_ucb_pulls_the_arm_with_the_largest_bound(rng):
    def compute_bound(mean, count, time):
        def compute_excess(q):
            return count * (rel_entr(mean, q) + rel_entr(1 - mean, 1 - q)) - math.log(time)

        return 1.0 if compute_excess(1 - 1e-15) < 0 else brentq(compute_excess, mean, 1 - 1e-15)

    agent = agents.BernoulliKLUCB(ARMS)
    for episode in range(100):
        arm = agent.act(0, episode, rng)
        if episode >= 3:
            bounds = [
                compute_bound(*x, episode + 1)
                for x in zip(agent.values[0], agent.pull_counts, strict=True)
            ]
            assert bounds[arm] == pytest.approx(max(bounds), abs=1e-6)
        agent.learn(create_step(0, arm, float(rng.random() < (0.3, 0.5, 0.6)[arm]), 0, True), rng)
