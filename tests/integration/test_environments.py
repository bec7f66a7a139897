"""The environments in the interaction loop."""

import shutil

import numpy as np
import pytest

from pipeline.core.errors import InputError, TestbedError
from pipeline.stages.aggregate import aggregate
from pipeline.stages.diagnostics import diagnose_run
from pipeline.stages.simulate import simulate
from tests.helpers import ROOT, compose_config, compute_digest, run_simulation

LIVE = "env=gym agent=q_learning episodes=60 replicates=2 env.evaluation_episodes=5 env.id="


@pytest.fixture
def gym_cases(tmp_path):
    """Put the environments in the working directory, as a user's module."""
    shutil.copy(ROOT / "tests/fixtures/gym_cases.py", tmp_path)


@pytest.mark.parametrize("name", ["LegacySeed", "DictObservation", "ArrayReward", "Masked"])
def test_a_table_solves_the_corridor(name, gym_cases):
    assert run_simulation(f"{LIVE}gym_cases:{name}-v0").scalars["greedy_return"] == 1


@pytest.mark.parametrize("name", ["VaryingInfo", "Masked"])
def test_a_network_runs_on_the_corridor(name, gym_cases):
    line = f"env=gym env.id=gym_cases:{name}-v0 agent=dqn episodes=12 replicates=3"
    assert run_simulation(f"{line} env.evaluation_episodes=2").scalars["mean_reward"] > 0


def test_an_observation_outside_its_space_stops_the_run(gym_cases):
    with pytest.raises(TestbedError, match=r"observation \(0, 3\).*Tuple\(Discrete\(3\)"):
        run_simulation(f"{LIVE}gym_cases:PartOutOfRange-v0")


def test_the_old_gym_api_is_refused_while_planning(gym_cases):
    with pytest.raises(InputError, match=r"old Gym API.*five values"):
        compose_config(f"{LIVE}gym_cases:FourValueStep-v0")


def test_info_metrics_become_scalars(gym_cases):
    metrics = "+env.info_metrics={is_success:sum,position:{reduction:max,direction:minimize}}"
    result = run_simulation(f"{LIVE}gym_cases:VaryingInfo-v0 {metrics}")
    np.testing.assert_allclose(*(result.replicates[f"mean_{x}"] for x in ("is_success", "reward")))
    assert result.scalars["final_position"] == 4
    assert result.schema.get_curve("position").direction == "minimize"


def test_an_info_key_that_never_came_is_diagnosed(gym_cases):
    metrics = "+env.info_metrics={is_success:sum,is_sucess:sum,positon:last}"
    simulation = simulate(compose_config(f"{LIVE}gym_cases:VaryingInfo-v0 {metrics}"))
    diagnosis = diagnose_run(simulation, aggregate(simulation))
    assert "env.info_metrics lists is_sucess, positon, for which" in diagnosis
    assert "position" in diagnosis.partition("keys are")[2]


@pytest.mark.parametrize("agent", ["q_learning", "dqn"])
def test_evaluation_does_not_advance_global_generators(agent, gym_cases):
    line = f"env=gym env.id=gym_cases:GlobalSeed-v0 agent={agent} episodes=12 replicates=3"
    line += " env.evaluation_episodes=2"
    first, second = (
        run_simulation(f"{line} evaluation.points={count}").replicates for count in (1, 4)
    )
    for name in "mean_reward", "final_reward":
        np.testing.assert_array_equal(first[name], second[name])


@pytest.mark.parametrize(
    ("line", "digest"),
    [
        (
            "env=gym env.id=Taxi-v4 env.action_mask=false agent=q_learning episodes=10"
            " env.evaluation_episodes=3",
            "80333709c2644648",
        ),
        ("env=gym env.id=FrozenLake-v1 agent=sarsa episodes=50", "3c2c46928fba0c16"),
        ("env=taxi +env.kwargs.is_rainy=true episodes=20", "9430463524d1dd34"),
        ("env=cliffwalking +env.kwargs.is_slippery=true episodes=5", "27124c04d6baf456"),
    ],
)
def test_digests_equal_those_of_format_1(line, digest):
    assert compute_digest(f"{line} replicates=2 compile=false").startswith(digest)


@pytest.mark.parametrize("task", ["env=taxi", "env=gym env.id=Taxi-v4 env.evaluation_episodes=1"])
def test_taxi_masks_exclude_the_penalized_actions(task):
    line = f"{task} agent=q_learning episodes=3 replicates=2 compile=false env.action_mask="
    masked, unmasked = (run_simulation(line + flag).scalars for flag in ("true", "false"))
    assert masked["mean_reward"] >= -masked["mean_length"]  # a masked action costs 10
    assert unmasked["mean_reward"] < -unmasked["mean_length"]


@pytest.mark.parametrize(
    ("name", "limit"), [("cartpole", 12), ("mountain_car", 200), ("acrobot", 9)]
)
def test_compiled_classic_control_equals_interpreted(name, limit):
    line = f"env={name} env.max_episode_steps={limit} agent=random episodes=10 replicates=2"
    compiled, interpreted = (run_simulation(f"{line} compile={flag}") for flag in ("true", "false"))
    for metric in "mean_reward", "mean_length":
        np.testing.assert_array_equal(compiled.replicates[metric], interpreted.replicates[metric])
    assert 0.9 * limit < compiled.scalars["mean_length"] <= limit


def test_map_options_from_a_preset(tmp_path):
    (tmp_path / "conf/experiment").mkdir(parents=True)
    header = "defaults:\n  - override /env: frozenlake\nenv:\n"
    for name, options in ("block", "map: |\n    SFF\n    FHF\n    FFG"), ("unused", "size: 12"):
        (tmp_path / f"conf/experiment/{name}.yaml").write_text(f"{header}  {options}\n")
    config = compose_config("experiment=block", tmp_path / "conf")
    assert config.env.options["rows"] == ["SFF", "FHF", "FFG"]
    with pytest.raises(InputError, match=r"size.*map=random"):
        compose_config("experiment=unused", tmp_path / "conf")
