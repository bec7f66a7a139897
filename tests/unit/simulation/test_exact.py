import numpy as np
import pytest

from pipeline.simulation.evaluation.exact import (
    ExpectedModel,
    compute_greedy_policies,
    compute_optimum,
    compute_policy_values,
    compute_random_value,
)
from tests.helpers import compose_config


def load_model(line):
    return compose_config(line).make_env().get_transition_model()


@pytest.mark.parametrize("line", ["env=frozenlake", "env=cliffwalking", "env=taxi"])
@pytest.mark.parametrize("limit", [1, 7, 300])
def test_policy_values_match_plain_matrix_powers(line, limit):
    model = load_model(f"{line} env.max_episode_steps={limit}")
    values = np.random.default_rng(0).integers(0, 3, (3, *model.rewards.shape[:2]))
    policies = compute_greedy_policies(values.astype(float))
    expected = []
    for policy in policies:
        returns = np.zeros(len(policy))
        for _ in range(limit):
            targets = model.rewards + ~model.terminal * returns[model.next_states]
            returns = (policy * (model.probabilities * targets).sum(axis=2)).sum(axis=1)
        expected.append(model.start_probabilities @ returns)
    actual = compute_policy_values(ExpectedModel.from_model(model), policies)
    np.testing.assert_allclose(actual, expected, atol=1e-8)


@pytest.mark.parametrize("scale", [1e-12, 1e-100, 1e9])
def test_exact_values_scale_with_the_rewards(scale):
    model = ExpectedModel.from_model(load_model(f"env=frozenlake env.goal_reward={scale}"))
    assert compute_optimum(model)[0] / scale == pytest.approx(0.74419, rel=1e-5)
    assert compute_random_value(model) / scale == pytest.approx(0.013940, rel=1e-4)


def test_masks_restrict_the_random_policy_but_not_the_optimum():
    model = ExpectedModel.from_model(load_model("env=taxi env.action_mask=true"))
    assert compute_optimum(model)[0] == pytest.approx(7.93)
    assert -200 < compute_random_value(model) < -100  # no illegal pickup, which costs 10
