"""Scores under a step budget have no length bias, and credit no stuck agent, on every backend."""

import json
import math

import numpy as np
import pytest

from pipeline.stages.aggregate import aggregate
from pipeline.stages.simulate import simulate
from tests.helpers import ROOT, compose_config, run_simulation

CASES = json.loads((ROOT / "tests/fixtures/reference_step_budgets.json").read_text())["cases"]
RANDOM_CARTPOLE_RETURN = 22.2
# With epsilon at 1, the network never chooses an action.
RANDOM_NETWORK = "agent=q_network agent.epsilon=1"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["overrides"].split()[0])
def test_agrees_with_the_reference(case):
    count = 500
    scalars = run_simulation(f"{case['overrides']} replicates={count}").scalars
    for name, expected in case["metrics"].items():
        tolerance = 4 * expected["sd"] * math.sqrt(1 / count + 1 / case["replicates"])
        assert scalars[name] == pytest.approx(expected["mean"], abs=tolerance), name


@pytest.mark.parametrize(
    ("line", "engine"),
    [
        ("env=cartpole agent=random steps=20000 replicates=20", "compiled"),
        ("env=cartpole agent=random steps=5000 replicates=4 compile=false", "interpreted"),
        (f"env=cartpole {RANDOM_NETWORK} steps=5000 replicates=4", "xla"),
        (
            f"env=gym {RANDOM_NETWORK} steps=2000 replicates=8 env.evaluation_episodes=1",
            "xla+gymnasium",
        ),
    ],
)
def test_a_random_policy_scores_its_expected_return(line, engine):
    simulation = simulate(compose_config(line))
    result = aggregate(simulation)
    assert simulation.runner.name == engine
    # Returns have a standard deviation of 12. Weighting them by length would add 6.4.
    episode_count = simulation.config.replicates * simulation.plan.budget.count / 22.2
    expected = pytest.approx(RANDOM_CARTPOLE_RETURN, abs=4 * 1.2 * 12 / episode_count**0.5)
    assert result.scalars["mean_reward"] == expected
    assert result.curves["reward"].mean.mean() == expected


def test_a_fixed_policy_s_curve_lies_on_its_expected_return_from_the_first_step():
    curve = run_simulation("env=cartpole agent=random steps=2000 replicates=4000").curves["reward"]
    assert np.abs((curve.mean - RANDOM_CARTPOLE_RETURN) / curve.stderr).max() < 5
    assert curve.stderr.max() < 0.25


def test_a_stuck_agent_is_not_credited_with_its_last_success():
    result = run_simulation("env=maze env.map=blocking steps=3000 replicates=20 agent=dyna_q")
    goals, successes = result.traces["goals"], result.replicates["final_success"]
    is_stuck = goals[:, -1] == goals[:, -22]
    assert is_stuck.sum() > 10 and (goals[is_stuck, -1] > 0).any()
    assert not successes[is_stuck].any()
    assert result.curves["success"].mean[-1] <= 1 - is_stuck.mean()
