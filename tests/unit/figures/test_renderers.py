import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps
from matplotlib.font_manager import findSystemFonts
from PIL import Image

from pipeline.analysis.curves import Band
from pipeline.config.schema.report_options import ReportOptions
from pipeline.figures.chart import (
    Axis,
    Chart,
    FigureSpec,
    Heatmap,
    Line,
    Polygons,
)
from pipeline.figures.charts.layers import create_band_line
from pipeline.figures.render.limits import fit_limits
from pipeline.figures.render.matplotlib_figure import lay_out_figure
from pipeline.figures.render.raster import rasterize_text, render_png
from pipeline.figures.styles import LineStyle

RED = LineStyle("#ff0000")


def decode_png(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB")).astype(int)


def render_raster(charts):
    return decode_png(render_png(FigureSpec([charts])))


def render_matplotlib(charts):
    layout = lay_out_figure(FigureSpec([charts]), ReportOptions())
    return decode_png(layout.figure.render_file("png"))


def find_color(pixels, color):
    """Return the [pixel, (row, column)] that have about the RGB `color`."""
    return np.argwhere(np.abs(pixels - color).max(axis=2) < 25)


def locate_red_pixels(render, x_axis, line):
    """Return them as [pixel, (x, y)] fractions of the plot, whose y axis spans 0 to 10."""
    left, right = x_axis.limits
    background = Polygons(
        np.array([[(left, 0), (right, 0), (right, 10), (left, 10)]], float), "#0000ff"
    )
    pixels = render([Chart("", x_axis, Axis("", (0, 10)), [background, line])])
    plot_area = find_color(pixels, (0, 0, 255))
    red = np.argwhere(pixels[..., 0] - pixels[..., 1] > 100)
    rows, columns = ((red - plot_area.min(axis=0)) / np.ptp(plot_area, axis=0)).T
    return np.column_stack([columns, 1 - rows])


each_renderer = pytest.mark.parametrize("render", [render_raster, render_matplotlib])


@each_renderer
@pytest.mark.parametrize(
    ("x_axis", "x"), [(Axis("", (0, 10)), 2.5), (Axis("", (1, 1e4), "log"), 10.0)]
)
def test_an_isolated_point_is_drawn_at_its_coordinates(render, x_axis, x):
    fractions = locate_red_pixels(render, x_axis, Line(np.array([x]), np.array([8.0]), RED))
    assert fractions.mean(axis=0) == pytest.approx([0.25, 0.8], abs=0.01)


@each_renderer
def test_an_error_bar_spans_its_interval(render):
    x, y, low, high = np.array([[5.0], [4], [1], [9]])
    line = Line(x, y, RED._replace(width=4), interval=(low, high), discrete=True)
    heights = locate_red_pixels(render, Axis("", (0, 10)), line)[:, 1]
    assert [heights.min(), heights.max()] == pytest.approx([0.1, 0.9], abs=0.015)


@each_renderer
def test_a_heat_map_has_its_first_row_at_the_bottom(render):
    heatmap = Heatmap(np.array([[1.0], [0.0]]), (0, 1, 0, 2), (0, 1))
    pixels = render([Chart("", Axis("", (0, 1)), Axis("", (0, 2)), [heatmap])])
    # The color bar has the opposite order, and too few pixels to move a median.
    first_row, second_row = (
        np.median(find_color(pixels, colormaps["viridis"](value, bytes=True)[:3])[:, 0])
        for value in (1.0, 0.0)
    )
    assert first_row > second_row  # the rows of an image count from the top


def test_every_chart_of_a_figure_is_drawn():
    square = np.array([[(0, 0), (1, 0), (1, 1), (0, 1)]], float)
    colors = [
        (255 * (index & 1), 100 * (index >> 1 & 1), 200 * (index >> 2)) for index in range(1, 8)
    ]
    layers = [Polygons(square, "#" + bytes(color).hex()) for color in colors]
    pixels = render_raster([Chart("", Axis(), Axis(), [layer]) for layer in layers])
    areas = [len(find_color(pixels, color)) for color in colors]
    assert min(areas) > 0.95 * max(areas) > 10_000


@given(
    st.lists(st.floats(-1e150, 1e150) | st.just(np.nan), min_size=1, max_size=6), st.floats(0, 1e9)
)
def test_any_curve_is_drawn_within_its_limits(values, margin):
    band = Band(np.arange(1, len(values) + 1), np.array(values), np.full(len(values), margin))
    chart = Chart("", Axis(integer=True), Axis(), [create_band_line(band, RED)])
    low, high = fit_limits(chart, vertical=True)
    assert low < high and not ((band.mean < low) | (band.mean > high)).any()
    assert render_png(FigureSpec([[chart]])).startswith(b"\x89PNG")


@pytest.mark.parametrize("pair", ["学習", "ひら", "한국"])
def test_east_asian_characters_have_their_own_glyphs(pair, need):
    need(any("CJK" in path for path in findSystemFonts()), "a CJK font")
    # The fallback font draws the same box for all characters of a script.
    assert rasterize_text(pair[0]).tobytes() != rasterize_text(pair[1]).tobytes()
