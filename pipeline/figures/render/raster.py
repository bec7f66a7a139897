"""Renders a run's charts as a PNG file.

Every job draws two figures, and Matplotlib's `Axes` spends most of a small job's time on creating
and measuring ticks. This renderer uses Matplotlib's primitives directly, and has no log y axis.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.transforms import Bbox

from pipeline.core.arrays import Floats
from pipeline.figures.chart import (
    Axis,
    Chart,
    Heatmap,
    Line,
    Polygons,
    Text,
    find_isolated_points,
)
from pipeline.figures.labels import format_log_tick, format_ticks, truncate_text, wrap_text
from pipeline.figures.render.canvas import Canvas, rasterize_text
from pipeline.figures.render.limits import create_locator, resolve_chart
from pipeline.figures.styles import BAND_ALPHA, GRID_COLOR, TEXT_COLOR, LineStyle

# In pixels.
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 290, 200, 70, 18, 26, 44
_COLOR_BAR, _TITLE_LINE, _CHARACTER = 58, 20, 7.2
_AXIS_STYLE, _GRID_STYLE = LineStyle(TEXT_COLOR, width=0.7), LineStyle(GRID_COLOR, width=0.7)


class _Plot(NamedTuple):
    canvas: Canvas
    box: Bbox  # in pixels
    x_limits: tuple[float, float]
    y_limits: tuple[float, float]

    def to_pixels(self, points: Floats) -> Floats:
        """Convert `points[..., (x, y)]` from data coordinates."""
        low, high = np.transpose([self.x_limits, self.y_limits])
        pixels: Floats = self.box.p0 + (points - low) / (high - low) * self.box.size
        return pixels


def render_png(title: str, charts: Sequence[Chart]) -> bytes:
    """Return `charts` in a grid under `title`."""
    sizes = [_compute_plot_size(chart) for chart in charts]
    has_bar = any(isinstance(layer, Heatmap) for chart in charts for layer in chart.layers)
    has_labels = any(chart.y.ticks != {} for chart in charts)
    left, bottom = (_LEFT, _BOTTOM) if has_labels else (14, 12)
    tick_labels = [label for chart in charts for label in (chart.y.ticks or {}).values()]
    left = max([left, *(rasterize_text(label).shape[1] + 30 for label in tick_labels)])
    cell_width = (
        left + max(_WIDTH, *(size[0] for size in sizes)) + (_COLOR_BAR if has_bar else _RIGHT)
    )
    cell_height = _TOP + max(size[1] for size in sizes) + bottom
    columns = 1 if cell_width > 2 * _WIDTH else 2 if len(charts) == 4 else min(3, len(charts))
    rows, width = -(-len(charts) // columns), columns * cell_width
    title_lines = wrap_text(title, int(width / 9.5))
    height = rows * cell_height + _TITLE_LINE * len(title_lines) + 8
    canvas = Canvas(width, height)
    for index, line in enumerate(title_lines):
        y = height - 6 - index * _TITLE_LINE
        canvas.draw_text(12, y, rasterize_text(line, 11, bold=True), "left", "top")
    for index, (chart, size) in enumerate(zip(charts, sizes, strict=True)):
        row, column = divmod(index, columns)
        y = (rows - row) * cell_height - _TOP - size[1]
        _draw_chart(canvas, Bbox.from_bounds(column * cell_width + left, y, *size), chart)
    return canvas.encode_png(exact_colors=has_bar)


def _compute_plot_size(chart: Chart) -> tuple[int, int]:
    if chart.aspect is None:
        return _WIDTH, _HEIGHT
    width = min(_WIDTH * (2.5 if chart.aspect < 0.5 else 1), _WIDTH / chart.aspect)
    return max(2, round(width)), max(2, round(width * chart.aspect))


def _convert_log_x(chart: Chart) -> Chart:
    """Return a chart of lines with log10(x) on a linear axis. Every x is at least 1."""
    lines = [line._replace(x=np.log10(line.x)) for line in chart.layers if isinstance(line, Line)]
    last_power = int(max(line.x.max() for line in lines))
    ticks = {float(power): format_log_tick(10.0**power) for power in range(last_power + 1)}
    return replace(chart, x=Axis(chart.x.label, ticks=ticks), layers=[*lines])


def _draw_chart(canvas: Canvas, box: Bbox, chart: Chart) -> None:
    chart = _convert_log_x(chart) if chart.x.scale == "log" else chart
    chart, x_limits, y_limits = resolve_chart(chart)
    plot = _Plot(canvas, box, x_limits, y_limits)
    title = truncate_text(chart.title, int(max(box.width, _WIDTH) / _CHARACTER))
    canvas.draw_text(box.x0, box.y1 + 4, rasterize_text(title, 9.5), "left", "bottom")
    if chart.x.ticks != {}:
        _draw_axes(plot, chart)
    for layer in chart.layers:
        canvas.clip_box = box
        match layer:
            case Line():
                _draw_line(plot, layer)
            case Polygons() if len(layer.vertices):
                vertices = plot.to_pixels(layer.vertices)
                canvas.fill_polygons(vertices, layer.color, layer.alpha, layer.edge_color)
            case Heatmap():
                _draw_heatmap(plot, layer)
            case Text():
                x, y = plot.to_pixels(np.array([layer.x, layer.y]))
                pixels = rasterize_text(layer.text, 8.5, layer.color, layer.bold)
                canvas.draw_text(x, y, pixels, layer.horizontal, layer.vertical)
    canvas.clip_box = None
    named = [layer for layer in chart.layers if isinstance(layer, Line) and layer.name]
    for index, line in enumerate(named):
        y = box.y1 - 10 - 16 * index
        canvas.draw_line(np.array([[box.x0 + 8, y], [box.x0 + 30, y]]), line.style)
        canvas.draw_text(box.x0 + 35, y, rasterize_text(truncate_text(line.name, 36), 8.5), "left")


def _select_ticks(axis: Axis, limits: tuple[float, float], max_intervals: int) -> dict[float, str]:
    if axis.ticks is not None:
        return axis.ticks
    values = list(create_locator(axis, max_intervals).tick_values(*limits))
    ticks = zip(values, format_ticks(values), strict=True)
    return {value: label for value, label in ticks if limits[0] <= value <= limits[1]}


def _draw_axes(plot: _Plot, chart: Chart) -> None:
    canvas, (left, bottom, right, top) = plot.canvas, plot.box.extents
    x_ticks = _select_ticks(chart.x, plot.x_limits, 5)
    y_ticks = _select_ticks(chart.y, plot.y_limits, 6)
    grid = [(np.nan, np.nan)]
    for value, label in x_ticks.items():
        x = np.interp(value, plot.x_limits, (left, right))
        grid += [(x, bottom), (x, top), grid[0]]
        canvas.draw_text(x, bottom - 4, rasterize_text(label), "center", "top")
    for value, label in y_ticks.items():
        y = np.interp(value, plot.y_limits, (bottom, top))
        grid += [(left, y), (right, y), grid[0]]
        canvas.draw_text(left - 4, y, rasterize_text(label), "right")
    canvas.draw_line(np.array(grid), _GRID_STYLE)
    canvas.draw_line(np.array([(left, top), (left, bottom), (right, bottom)]), _AXIS_STYLE)
    x_label, y_label = truncate_text(chart.x.label, 42), truncate_text(chart.y.label, 36)
    canvas.draw_text((left + right) / 2, bottom - 22, rasterize_text(x_label), "center", "top")
    indent = max((rasterize_text(label).shape[1] for label in y_ticks.values()), default=0)
    rotated = np.rot90(rasterize_text(y_label), -1)
    canvas.draw_text(left - indent - 8, (bottom + top) / 2, rotated, "right")


def _draw_line(plot: _Plot, line: Line) -> None:
    points = plot.to_pixels(np.column_stack([line.x, line.y]))
    is_finite = np.isfinite(line.y)
    if line.interval:
        low, high = (plot.to_pixels(np.column_stack([line.x, end])) for end in line.interval)
        has_interval = np.isfinite(low[:, 1] + high[:, 1])
        if line.discrete:
            bars = np.stack([low, high, np.full_like(low, np.nan)], axis=1).reshape(-1, 2)
            plot.canvas.draw_line(bars, line.style)
        elif has_interval.any():
            # Where there is no interval, the band has zero height.
            low, high = (
                np.where(has_interval[:, None], end, points)[is_finite] for end in (low, high)
            )
            outline = np.concatenate([low, high[::-1]])
            plot.canvas.fill_polygons(outline[None], line.style.color, BAND_ALPHA)
    if line.style.width:
        plot.canvas.draw_line(points, line.style)
    dots = is_finite if line.discrete else find_isolated_points(line.y)
    if dots.any():
        plot.canvas.draw_dots(points[dots], line.style.color, 3 if dots.sum() < 50 else 1.5)


def _draw_heatmap(plot: _Plot, heatmap: Heatmap) -> None:
    """Fill the plot, whose limits are the heat map's extent, and draw the color bar beside it."""
    canvas, box = plot.canvas, plot.box
    scale = np.log if heatmap.log else np.asarray
    low, high = scale(heatmap.color_limits)
    colors = colormaps["viridis"]((scale(heatmap.values) - low) / (high - low), bytes=True)
    for axis, pixel_count in enumerate((int(box.height), int(box.width))):
        colors = colors.take(np.arange(pixel_count) * colors.shape[axis] // pixel_count, axis)
    canvas.draw_image(box.x0, box.y0, colors)
    bar_height = max(int(box.height), 30)
    gradient = colormaps["viridis"](np.linspace(0, 1, bar_height)[:, None], bytes=True)
    canvas.draw_image(box.x1 + 6, box.y1 - bar_height, gradient.repeat(10, axis=1))
    interval_count = min(5, bar_height // 30)
    if heatmap.log:
        values = np.exp(np.linspace(low, high, interval_count + 1))
        ticks = {value: format_log_tick(float(f"{value:.2g}")) for value in values}
    else:
        ticks = _select_ticks(Axis(), heatmap.color_limits, interval_count + 1)
    for value, label in ticks.items():
        y = np.interp(scale(value), (low, high), (box.y1 - bar_height, box.y1))
        canvas.draw_text(box.x1 + 19, y, rasterize_text(label, 8.5), "left")
