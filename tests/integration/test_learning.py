"""Compiled agents learn the tasks that they should."""

import numpy as np
import pytest

from tests.helpers import run_simulation


def test_a_greedy_zero_table_learns_the_plain_lake():
    result = run_simulation("env=frozenlake env.slippery=false agent.epsilon=0 replicates=50")
    assert result.scalars["policy_value"] == 1


@pytest.mark.parametrize("agent", ["softmax agent.initial_value=1e6", "gradient"])
def test_large_rewards_do_not_overflow(agent):
    result = run_simulation(f"agent={agent} env.value_mean=1e6 replicates=100")
    assert result.scalars["final_optimal_action"] > 0.4


@pytest.mark.parametrize(
    "agent", ["sarsa_lambda", "n_step_sarsa", "monte_carlo", "double_q", "dyna_q"]
)
def test_agents_without_a_reference_solve_the_plain_lake(agent):
    result = run_simulation(f"env=frozenlake env.slippery=false agent={agent} replicates=50")
    assert np.median(result.replicates["policy_value"]) == 1


@pytest.mark.parametrize("agent", ["kl_ucb", "thompson"])
def test_regret_grows_slowly_on_bernoulli_arms(agent):
    line = f"env=bernoulli env.probabilities=[0.3,0.7] agent={agent} steps=2000 replicates=200"
    regret = run_simulation(line).curves["regret"].mean
    assert regret[-1] - regret[999] < 0.25 * regret[999]


@pytest.mark.parametrize("special", ["n_step_sarsa agent.n=1", "sarsa_lambda agent.trace_decay=0"])
def test_one_step_limits_are_sarsa(special):
    line = "env=cliffwalking replicates=4 episodes=50 agent="
    found, expected = (
        run_simulation(line + agent).learned["mean_values"] for agent in (special, "sarsa")
    )
    np.testing.assert_allclose(found, expected)


def test_dqn_learns_gymnasium_s_cartpole_with_the_huber_loss():
    """A fast target network lets the values diverge under this loss, to TD errors of thousands."""
    result = run_simulation(
        "env=gym agent.loss=huber steps=30000 replicates=4 env.evaluation_episodes=5"
    )
    assert result.replicates["final_td_error"].max() < 100
    assert result.scalars["greedy_return"] > 3 * result.scalars["random_value"]
