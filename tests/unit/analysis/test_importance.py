"""Importances on synthetic objectives, whose shares of variance are known."""

import math
from dataclasses import replace

import numpy as np
import pytest

from pipeline.analysis.importance import estimate_importances
from pipeline.config.schema.search_data import SearchRange
from pipeline.reporting.text.tuning import TUNING_COLUMNS, generate_tuning_rows
from tests.searches import run_study

UNIT = SearchRange(0.0, 1.0)
LEVELS = {"a": 0, "b": 1, "c": 0.3}
# The range of x, the objective of x and y, and the standard deviation of the noise.
OBJECTIVES = {
    "additive": (UNIT, lambda x, y: 2 * x + y, 0.1),
    "interacting": (UNIT, lambda x, y: (x - 0.5) * (y - 0.5), 0.01),
    "half noise": (UNIT, lambda x, y: x, 12**-0.5),
    "only noise": (UNIT, lambda x, y: 0, 1),
    "categorical": (SearchRange(choices=list(LEVELS)), lambda x, y: LEVELS[x] + 0.6 * y, 0.05),
    "log": (SearchRange(1e-4, 1.0, log=True), lambda x, y: 3 * y - (math.log10(x) + 2) ** 2, 0.1),
}
# step_size, epsilon and mean_reward, rounded, of 15 trials of Q-learning on Taxi.
TAXI = [
    (0.17, 0.116, -36), (0.21, 0.049, -25), (0.1, 0.082, -50), (0.11, 0.287, -81),
    (0.87, 0.021, -7), (0.92, 0.009, -6), (0.3, 0.003, -15), (0.02, 0.018, -168),
    (0.84, 0.328, -38), (0.06, 0.004, -76), (0.03, 0.37, -260), (0.87, 0.025, -7),
    (0.42, 0.008, -11), (0.54, 0.061, -12), (0.75, 0.009, -6),
]  # fmt: skip


def run_noisy_study(name, trial_count, seed, **options):
    """Also returns the true shares, for options that vary independently over the tried values."""
    (x_range, objective, noise_std), rng = OBJECTIVES[name], np.random.default_rng(seed)
    noise = noise_std * rng.standard_normal(trial_count)
    draws = iter(noise)
    study = run_study(
        {"x": x_range, "y": UNIT}, lambda x, y: objective(x, y) + next(draws), trial_count, seed,
        **options,
    )  # fmt: skip
    points = [trial.params for trial in study.trials]
    table = np.array([[objective(a["x"], b["y"]) for b in points] for a in points])
    effects = np.array([table.mean(axis=1).var(), table.mean(axis=0).var()])
    return study, effects / (table.var() + noise.var())


@pytest.mark.parametrize("startup_count", [40, 10], ids=["random", "tpe"])
@pytest.mark.parametrize("name", OBJECTIVES)
def test_an_importance_is_the_share_of_variance_that_an_option_explains(name, startup_count):
    for seed in range(2):
        study, expected = run_noisy_study(name, 40, seed, startup_count=startup_count)
        assert list(estimate_importances(study).values()) == pytest.approx(expected, abs=0.15)


def test_few_trials_attribute_no_noise_to_an_option():
    studies = [run_noisy_study("only noise", 12, seed)[0] for seed in range(20)]
    results = list(map(estimate_importances, studies))
    assert {} in results
    assert max(share for result in results for share in result.values()) < 0.3


def test_too_few_distinct_trials_or_equal_scores_give_no_importances():
    study, _ = run_noisy_study("additive", 8, 0)
    assert estimate_importances(study) == {}
    assert estimate_importances(replace(study, trials=study.trials * 5)) == {}
    assert estimate_importances(run_study({"x": UNIT}, lambda x: 1, 20)) == {}


@pytest.mark.parametrize(("direction", "sign"), [("maximize", 1), ("minimize", -1)])
def test_the_option_that_makes_trials_fail_is_important(direction, sign):
    def compute_objective(x, y):
        return math.nan if x > 0.5 else sign * (y > 0.1)

    ranges = {"x": UNIT, "y": UNIT}
    study = run_study(ranges, compute_objective, 60, direction=direction, startup_count=60)
    assert estimate_importances(study)["x"] > 0.6


def test_a_stored_study_without_importances_gets_them_from_its_trials():
    ranges = {
        "step_size": SearchRange(0.02, 1.0, log=True),
        "epsilon": SearchRange(0.003, 0.5, log=True),
    }
    study = run_study(ranges, lambda step_size, epsilon: 0, len(TAXI))
    trials = [
        replace(trial, params=dict(zip(ranges, params, strict=True)), value=value)
        for trial, (*params, value) in zip(study.trials, TAXI, strict=True)
    ]
    rows = generate_tuning_rows([replace(study, trials=trials)])
    step_size, epsilon = (row[TUNING_COLUMNS.index("importance")] for row in rows)
    assert step_size > 0.7 and epsilon < 0.2
