import numpy as np
import pytest

from pipeline.analysis.curves import Band
from pipeline.core.bandit import ContextualBandit
from pipeline.core.capabilities import GridLayout
from pipeline.core.metrics import MetricSpec, create_schema
from pipeline.figures.chart import Heatmap, Line, Polygons, ReferenceLine, Text
from pipeline.figures.charts.layers import create_band_line
from pipeline.figures.charts.run.arms import create_bandit_charts
from pipeline.figures.charts.run.curves import create_curve_charts
from pipeline.figures.charts.run.grid import create_grid_charts
from pipeline.figures.styles import LineStyle

RED = LineStyle("#ff0000")


def test_every_declared_metric_and_the_evaluation_get_a_chart():
    specs = [MetricSpec(name, "mean", "minimize", name.title()) for name in ("reward", *"abcde")]
    band = Band(np.arange(1, 6), np.arange(5.0), np.ones(5))
    bands = {spec.name: band for spec in specs} | {"e": Band(band.steps, band.mean * np.nan, None)}
    schema, theory = create_schema(tuple(specs), "policy_value"), {"Bound": {"b": band}}
    charts = create_curve_charts(schema, "steps", bands, band, {"optimal_value": 9}, theory)
    assert [chart.y.label for chart in charts] == ["Reward", *"ABCDE", "policy_value"]
    assert [len(chart.select_layers(ReferenceLine)) for chart in charts] == [1, 0, 0, 0, 0, 0, 1]
    assert [line.name for line in charts[2].select_layers(Line)] == ["", "Bound"]
    assert charts[5].select_layers(Text)[0].text == "No value was recorded"
    assert charts[6].select_layers(Line)[0].interval[1].tolist() == [1, 2, 3, 4, 5]


def test_a_line_bridges_short_gaps_but_not_long_ones():
    mean = np.arange(100.0)
    mean[1::2] = mean[40:70] = np.nan
    line = create_band_line(Band(np.arange(100), mean, None), RED)
    assert line.x[np.isnan(line.y)].tolist() == [39] and np.isfinite(line.y).sum() == 35


def test_many_features_are_reduced_to_those_that_tell_the_arms_apart():
    names = [f"x{index}" for index in range(40)]
    env = ContextualBandit(arms=2, observation_size=40)
    env.feature_names = names
    weights = np.stack([np.full(40, 50.0), 50 + np.arange(40.0)[::-1]])
    arrays = {"arm_shares": np.full(2, 0.5), "best_weights": weights}
    chart = create_bandit_charts(None, env, arrays)[0]
    assert list(chart.y.ticks.values()) == names[15::-1]
    np.testing.assert_array_equal(chart.layers[0].values, weights.T[15::-1])


def test_grids_of_one_quantity_share_a_color_scale_that_ignores_walls():
    layout = GridLayout(np.array([list("SWF"), list("FFG")]), [(1, 0), (0, 1)])
    learned, optimal = np.array([1.0, 99, 2, 3, 4, 99]), np.array([5.0, 99, 6, 7, 8, 99])
    only_first_state_moves_down = np.zeros((6, 2))
    only_first_state_moves_down[0, 1] = 1
    panels = {"a": (learned, only_first_state_moves_down), "b": (optimal, None)}
    charts = create_grid_charts(layout, panels, None)
    assert [chart.select_layers(Heatmap)[0].color_limits for chart in charts] == [(1, 8)] * 2
    _, walls, arrows = charts[0].select_layers(Polygons)
    assert walls.vertices.mean(axis=1) == pytest.approx(np.array([[1, 0]]))
    assert arrows.vertices[0, 3] == pytest.approx([0, -0.48])  # the tip
