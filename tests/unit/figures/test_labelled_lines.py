"""A line of a sensitivity figure, and a heat map, hold the settings of one label."""

from dataclasses import replace

import pytest

from pipeline.figures.chart import Line
from pipeline.figures.charts.comparison.catalog import build_figure_specs
from pipeline.reporting.options import apply_labels
from tests.comparisons import create_comparison, create_task


def create_labelled_task(rows, **env):
    """`rows` holds each setting's label and agent options. A unique label is its name."""
    panel, observations = create_task([options for _, options in rows], range(len(rows)), env)
    labels = [label for label, _ in rows]
    settings = []
    for setting, label in zip(panel.settings, labels, strict=True):
        name = label if labels.count(label) == 1 else f"{label} ({setting.name})"
        config = setting.config | {"label": label}
        settings.append(replace(setting, name=name, config=config, run_ids=[f"{name} {env}"]))
    return replace(panel, settings=settings), observations


def build_figures(*tasks, **report):
    return build_figure_specs(apply_labels(create_comparison(*tasks, **report)))


def get_lines(*tasks, **report):
    chart = build_figures(*tasks, **report)["sensitivity"].groups[0][0]
    return {line.name: line.x.tolist() for line in chart.layers if isinstance(line, Line)}


def test_tuned_settings_of_one_agent_are_not_joined():
    task = create_labelled_task([("A", {"c": 1}), ("B", {"c": 2}), ("C", {"c": 3})])
    assert "sensitivity" not in build_figures(task)
    assert get_lines(task, x="agent.c") == {"A": [1], "B": [2], "C": [3]}


def test_tuned_settings_form_no_heat_map():
    rows = [(f"{c}{n}", {"c": c, "n": n}) for c in (1, 2) for n in (1, 2)]
    assert "heatmap" not in build_figures(create_labelled_task(rows))


def test_each_label_has_its_own_heat_map_and_lines():
    grids = {"A": (1, 2), "B": (3, 4)}
    task = create_labelled_task(
        [(label, {"c": c, "n": n}) for label in grids for c in grids[label] for n in (1, 2)]
    )
    assert [chart.title[-1] for (chart,) in build_figures(task)["heatmap"].groups] == ["A", "B"]
    expected = {f"{label} n={n}": list(grids[label]) for label in grids for n in (1, 2)}
    assert get_lines(task, x="agent.c") == expected


@pytest.mark.parametrize(("labels", "name"), [(None, "A"), ({"A": "Renamed"}, "Renamed")])
def test_a_setting_that_was_tuned_for_each_size_is_one_line(labels, name):
    tasks = [
        create_labelled_task([("A", {"c": first}), ("B", {"c": second})], size=size)
        for size, first, second in [(4, 1, 2), (6, 2, 1), (8, 1, 3)]
    ]
    assert get_lines(*tasks, x="env.size", labels=labels) == {name: [4, 6, 8], "B": [4, 6, 8]}


def test_a_label_has_a_line_for_each_value_of_another_task_option():
    tasks = [
        create_labelled_task([("A", {"c": size + wind}), ("B", {"c": 0})], size=size, wind=wind)
        for size in (4, 6)
        for wind in (0, 1)
    ]
    expected = {f"{label} wind={wind}": [4, 6] for label in "AB" for wind in (0, 1)}
    assert get_lines(*tasks, x="env.size") == expected


def test_different_agents_are_not_joined():
    task = create_task([{"name": "a", "c": 1}, {"name": "b", "c": 2}], [1, 2])
    assert get_lines(task, x="agent.c") == {"agent=a": [1], "agent=b": [2]}


@pytest.mark.parametrize("key", ["agent.code", "agent.package_version"])
@pytest.mark.parametrize("x", [None, "agent.c"])
def test_two_code_versions_are_two_lines(key, x):
    panel, observations = create_task([{"c": c} for c in range(1, 7)], range(6))
    settings = [
        replace(setting, versions=((key, "old" if index < 3 else "new"),))
        for index, setting in enumerate(panel.settings)
    ]
    lines = get_lines((replace(panel, settings=settings), observations), x=x)
    assert sorted(lines.values()) == [[1, 2, 3], [4, 5, 6]]
    assert all(("=old" in name) == (values[0] == 1) for name, values in lines.items())
