"""Runs a study on a Python function, in place of simulations."""

import math

from pipeline.config.schema.search_data import SearchPlan, StudyPlan, StudyResult, TrialResult
from pipeline.execution.tuning.studies import Study


def run_study(
    ranges, objective, trial_count, seed=0, direction="maximize", startup_count=10, batch_size=1
):
    """`objective` takes the options by keyword, and returns NaN for a failed trial."""
    plan = StudyPlan("setting", "task", "", "", [{"seed": seed}], ranges, {}, direction)
    sampler = {"_target_": "optuna.samplers.TPESampler", "n_startup_trials": startup_count}
    search = SearchPlan([plan], trial_count, startup_count, batch_size, sampler, None, True)
    study, trials = Study(search, plan), []
    while batch := study.propose_batch():
        for number, params in batch:
            study.report_objective(number, value := float(objective(**params)))
            trials.append(TrialResult(params, None if math.isnan(value) else value, "id"))
    return StudyResult("setting", "task", "score", direction, ranges, trials, None, None, {})
