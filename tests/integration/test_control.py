"""Tabular control and planning against an independent implementation and the book's claims."""

import json
import math

import numpy as np
import pytest

from pipeline.config.schema.run_config import RunConfig
from pipeline.figures.chart import Polygons
from pipeline.figures.charts.run.learned import create_learned_charts
from pipeline.simulation.block import Control
from pipeline.simulation.recording.episode_recorder import EpisodeRecorder, StepLog
from pipeline.stages.aggregate import aggregate
from pipeline.stages.simulate import simulate
from tests.helpers import ROOT, compose_config, compute_digest, plan_jobs, run_simulation

CASES = json.loads((ROOT / "tests/fixtures/reference_control.json").read_text())["cases"]


def run_preset(line, predicate=lambda config: True):
    """Return the config and the result of each job that satisfies `predicate`."""
    configs = [job.config for job in plan_jobs(f"experiment={line}") if predicate(job.config)]
    return [(config, aggregate(simulate(RunConfig.from_dict(config)))) for config in configs]


def compute_reward_rate(result, start, stop):
    goals = result.curves["goals"].mean
    return (goals[stop - 1] - goals[start - 1]) / (stop - start)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["overrides"])
def test_agrees_with_the_reference(case):
    count = case["replicates"] // 4
    scalars = run_simulation(f"{case['overrides']} replicates={count}").scalars
    for name, expected in case["metrics"].items():
        tolerance = 4 * expected["sd"] * math.sqrt(1 / count + 1 / case["replicates"]) + 0.0001
        assert scalars[name] == pytest.approx(expected["mean"], abs=tolerance), name
        sd = scalars[f"{name}_stderr"] * math.sqrt(count)
        assert sd == pytest.approx(expected["sd"], rel=0.4), name


@pytest.mark.parametrize(("king_moves", "optimum"), [("false", -15), ("true", -7)])
def test_example_6_5_completes_episodes_ever_faster(king_moves, optimum):
    ((_, result),) = run_preset(f"example_6_5 replicates=20 env.king_moves={king_moves}")
    rates = [compute_reward_rate(result, stop - 1999, stop) for stop in (2000, 4000, 8000)]
    assert rates[0] < rates[1] < rates[2] < -1 / optimum
    assert result.scalars["optimal_value"] == optimum


def test_figure_6_3_expected_sarsa_is_best_and_tolerates_any_step_size():
    returns = {}
    for job in plan_jobs("experiment=figure_6_3"):
        agent, episodes = job.config["agent"], job.config["episodes"]
        if agent["step_size"] in (0.5, 1):
            sizes = {"replicates": 100} if episodes == 100 else {"episodes": 5000, "replicates": 2}
            scalars = aggregate(simulate(RunConfig.from_dict(job.config | sizes))).scalars
            returns[agent["name"], agent["step_size"], episodes > 100] = scalars["mean_reward"]
    for (name, *setting), value in returns.items():
        assert name == "expected_sarsa" or value < returns["expected_sarsa", *setting]
    assert returns["expected_sarsa", 1, False] > returns["expected_sarsa", 0.5, False]
    assert returns["expected_sarsa", 1, True] > -23
    assert returns["sarsa", 1, True] < returns["q_learning", 1, True] < returns["sarsa", 0.5, True]


def test_figure_8_4_dyna_q_plus_recovers_sooner_from_the_block():
    (_, plus), (_, plain) = run_preset("figure_8_4 replicates=30")
    for result in plus, plain:
        assert compute_reward_rate(result, 800, 1000) > 0.06
        assert compute_reward_rate(result, 1020, 1120) < 0.01
        assert (
            result.replicates["total_goals"].tolist() == result.replicates["total_reward"].tolist()
        )
    assert compute_reward_rate(plus, 2000, 3000) > 1.3 * compute_reward_rate(plain, 2000, 3000)


def test_figure_8_5_only_dyna_q_plus_finds_the_shortcut():
    (_, plus), (_, plain) = run_preset("figure_8_5 replicates=20")
    long_path_rate = 1 / 16
    assert compute_reward_rate(plus, 2000, 3000) < long_path_rate
    assert compute_reward_rate(plain, 5000, 6000) < long_path_rate
    assert compute_reward_rate(plus, 5000, 6000) > long_path_rate


def test_example_8_4_prioritized_sweeping_needs_far_fewer_updates():
    resolutions = [1, 1], [2, 2]
    jobs = run_preset("example_8_4 replicates=30", lambda c: c["env"]["resolution"] in resolutions)
    counts = np.reshape([r.scalars["total_updates_until_solved"] for _, r in jobs], (2, 2))
    dyna_q, sweeping = counts
    assert (dyna_q > 4 * sweeping).all()
    assert (counts[:, 1] > 2 * counts[:, 0]).all()
    assert all(result.scalars["final_solved"] > 0.8 for _, result in jobs)


def test_the_sampled_model_learns_a_stochastic_task():
    line = "env=frozenlake agent=dyna_q replicates=50"
    assert run_simulation(line).scalars["policy_value"] > 0.65
    assert run_simulation(f"{line} agent.model=last").scalars["policy_value"] < 0.5


@pytest.mark.parametrize(
    "line",
    [
        "env=windy_gridworld env.king_moves=true steps=1500",
        "env=maximization_bias agent=double_q episodes=60",
        "env=maze env.map=[SFW,FFG] env.path_tolerance=0 agent=prioritized_sweeping episodes=8",
        "env=maze env.map=[SFF,FWG] env.changed_map=[SWF,FFG] env.change_step=90 steps=200"
        " agent=dyna_q_plus env.max_episode_steps=30 evaluation.points=4",
    ],
)
def test_compiled_equals_interpreted(line):
    line += " replicates=2"
    assert compute_digest(line) == compute_digest(f"{line} compile=false")


@pytest.mark.parametrize("compile", ["true", "false"])
def test_evaluation_does_not_advance_a_changing_maze(compile):
    line = (
        "env=maze env.map=[SFG,FFF] env.changed_map=[SWG,FFF] env.change_step=301 steps=600"
        f" env.max_episode_steps=20 agent.step_size=1 replicates=2 compile={compile}"
    )
    # The first point is one step before the change, which would block the greedy path.
    result = run_simulation(f"{line} evaluation.points=2")
    assert result.evaluation["greedy_return"][0] == 1
    assert compute_digest(f"{line} evaluation.points=2") == compute_digest(line)


def test_a_changing_maze_draws_its_policy():
    config = compose_config("env=maze env.map=shortcut steps=4000 replicates=2")
    learned = aggregate(simulate(config)).learned
    policy_chart, _ = create_learned_charts(config, config.make_env(), learned)
    arrows = [layer for layer in policy_chart.layers if isinstance(layer, Polygons)][-1]
    assert len(arrows[0]) >= 54 - 7 - 1  # one for each tile but the walls and the goal


def test_lockstep_stacks_record_a_cumulative_curve():
    plan = simulate(compose_config("env=maze steps=6 replicates=1")).plan
    recorder = EpisodeRecorder(plan, 1, Control())
    ended = np.array([[0], [1], [0], [0], [1], [0]], np.bool_)
    goals = np.where(ended, 1.0, np.nan)[..., None]
    recorder.record_steps(StepLog(np.zeros((6, 1)), 1.0 * ended, ended, ended, ended, goals))
    curves = recorder.block.curves[0]
    assert curves[plan.curve_indices["goals"]].tolist() == [0, 1, 1, 1, 2, 2]
    assert curves[plan.curve_indices["length"]].tolist() == [2, 2, 3, 3, 3, 1]
