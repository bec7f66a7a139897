import math

import numpy as np
import pytest

from pipeline.core.errors import InputError
from pipeline.figures.charts.run.learned import create_learned_charts
from pipeline.stages.aggregate import aggregate
from pipeline.stages.simulate import simulate
from tests.helpers import compose_config, run_simulation


def run_interpreted(line):
    return run_simulation(f"compile=false {line}")


def record_means(line, step_count):
    env, rng, history = compose_config(line).make_env(), np.random.default_rng(0), []
    env.draw_problem(rng)
    for _ in range(step_count):
        state = env.reset(rng)
        history.append(env.means.copy())
        assert env.step(state, 0, rng).regret == history[-1].max() - history[-1][0]
    assert env.means.tolist() == history[-1].tolist()
    return np.array(history)


@pytest.mark.parametrize("env", ["bandit", "linear_bandit"])
def test_every_agent_meets_the_same_problems(env):
    line = f"env={env} env.reward_std=0 steps=30 replicates=4"
    results = [run_interpreted(f"{line} agent={name}").replicates for name in ("ucb", "lin_ucb")]
    np.testing.assert_allclose(*(r["total_reward"] + r["total_regret"] for r in results))


def test_any_best_arm_counts_and_regret_uses_true_values():
    line = "env=bernoulli env.probabilities=[0.9,0.9,0.1,0.1] steps=500 replicates=20"
    result = run_interpreted(f"{line} agent=random")
    assert result.scalars["mean_optimal_action"] == pytest.approx(0.5, abs=0.02)
    suboptimal_counts = 500 * (1 - result.replicates["mean_optimal_action"])
    np.testing.assert_allclose(result.replicates["total_regret"], 0.8 * suboptimal_counts)
    assert result.scalars["best_arm_probability"] == 0.5


@pytest.mark.parametrize("env", ["bandit", "bernoulli"])
def test_every_arm_is_redrawn_after_change_every_steps(env):
    is_changed = np.diff(record_means(f"env={env} env.change_every=4", 12), axis=0) != 0
    assert np.flatnonzero(is_changed.any(axis=1)).tolist() == [3, 7]
    assert is_changed[[3, 7]].all()


def test_listed_means_are_shuffled():
    history = record_means("env.means=[1,2,3] env.change_every=1", 100)
    assert history[0].tolist() == [1, 2, 3] and (np.sort(history) == [1, 2, 3]).all()
    assert len(np.unique(history, axis=0)) == 6


@pytest.mark.parametrize("option", ["env.arms=3", "env.value_std=2"])
def test_listed_means_refuse_options_that_they_replace(option):
    with pytest.raises(InputError, match=r"env\.means"):
        compose_config(f"env.means=[1,2] {option}")


def test_the_recommendation_has_its_exact_probability():
    line = "env.means=[0,0.5] agent=explore_then_commit agent.pulls_per_arm=2 steps=4"
    expected = (1 + math.erf(0.5 / math.sqrt(2))) / 2
    scalars = run_interpreted(f"{line} replicates=600").scalars
    assert scalars["best_arm_probability"] == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(
    ("line", "optimum", "random_value"),
    [
        ("env=bandit", 1.5387527, 0),
        ("env.arms=2 env.value_mean=4 env.value_std=3", 4 + 3 / math.sqrt(math.pi), 4),
        ("env.means=[-1,-3]", -1, -2),
        ("env.drift_std=0.1", None, 0),
        ("env=bernoulli env.arms=4", 0.8, 0.5),
        ("env=linear_bandit env.arms=2 env.dimensions=1", math.sqrt(2) / math.pi, 0),
        ("env=penguins", 1, 1 / 3),
    ],
)
def test_reference_values(line, optimum, random_value):
    scalars = run_interpreted(f"{line} steps=1 replicates=1").scalars
    assert scalars.get("optimal_value") == pytest.approx(optimum)
    assert scalars["random_value"] == pytest.approx(random_value)


@pytest.mark.parametrize(
    ("line", "slope"),
    [
        ("env.means=[1,1,0.5,0] env.reward_std=2", 8 / 0.5 + 8 / 1),
        ("env=bernoulli env.probabilities=[0.5,0]", 0.5 / math.log(2)),
        ("env=bernoulli env.probabilities=[0.8,0.2]", 1 / math.log(4)),
        ("env=bernoulli env.probabilities=[1,0.5]", None),
        ("env=bernoulli env.probabilities=[0.8,0.2] env.change_every=5", None),
        ("env.means=[1,0] env.reward_std=0", None),
        ("env.means=[1,1]", None),
        ("env=bandit", None),
    ],
)
def test_the_lai_robbins_bound_is_given_where_it_applies(line, slope):
    curves = run_interpreted(f"{line} steps=10 replicates=1").reference_curves
    assert bool(curves) == bool(slope)
    if slope:
        expected = slope * np.log(np.arange(1, 11))
        np.testing.assert_allclose(curves["Lai-Robbins bound"]["regret"], expected)


@pytest.mark.parametrize(
    ("line", "y_labels"),
    [
        ("env=bandit", ["Reward", "Share of pulls"]),
        ("env.drift_std=0.1", ["Mean reward", "Share of pulls"]),
        ("env=bernoulli env.change_every=5", ["Mean reward", "Share of recommendations"]),
        ("env=penguins", ["Feature", "Share of pulls"]),
        ("env=linear_bandit agent=ucb", ["Share of pulls"]),
    ],
)
def test_the_learned_charts_suit_the_bandit(line, y_labels):
    config = compose_config(f"{line} compile=false steps=20 replicates=2")
    charts = create_learned_charts(config, config.make_env(), aggregate(simulate(config)).learned)
    assert [chart.y.label for chart in charts] == y_labels
    assert charts[-1].layers[0].vertices[:, 2, 1].sum() == pytest.approx(1)
