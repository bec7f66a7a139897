"""The defaults of bandit agents follow the scale of the task's rewards."""

import numpy as np
import pytest

from tests.helpers import compute_digest, run_simulation

SMALL = "replicates=4 steps=150 compile=false"
SCALED_AGENTS = "thompson", "ucb", "kl_ucb", "moss", "softmax", "sliding_window_ucb"


def compute_regret(line):
    return run_simulation(line).scalars["total_regret"]


@pytest.mark.parametrize("agent", [*SCALED_AGENTS, "discounted_ucb"])
def test_the_unit_and_origin_of_the_rewards_change_no_choice(agent):
    changed = "env.value_mean=-400 env.value_std=64 env.reward_std=64"
    regret = compute_regret(f"agent={agent} {SMALL}")
    assert compute_regret(f"agent={agent} {SMALL} {changed}") == pytest.approx(64 * regret)


def test_the_prior_covers_listed_means():
    assert 10 < compute_regret("env.means=[50,49,40] agent=thompson replicates=200") < 25


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("agent=ucb", "agent.c=2"),
        ("agent=softmax", "agent.temperature=0.2 agent.initial_value=0"),
        ("agent=thompson", "agent.prior_mean=0 agent.prior_std=1 agent.noise_std=1"),
        ("env=bernoulli agent=discounted_ucb", "agent.c=0.5"),
        ("env=bernoulli agent=lin_ucb", "agent.alpha=1"),
        ("env=linear_bandit agent=lin_ucb", "agent.alpha=1"),
        ("env=linear_bandit agent=linear_thompson", "agent.noise_std=1"),
    ],
)
def test_the_standard_tasks_get_the_standard_values(line, options):
    assert compute_digest(f"{line} {SMALL}") == compute_digest(f"{line} {SMALL} {options}")


@pytest.mark.parametrize("env", ["penguins", "dataset env.path=clusters.csv"])
def test_directed_exploration_beats_epsilon_greedy_on_a_data_set(env):
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=600)
    rows = np.column_stack([rng.normal(size=(5, 30))[labels] + rng.normal(size=(600, 30)), labels])
    header = ",".join([*(f"x{index}" for index in range(30)), "label"])
    np.savetxt("clusters.csv", rows, "%g", ",", header=header, comments="")
    *directed, undirected = (
        compute_regret(f"env={env} agent={agent} replicates=2 compile=false")
        for agent in ("lin_ucb", "linear_thompson", "linear_epsilon_greedy")
    )
    assert max(directed) < undirected
