"""How a study reacts to trials that fail."""

import math

import pytest

from pipeline.config.schema.search_data import SearchPlan, SearchRange, StudyPlan
from pipeline.execution.tuning.studies import Study
from tests.searches import run_study

RANGES = {"rate": SearchRange(0.01, 10.0, log=True), "other": SearchRange(0.0, 1.0)}


@pytest.mark.parametrize(("direction", "sign"), [("maximize", 1), ("minimize", -1)])
@pytest.mark.parametrize("limit", [1, 0.2, 0.04])
def test_a_study_leaves_a_failing_region_even_if_the_optimum_borders_on_it(direction, sign, limit):
    def compute_objective(rate, other):
        return math.nan if rate > limit else sign * (math.log(rate) + 0.1 * other)

    for seed in range(6):
        study = run_study(RANGES, compute_objective, 30, seed, direction, batch_size=1 + seed % 2)
        assert len(study.trials) == 30
        assert sum(trial.value is None for trial in study.trials[-15:]) <= 7
        assert max(t.params["rate"] for t in study.trials if t.value is not None) > limit / 2


@pytest.mark.parametrize("batch_size", [1, 2, 16])
@pytest.mark.parametrize(("message", "expected_count"), [("no module", 5), ("bad {rate}", 10)])
def test_errors_stop_a_study_whatever_its_batch_size(batch_size, message, expected_count):
    plan = StudyPlan("", "", "", "", [{"seed": 0}], RANGES, {}, "maximize")
    sampler = {"_target_": "optuna.samplers.TPESampler"}
    study = Study(SearchPlan([plan], 50, batch_size, batch_size, sampler, None, True), plan)
    while batch := study.propose_batch():
        for number, params in batch:
            study.report_objective(number, math.nan)
            study.errors.append(message.format(**params))
    assert study.is_stopped and len(study.errors) == expected_count
