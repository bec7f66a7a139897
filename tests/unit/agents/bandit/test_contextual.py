import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from pipeline import agents
from pipeline.agents.bandit.ridge import RidgeModels
from pipeline.agents.bandit.triangles import ArmLaneTriangles, DiagonalTriangles
from pipeline.core.agent import Transition
from pipeline.core.task import Task
from tests.fixtures.record_mabwiser import create_stream
from tests.helpers import ROOT

MABWISER_CASES = json.loads((ROOT / "tests/fixtures/mabwiser.json").read_text())["cases"]


def create_task(arms, dimensions):
    return Task(1, arms, 1000, 1, is_bandit=True, observation_size=dimensions)


@given(st.integers(1, 26), st.integers(1, 15), st.floats(0.01, 100), st.integers(0, 2**32))
def test_ridge_models_equal_the_batch_solution(arm_count, size, ridge, seed):
    rng, models = np.random.default_rng(seed), RidgeModels(arm_count, size, ridge)
    matrices, sums = np.tile(ridge * np.eye(size), (arm_count, 1, 1)), np.zeros((arm_count, size))
    for arm in rng.integers(arm_count, size=30):
        context, reward = rng.standard_normal(size), rng.standard_normal()
        models.update_arm(arm, context, reward)
        matrices[arm] += np.outer(context, context)
        sums[arm] += reward * context
    context, weights = rng.standard_normal(size), np.zeros_like(sums)
    models.copy_weights(weights)
    inverses = np.linalg.inv(matrices)
    np.testing.assert_allclose(weights, np.matvec(inverses, sums), atol=1e-9)
    np.testing.assert_allclose(models.estimate_rewards(context), weights @ context, atol=1e-9)
    np.testing.assert_allclose(models.compute_widths(context) ** 2, inverses @ context @ context)


def replay_calls(layout, arm_count, size, seed):
    """Return the bytes of all results, where contexts repeat and an update may follow no query."""
    rng, models = np.random.default_rng(seed), RidgeModels(arm_count, size, 0.5)
    models.triangles, results = layout(arm_count, size), []
    for context in rng.standard_normal((3, size))[rng.integers(3, size=10)]:
        if rng.random() < 0.6:
            results.append(models.compute_widths(context).tobytes())
        models.update_arm(rng.integers(arm_count), context, rng.standard_normal())
    return [*results, models.weights.tobytes()]


@given(st.integers(1, 14), st.integers(1, 27), st.integers(0, 2**32))
def test_both_layouts_give_the_same_bits(arm_count, size, seed):
    expected = replay_calls(ArmLaneTriangles, arm_count, size, seed)
    assert replay_calls(DiagonalTriangles, arm_count, size, seed) == expected


@given(st.integers(1, 30), st.floats(0, 3), st.integers(0, 2**32))
def test_the_highest_bound_is_the_first_argmax(arm_count, alpha, seed):
    rng, models = np.random.default_rng(seed), RidgeModels(arm_count, 2, 1.0)
    for context in rng.standard_normal((arm_count + 5, 2)):
        bounds = models.estimate_rewards(context) + alpha * models.compute_widths(context)
        assert models.find_highest_bound(context, alpha) == bounds.argmax()
        models.update_arm(bounds.argmax(), context, rng.normal(-3))


def test_a_later_query_changes_no_earlier_result():
    models, context = RidgeModels(2, 1, 1.0), np.ones(1)
    models.update_arm(0, context, 1.0)
    for query in models.estimate_rewards, models.compute_widths:
        assert (query(2 * context) - query(context))[0] == query(context)[0] > 0


def test_ridge_models_check_their_arguments():
    models = RidgeModels(2, 3, 1.0)
    with pytest.raises(ValueError, match="length 4, but its context_size is 3"):
        models.compute_widths(np.zeros(4))
    with pytest.raises(IndexError, match="arm_count"):
        models.update_arm(2, np.zeros(3), 0.0)


@pytest.mark.parametrize("case", MABWISER_CASES, ids=lambda case: case["arms"])
def test_lin_ucb_picks_the_arms_that_mabwiser_picks(case):
    sizes, picks = (case["arms"], case["dimensions"]), []
    agent = agents.LinUCB(create_task(*sizes), case["alpha"], case["ridge"])
    for step, (context, rewards) in enumerate(zip(*create_stream(*sizes), strict=True)):
        picks.append(arm := agent.act(context, step, None))
        agent.learn(Transition(context, arm, rewards[arm], context, True, False, step), None)
    assert picks == case["picks"]


@pytest.mark.parametrize(
    ("create_agent", "expected"),
    [
        # At the context 2, the posteriors are N(1, 2 * 0.5²) and N(0, 4 * 0.5²).
        (lambda task: agents.LinearThompson(task, 0.5, 1.0), norm.cdf(1 / 1.5**0.5)),
        (lambda task: agents.LinearEpsilonGreedy(task, 0.2, 1.0), 0.9),
    ],
)
def test_random_exploration_has_the_right_probability(create_agent, expected):
    agent, rng = create_agent(create_task(2, 1)), np.random.default_rng(0)
    agent.learn(Transition(np.ones(1), 0, 1.0, np.ones(1), True, False, 0), rng)
    picks = [agent.act(np.full(1, 2.0), 1, rng) for _ in range(4000)]
    assert picks.count(0) / 4000 == pytest.approx(expected, abs=0.025)
