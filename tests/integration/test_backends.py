import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import ROOT, compute_digest, run_simulation

BANDIT = ["epsilon_greedy", "optimistic", "softmax", "ucb", "gradient", "thompson", "random"]
EPISODIC = [
    *("q_learning", "noisy_q", "sarsa", "expected_sarsa", "double_q", "dyna_q"),
    *("n_step_sarsa", "sarsa_lambda", "monte_carlo", "random"),
]


@pytest.mark.parametrize(
    "line",
    [
        *(f"agent={agent} steps=150" for agent in [*BANDIT, "kl_ucb"]),
        *(f"env=bernoulli agent={agent} steps=150" for agent in ("kl_ucb", "thompson")),
        *(f"env=frozenlake env.step_reward=-0.1 agent={agent} episodes=40" for agent in EPISODIC),
        "env.drift_std=0.1 steps=150",
        "env=taxi episodes=3",
    ],
)
def test_compiled_equals_interpreted(line):
    assert compute_digest(f"{line} replicates=5") == compute_digest(
        f"{line} replicates=5 compile=false"
    )


@pytest.mark.parametrize("line", ["steps=300", "env=frozenlake episodes=100"])
def test_results_depend_on_the_seed_but_not_on_workers_or_window(line):
    line += " replicates=301"
    assert (
        len({compute_digest(f"{line} {more}") for more in ("workers=1", "workers=7", "window=3")})
        == 1
    )
    assert compute_digest(line) != compute_digest(f"{line} seed=1")


def test_a_smaller_run_is_the_start_of_a_larger_one():
    few, many = (
        run_simulation(f"replicates={n} steps=50").replicates["mean_reward"] for n in (7, 500)
    )
    assert few.tolist() == many[:7].tolist()
    assert len(set(many)) == 500


def test_no_episode_outlasts_the_limit():
    result = run_simulation(
        "env=taxi agent=random env.max_episode_steps=5 episodes=20 replicates=10"
    )
    assert result.curves["length"].mean.tolist() == [5] * 20


FORMAT_1_DIGESTS = json.loads((ROOT / "tests/fixtures/digests-1.json").read_text())


@pytest.mark.parametrize(("line", "expected"), FORMAT_1_DIGESTS.items(), ids=FORMAT_1_DIGESTS)
def test_the_digests_of_format_1_repeat(line, expected):
    assert compute_digest(line, ROOT / "docs/examples/conf").startswith(expected)


def test_the_digests_repeat_without_the_instructions_of_this_cpu():
    """One agent for each source of rounding: exp, log and sqrt, normal draws, exact scores."""
    agents = "agent=gradient ", "agent=ucb steps", "agent=q_learning "
    lines = [line for line in FORMAT_1_DIGESTS if any(agent in line for agent in agents)]
    script = (
        "import sys; from tests.helpers import compute_digest;"
        " print(*(compute_digest(line)[:16] for line in sys.argv[1:]))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, *lines],
        cwd=ROOT,
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
        text=True,
    )
    assert len(lines) == len(agents)
    assert output.split() == [FORMAT_1_DIGESTS[line] for line in lines]


@pytest.mark.parametrize(
    "line",
    [
        "env=frozenlake steps=777 agent.log_td_error=true"
        " agent.epsilon={decay:inverse,start:1,over:0.2,unit:fraction}",
        "env=taxi env.action_mask=true agent=double_q steps=900",
        "env=cartpole agent=random steps=300 env.evaluation_episodes=3",
    ],
)
def test_step_budgets_and_evaluation_are_the_same_on_both_backends(line):
    line += " replicates=3 evaluation.points=4"
    compiled, interpreted = run_simulation(line), run_simulation(f"{line} compile=false")
    for name, curve in compiled.curves.items():
        np.testing.assert_allclose(curve.mean, interpreted.curves[name].mean, rtol=1e-9)
    for name, column in compiled.evaluation.items():
        np.testing.assert_allclose(column, interpreted.evaluation[name], rtol=1e-9)
    assert compute_digest(line) == compute_digest(f"{line} evaluation.points=1")
