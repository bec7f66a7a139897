"""Neural agents in both drivers. Tests share options where they can, to share XLA programs."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from pipeline.config.schema.run_config import RunConfig
from pipeline.core.errors import DivergenceError, InputError, RunError
from pipeline.simulation.block import EPISODES, EXTENT, FIRST_METRIC, Control
from pipeline.simulation.streams import generate_states
from pipeline.stages.aggregate import aggregate, compute_result_digest
from pipeline.stages.simulate import simulate
from tests.helpers import ROOT, compose_config, compute_digest, run_simulation

DQN = "agent=dqn agent.hidden=[8] agent.replay_size=400 agent.warmup_steps=8 replicates=3"
PPO = "agent=ppo agent.hidden=[8] agent.num_steps=32 replicates=3"
GYM = "env=gym env.evaluation_episodes=3"
FORMAT_1_CASES = json.loads((ROOT / "tests/fixtures/networks-1.json").read_text())


@pytest.fixture(autouse=True)
def plugins(tmp_path):
    for name in "gym_cases.py", "neural_cases.py":
        shutil.copy(ROOT / "tests/fixtures" / name, tmp_path)
    for name, text in {
        "agent/probe": "_target_: neural_cases.Probe\nlevel: 1\naction_offset: 0",
        "env/counter": "# @package _global_\nsteps: 10\nenv: {_target_: neural_cases.Counter,"
        " vector: false, length: 3, max_episode_steps: 9, size: 1}",
    }.items():
        path = tmp_path / f"conf/{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def run_stack(line, seeds=None):
    config = compose_config(line, "conf")
    seeds = generate_states(0, range(config.replicates)) if seeds is None else seeds
    return simulate(config).runner.run(seeds, Control())


@pytest.mark.parametrize("case", FORMAT_1_CASES, ids=["q_network", "dqn", "live dqn"])
def test_format_1_results_repeat_up_to_rounding(case):
    """A network's last bits, and so its digest, depend on the CPU's instruction set."""
    first, second = (aggregate(simulate(RunConfig.from_dict(case["config"]))) for _ in range(2))
    assert compute_result_digest(first) == compute_result_digest(second)
    assert first.replicates["mean_length"] == pytest.approx(case["mean_length"])
    norms = {name: np.abs(first.learned[name]).sum() for name in case["weights"]}
    assert norms == pytest.approx(case["weights"], rel=1e-5)


@pytest.mark.parametrize("line", [f"env=frozenlake {DQN}", f"env=cartpole {PPO}", f"{GYM} {DQN}"])
def test_no_replicate_affects_another(line):
    seeds, other_seeds = generate_states(0, range(3)), generate_states(1, range(3))
    other_seeds[1] = seeds[1]
    first, second = (run_stack(f"{line} episodes=30", own) for own in (seeds, other_seeds))
    np.testing.assert_array_equal(first.block.curves[1], second.block.curves[1])
    assert np.array_equal(first.weights["kernel_0"][1], second.weights["kernel_0"][1])
    assert not np.array_equal(first.weights["kernel_0"][0], second.weights["kernel_0"][0])
    if first.scores is not None:
        assert first.scores[1] == second.scores[1]


@pytest.mark.parametrize("budget", ["steps=4999", "episodes=30"])
@pytest.mark.parametrize(
    "line", [f"env=frozenlake {DQN}", f"env=cartpole {PPO}", f"{GYM} {DQN}", f"{GYM} {PPO}"]
)
def test_evaluation_points_change_no_other_number(line, budget):
    budget = budget.replace("4999", "1101") if GYM in line else budget
    first, second = (run_simulation(f"{line} {budget} evaluation.points={n}") for n in (1, 7))
    for name, column in first.replicates.items():
        np.testing.assert_array_equal(column, second.replicates[name], name)
    assert compute_result_digest(first) == compute_result_digest(second)
    assert len(second.evaluation["step"]) == 7
    assert np.isfinite([first.scalars["mean_loss"], first.scalars["mean_td_error"]]).all()
    if "frozenlake" not in line and "steps" in budget:  # CartPole pays 1 for each step
        assert (first.replicates["total_reward"] == int(budget[6:])).all()


def test_a_point_scores_the_weights_that_a_shorter_budget_ends_with():
    line = f"env=cartpole {PPO} agent.learning_rate=0.01"
    scores = run_stack(f"{line} steps=3003 evaluation.points=3").scores
    assert np.array_equal(scores[:, 0], run_stack(f"{line} steps=1001").scores[:, 0])
    assert not np.array_equal(scores[:, 0], scores[:, 2])


# The goal of CliffWalking is out of reach in three steps, so each episode is truncated.
@pytest.mark.parametrize("env", ["env=cliffwalking", "env=counter env.length=9"])
@pytest.mark.parametrize(
    ("budget", "update_count"),
    [("steps=3", 0), ("steps=23", 5), ("episodes=4", 3), ("episodes=5", 3)],
)
def test_only_complete_rollouts_within_the_budget_are_learned_from(env, budget, update_count):
    batch = run_stack(f"{env} env.max_episode_steps=3 agent=probe replicates=2 {budget}")
    assert (batch.weights["update_count"] == update_count).all()
    assert (batch.block.curves[:, EXTENT] == 3).all()
    assert (
        batch.block.counts[:, EPISODES] == {0: 1, 5: 7}.get(update_count, int(budget[-1]))
    ).all()


@pytest.mark.parametrize("env", ["env=cliffwalking", "env=counter env.length=9"])
@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("over:10,unit:episodes", 0.5), ("over:20,unit:steps", 0.2), ("over:2,unit:fraction", 0.6)],
)
def test_an_update_reads_schedules_at_its_first_step(env, schedule, expected):
    line = f"{env} env.max_episode_steps=3 agent=probe replicates=2 steps=20"
    batch = run_stack(f"{line} 'agent.level={{decay:linear,start:1,{schedule}}}'")
    # The last rollout begins after 16 steps, or 5 episodes.
    np.testing.assert_allclose(batch.block.curves[:, -1, -1], expected, rtol=1e-6)


@pytest.mark.parametrize(("limit", "terminated"), [(2, [0, 0, 0, 0]), (9, [0, 0, 1, 0])])
def test_no_transition_crosses_episodes_and_a_time_limit_is_not_terminal(limit, terminated):
    batch = run_stack(f"env=counter env.max_episode_steps={limit} agent=probe replicates=2 steps=4")
    states = np.arange(4) % min(limit, 3)
    ended = states == min(limit, 3) - 1
    assert np.array_equal(batch.weights["transitions"][0], [states, states + 1, terminated, ended])


@pytest.mark.parametrize(
    "options", [f"{DQN} agent.n=3 agent.dueling=true", f"{PPO} env.vector=true"]
)
def test_a_plugin_environment_has_masks_and_metrics_and_is_closed(options):
    batch = run_stack(f"env=counter {options} steps=200 evaluation.points=2")
    assert (batch.scores == 3).all() and (batch.block.curves[:, FIRST_METRIC] == 3).all()
    assert not sys.modules["neural_cases"].Counter.open_instances


def test_a_task_without_a_score_still_measures_the_agent():
    result = run_simulation(f"env=random_walk {DQN} episodes=5")
    assert result.schema.score is None and 0 < result.scalars["mean_value_error"] < 2


def test_masks_apply_inside_xla():
    line = f"env=taxi env.action_mask=true {PPO} steps=2000"
    masks = compose_config(line).make_env().get_transition_model().action_masks
    visits = run_stack(line).block.visits.sum(axis=0)
    assert visits.sum() == 6000 and not visits[~masks].any()


@pytest.mark.parametrize("name", ["LegacySeed", "ArrayReward", "PairActions", "VaryingInfo"])
def test_dqn_solves_corridors_as_people_write_them(name):
    line = f"{GYM} env.id=gym_cases:{name}-v0 {DQN} agent.learning_rate=0.01 agent.discount=0.8"
    metrics = " +env.info_metrics={is_success:sum}" * (name == "VaryingInfo")
    result = run_simulation(f"{line} agent.target_every=20 episodes=50{metrics}")
    assert result.scalars["greedy_return"] == 1
    assert not metrics or result.scalars["mean_is_success"] == result.scalars["mean_reward"]
    assert not sys.modules["gym_cases"].open_instances


def test_global_generators_give_one_result_whatever_the_workers():
    line = f"{GYM} env.id=gym_cases:GlobalNoise-v0 {DQN} replicates=32 steps=100"
    assert compute_digest(f"{line} workers=1") == compute_digest(f"{line} workers=2")


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("env=counter agent=probe agent.action_offset=1", RunError, "Probe.select_actions"),
        ("env=frozenlake agent=probe agent.action_offset=1", RunError, "index from 0 to 3"),
        (
            f"env=counter {PPO} env.vector=true env.size=2",
            RunError,
            "Counter.reset.*line.*size is 1",
        ),
        (
            "env=cartpole agent._target_=neural_cases.WrongOutputs",
            RunError,
            r"\(1, 1, 4\).*\(1, 1, 2\)",
        ),
        ("env=cartpole agent._target_=neural_cases.MixedReplicates", RunError, "mixes replicates"),
        (
            f"env=cartpole {PPO} agent._target_=neural_cases.UnsqueezedCritic",
            ValueError,
            r"compute_state_values returned the shape \(3, 32, 1\)",
        ),
        (
            f"env=cartpole {DQN} agent._target_=neural_cases.FixedWidth",
            InputError,
            "agent.hidden=.* has no effect",
        ),
        ("env=cartpole agent._target_=neural_cases.PooledLoss", ValueError, "for each replicate"),
        ("env=cartpole agent._target_=neural_cases.UndeclaredMetric", ValueError, "extra"),
        (f"{GYM} env.id=gym_cases:PartOutOfRange-v0 {DQN}", RunError, "observation_space"),
        (f"env=counter {DQN} agent.learning_rate=1e30", DivergenceError, "learning_rate"),
    ],
)
def test_a_fault_is_named(line, error, message):
    with pytest.raises(error, match=message):
        run_simulation(f"{line} steps=200 replicates=3", "conf")
    assert not getattr(
        getattr(sys.modules.get("neural_cases"), "Counter", None), "open_instances", []
    )


def test_live_frozenlake_agrees_with_the_table():
    shared = "agent=q_network episodes=300 agent.epsilon=0.3"
    live = run_simulation(f"env=gym env.id=FrozenLake-v1 {shared} replicates=16")
    table = run_simulation(f"env=frozenlake {shared} replicates=320").replicates
    names = {
        "mean_reward": "mean_reward",
        "mean_length": "mean_length",
        "policy_value": "greedy_return",
    }
    for name, live_name in names.items():
        tolerance = 4 * table[name].std() * (1 / 16 + 1 / 320) ** 0.5
        assert live.scalars[live_name] == pytest.approx(table[name].mean(), abs=tolerance)


def test_a_network_learns_blackjack():
    line = f"env=gym env.id=Blackjack-v1 {DQN} episodes=1500 env.evaluation_episodes=1000"
    assert run_simulation(line).scalars["greedy_return"] > -0.25  # random play earns -0.39


@pytest.mark.parametrize(
    ("preset", "threshold"), [("cartpole_ppo", 475), ("cartpole_dqn", 475), ("acrobot_ppo", -100)]
)
def test_a_preset_solves_its_task(preset, threshold):
    result = run_simulation(f"experiment={preset} replicates=4 evaluation.points=1")
    assert np.median(result.replicates["greedy_return"]) >= threshold


SWEEP = """
import sys, psutil
from tests.helpers import compose_config, compute_digest
line = "env=frozenlake agent=dqn episodes=30 replicates=16 agent.warmup_steps=8"
compose_config(line), compose_config("env=cartpole agent=ppo")
assert "tensorflow" not in sys.modules
from pipeline.agents.neural.lazy_tensorflow import import_tensorflow
tf, programs = import_tensorflow(), []
def record_program(*arguments, create_program=tf.function, **options):
    programs.append(create_program(*arguments, **options))
    return programs[-1]
tf.function = record_program
for job in range(int(sys.argv[1]), 21):
    swept = f"agent.learning_rate={job / 1000} agent.discount={job / 20}"
    digest = compute_digest(f"{line} {swept} {sys.argv[2]}")
    trace_count = sum(program.experimental_get_tracing_count() for program in programs)
    print(digest, trace_count, psutil.Process().memory_info().rss)
"""


def test_a_sweep_compiles_once_logs_nothing_keeps_memory_flat_and_equals_a_single_run():
    def run_sweep(first_job, workers, thread_count):
        command = [sys.executable, "-c", SWEEP, str(first_job), f"workers={workers}"]
        environment = os.environ | {"TF_NUM_INTRAOP_THREADS": str(thread_count)}
        process = subprocess.run(command, cwd=ROOT, env=environment, text=True, capture_output=True)
        assert (process.returncode, process.stderr) == (0, "")
        return [line.split() for line in process.stdout.splitlines()]

    jobs, (single,) = run_sweep(1, workers=2, thread_count=2), run_sweep(20, 1, thread_count=5)
    assert jobs[-1][:2] == [single[0], "1"]
    assert int(jobs[-1][2]) - int(jobs[4][2]) < 100e6


def test_runs_stay_on_the_processor_under_another_default_device():
    from pipeline.agents.neural.lazy_tensorflow import tf

    line = f"env=frozenlake {DQN} episodes=30"
    expected = run_stack(line).weights["kernel_0"]
    tf.config.set_soft_device_placement(False)  # an operation on an absent GPU then fails
    try:
        with tf.device("/GPU:0"):
            assert np.array_equal(run_stack(line).weights["kernel_0"], expected)
    finally:
        tf.config.set_soft_device_placement(True)
