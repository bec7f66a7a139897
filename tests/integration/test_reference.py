"""Results against an independent implementation's, and against known optima."""

import json
import math

import numpy as np
import pytest

from pipeline.config.schema.run_config import RunConfig
from pipeline.stages.aggregate import aggregate
from pipeline.stages.simulate import simulate
from tests.helpers import ROOT, plan_jobs, run_simulation

CASES = json.loads((ROOT / "tests/fixtures/reference.json").read_text())["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["overrides"])
def test_agrees_with_the_reference(case):
    line = case["overrides"]
    count = (
        128 if "q_network" in line else 3000 if "env=bandit" in line or "bernoulli" in line else 500
    )
    scalars = run_simulation(f"{line} replicates={count}").scalars
    for name, (mean, sd) in case["metrics"].items():
        tolerance = 4 * sd * math.sqrt(1 / count + 1 / case["replicates"]) + 0.0001
        assert scalars[name] == pytest.approx(mean, abs=tolerance), name
        assert scalars[f"{name}_stderr"] * math.sqrt(count) == pytest.approx(sd, rel=0.4), name


@pytest.mark.parametrize(
    ("line", "optimum"),
    [
        ("env=frozenlake", 0.74419),
        ("env=frozenlake env.max_episode_steps=100000", 0.823529),
        ("env=frozenlake env.map=8x8", 0.91322),
        ("env=frozenlake env.map=8x8 env.max_episode_steps=100", 0.640719),
        ("env=cliffwalking", -13),
        ("env=taxi", 7.93),
    ],
)
def test_optimum(line, optimum):
    scalars = run_simulation(f"{line} replicates=1 episodes=1").scalars
    assert scalars["optimal_value"] == pytest.approx(optimum, abs=1e-5)


@pytest.mark.parametrize(
    ("preset", "bar"), [("frozenlake_tuned", 0.735), ("frozenlake8x8_tuned", 0.88)]
)
def test_tuned_tables_reach_their_bar(preset, bar):
    assert run_simulation(f"experiment={preset}").scalars["policy_value"] >= bar


def test_the_deep_network_solves_frozenlake():
    _, deep = plan_jobs("experiment=frozenlake_dqn")
    result = aggregate(simulate(RunConfig.from_dict(deep.config)))
    assert np.median(result.replicates["policy_value"]) >= 0.70
