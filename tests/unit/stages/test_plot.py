import io
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.font_manager import findSystemFonts
from PIL import Image

from pipeline.analysis.curves import Band
from pipeline.core.capabilities import GridLayout
from pipeline.core.metrics import MetricSpec, create_schema
from pipeline.figures.chart import Axis, Chart, Heatmap, Line, Polygons, ReferenceLine, Text
from pipeline.figures.charts.run.arms import create_bandit_charts
from pipeline.figures.charts.run.curves import create_band_line, create_curve_charts
from pipeline.figures.charts.run.grid import create_grid_charts
from pipeline.figures.labels import format_ticks, wrap_text
from pipeline.figures.render.canvas import rasterize_text
from pipeline.figures.render.limits import create_locator, fit_limits, resolve_chart
from pipeline.figures.render.raster import render_png
from pipeline.figures.styles import LineStyle
from pipeline.stages.aggregate import aggregate
from pipeline.stages.moving_average import moving_average
from pipeline.stages.plot import plot
from pipeline.stages.simulate import simulate
from tests.helpers import compose_config

RED = LineStyle("#ff0000")


def decode_png(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB")).astype(int)


def plot_run(name, line):
    simulation = simulate(compose_config(f"{line} compile=false"))
    totals = aggregate(simulation)
    bands = moving_average(totals.curves, 5, totals.schema)
    figures = plot(name, simulation.config, simulation.env, totals, bands)
    return {file_name: figure.render_png() for file_name, figure in figures.items()}


def list_layers(chart, kind):
    return [layer for layer in chart.layers if isinstance(layer, kind)]


@pytest.mark.parametrize(
    "line",
    [
        "steps=1 replicates=1 env.arms=1 env.reward_std=0",
        "env.arms=500 steps=20 replicates=3",
        "env=bernoulli steps=20 replicates=3",
        "env=frozenlake agent=q_learning episodes=1 replicates=1 env.map=[SG]",
        "env=cliffwalking agent=q_learning episodes=2 replicates=2 evaluation.points=2",
        "env=taxi agent=q_learning episodes=2 replicates=2",
    ],
)
def test_a_run_has_its_curves_and_what_it_learned(line):
    files = plot_run(r"$\bad{ name", line)
    assert files.keys() == {"curves.png", "learned.png"}
    for file in files.values():
        pixels = decode_png(file)
        assert (pixels[0, 0] == 255).all() and np.ptp(pixels, axis=2).max() > 50


def test_a_figure_does_not_depend_on_the_previous_one():
    expected = plot_run("a", "steps=20 replicates=3")
    plot_run("b", "steps=90 replicates=1 env.arms=40 env.value_mean=1e7")
    assert plot_run("a", "steps=20 replicates=3") == expected


def test_data_are_drawn_at_their_coordinates():
    square = np.array([[(0, 0), (10, 0), (10, 10), (0, 10)]], float)
    point = Line(np.array([2.5]), np.array([8.0]), RED)
    chart = Chart("", Axis("", (0, 10)), Axis("", (0, 10)), [Polygons(square, "#0000ff"), point])
    pixels = decode_png(render_png("", [chart]))
    plot_area = np.argwhere(pixels[..., 2] - pixels[..., 0] > 200)
    center = np.argwhere(pixels[..., 0] - pixels[..., 2] > 200).mean(axis=0)
    fractions = (center - plot_area.min(axis=0)) / np.ptp(plot_area, axis=0)
    assert fractions == pytest.approx([0.2, 0.25], abs=0.01)  # from the top, and from the left


def test_a_heat_map_has_its_first_row_at_the_bottom():
    heatmap = Heatmap(np.array([[0.0], [1.0]]), (0, 1, 0, 2), (0, 1))
    pixels = decode_png(render_png("", [Chart("", Axis("", (0, 1)), Axis("", (0, 2)), [heatmap])]))
    assert pixels[60, 150, 1] > 200 > 50 > pixels[200, 150, 1]  # viridis: yellow above purple


@given(
    st.lists(st.floats(-1e150, 1e150) | st.just(np.nan), min_size=1, max_size=6), st.floats(0, 1e9)
)
def test_any_curve_is_drawn_within_its_limits(values, margin):
    band = Band(np.arange(1, len(values) + 1), np.array(values), np.full(len(values), margin))
    chart = Chart("", Axis(integer=True), Axis(), [create_band_line(band, RED)])
    low, high = fit_limits(chart, vertical=True)
    assert low < high and not ((band.mean < low) | (band.mean > high)).any()
    assert render_png("", [chart]).startswith(b"\x89PNG")


@given(st.floats(-1e12, 1e12), st.floats(1e-9, 1))
def test_tick_labels_state_their_values(low, relative_span):
    span = relative_span * max(abs(low), 1e-12)
    ticks = create_locator(Axis(), 6).tick_values(low, low + span)
    exponents = str.maketrans({"k": "e3", "M": "e6", "G": "e9"})
    parsed = [float(label.translate(exponents)) for label in format_ticks(list(ticks))]
    assert parsed == pytest.approx(ticks, abs=0.01 * (ticks[1] - ticks[0]), rel=0)


def test_every_declared_metric_and_the_evaluation_get_a_chart():
    specs = [MetricSpec(name, "mean", "minimize", name.title()) for name in ("reward", *"abcde")]
    band = Band(np.arange(1, 6), np.arange(5.0), np.ones(5))
    bands = {spec.name: band for spec in specs} | {"e": Band(band.steps, band.mean * np.nan, None)}
    schema, theory = create_schema(tuple(specs), "policy_value"), {"Bound": {"b": band}}
    charts = create_curve_charts(schema, "steps", bands, band, {"optimal_value": 9}, theory)
    assert [chart.y.label for chart in charts] == ["Reward", *"ABCDE", "policy_value"]
    assert [len(list_layers(chart, ReferenceLine)) for chart in charts] == [1, 0, 0, 0, 0, 0, 1]
    assert [line.name for line in list_layers(charts[2], Line)] == ["", "Bound"]
    assert list_layers(charts[5], Text)[0].text == "No value was recorded"
    assert list_layers(charts[6], Line)[0].interval[1].tolist() == [1, 2, 3, 4, 5]
    assert decode_png(render_png("", charts)).shape[0] > 3 * 200


def test_a_line_bridges_short_gaps_but_not_long_ones():
    mean = np.arange(100.0)
    mean[1::2] = mean[40:70] = np.nan
    line = create_band_line(Band(np.arange(100), mean, None), RED)
    assert line.x[np.isnan(line.y)].tolist() == [39] and np.isfinite(line.y).sum() == 35


def test_a_distant_optional_reference_is_named_without_widening_the_axis():
    line = Line(np.arange(2), np.array([0.0, 10.0]), RED)
    references = ReferenceLine("Optimum", 50), ReferenceLine("Random", -900, optional=True)
    chart, _, (low, high) = resolve_chart(Chart("", Axis(), Axis(), [line, *references]))
    assert -10 < low < 0 and 50 < high < 60
    assert [text.text for text in list_layers(chart, Text)] == [
        "Optimum",
        "Random: -900 (off scale)",
    ]


@pytest.mark.parametrize(("level", "alignment"), [(0.4, "top"), (-0.4, "bottom"), (5, "bottom")])
def test_a_reference_label_avoids_a_curve_beside_its_line(level, alignment):
    x = np.arange(50.0)
    layers = [Line(x, x / 5, RED), Line(x, np.full(50, level), RED), ReferenceLine("Random", 0)]
    (text,) = list_layers(resolve_chart(Chart("", Axis(), Axis(), layers))[0], Text)
    assert text.vertical == alignment


def test_one_wide_point_of_a_band_does_not_widen_the_axis():
    y, margins = np.linspace(0, 1, 500), np.r_[5, np.full(499, 0.05)]
    line = Line(np.arange(500), y, RED, interval=(y - margins, y + margins))
    low, high = resolve_chart(Chart("", Axis(), Axis(), [line]))[2]
    assert -0.1 < low < -0.05 and 1.05 < high < 1.1


def test_many_features_are_reduced_to_those_that_tell_the_arms_apart():
    names = [f"x{index}" for index in range(40)]
    env = SimpleNamespace(actions=2, observation_size=40, feature_names=names)
    weights = np.stack([np.full(40, 50.0), 50 + np.arange(40.0)[::-1]])
    arrays = {"arm_shares": np.full(2, 0.5), "best_weights": weights}
    chart = create_bandit_charts(None, env, arrays)[0]
    assert list(chart.y.ticks.values()) == names[15::-1]
    np.testing.assert_array_equal(chart.layers[0].values, weights.T[15::-1])


def test_a_budget_is_not_wrapped():
    assert wrap_text("dataset, 1,797 steps", 16) == ["dataset,", "1,797 steps"]


def test_grids_of_one_quantity_share_a_color_scale_that_ignores_walls():
    layout = GridLayout(np.array([list("SWF"), list("FFG")]), [(1, 0), (0, 1)])
    learned, optimal = np.array([1.0, 99, 2, 3, 4, 99]), np.array([5.0, 99, 6, 7, 8, 99])
    only_first_state_moves_down = np.zeros((6, 2))
    only_first_state_moves_down[0, 1] = 1
    panels = {"a": (learned, only_first_state_moves_down), "b": (optimal, None)}
    charts = create_grid_charts(layout, panels, None)
    assert [list_layers(chart, Heatmap)[0].color_limits for chart in charts] == [(1, 8)] * 2
    _, walls, arrows = list_layers(charts[0], Polygons)
    assert walls.vertices.mean(axis=1) == pytest.approx(np.array([[1, 0]]))
    assert arrows.vertices[0, 3] == pytest.approx([0, -0.48])  # the tip


@pytest.mark.parametrize("pair", ["学習", "ひら", "한국"])
def test_east_asian_characters_have_their_own_glyphs(pair, need):
    need(any("CJK" in path for path in findSystemFonts()), "a CJK font")
    # The fallback font draws the same box for all characters of a script.
    assert rasterize_text(pair[0]).tobytes() != rasterize_text(pair[1]).tobytes()
