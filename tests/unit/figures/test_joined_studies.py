from dataclasses import replace

from pipeline.config.schema.search_data import SearchRange
from pipeline.figures.charts.comparison.tuning import build_tuning
from tests.comparisons import create_benchmark


def test_studies_of_one_setting_with_different_choices_get_separate_charts():
    comparison = create_benchmark()
    study = comparison.tuning.studies[0]
    other = replace(
        study,
        task="other",
        ranges={"agent.mode": SearchRange(choices=["c", "d"])},
        trials=[replace(trial, params={"agent.mode": "c"}) for trial in study.trials],
    )
    tuning = replace(comparison.tuning, studies=[study, other])
    groups = build_tuning(replace(comparison, tuning=tuning)).groups
    assert [list(group[-1].x.ticks.values()) for group in groups] == [["a", "b"], ["c", "d"]]
