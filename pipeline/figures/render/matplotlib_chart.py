"""Draws one chart on a Matplotlib Axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import axis as mpl_axis
from matplotlib import rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.typing import LineStyleType
from numpy.typing import ArrayLike

from pipeline.figures.chart import Axis, Chart, Heatmap, Layer, Line, Polygons, Text
from pipeline.figures.labels import truncate_text
from pipeline.figures.render.limits import resolve_chart
from pipeline.figures.render.ticks import LinearFormatter, create_tickers
from pipeline.figures.styles import BAND_ALPHA, MUTED, LineStyle

CHARACTER_WIDTH = 0.6  # in units of the font size
_MARKER_SIZES = {"*": 1.0, "8": 0.5, "x": 0.55, "D": 0.32}  # in units of the font size
_STRIPE_COLOR = "#f4f4f4"
_MARKER_SPACING = 8  # markers along a curve


def create_line_artist(
    style: LineStyle, x: ArrayLike = (), y: ArrayLike = (), **properties: Any
) -> Line2D:
    dashes: LineStyleType = (0, style.dashes) if style.dashes else "solid"
    return Line2D(
        x,
        y,
        color=style.color,
        alpha=style.alpha,
        linewidth=style.width,
        linestyle=dashes if style.width else "none",
        solid_capstyle="butt",
        marker=style.marker,
        markersize=_MARKER_SIZES.get(style.marker, 0.4) * rcParams["font.size"],
        **properties,
    )


def draw_chart(axes: Axes, chart: Chart, width: float, height: float) -> None:
    """Draw the layers and ticks of `chart`. `width` and `height` are the plot's, in font sizes."""
    chart = resolve_chart(chart)
    axes.set_autoscale_on(False)
    for axis, set_scale in (chart.x, axes.set_xscale), (chart.y, axes.set_yscale):
        if axis.scale != "linear":
            options = {"linear_width": axis.linear_threshold} if axis.scale == "asinh" else {}
            set_scale(axis.scale, **options)
    axes.set(xlim=chart.x.limits, ylim=chart.y.limits)
    _set_ticks(axes.xaxis, chart.x, width / CHARACTER_WIDTH)
    if chart.row_count is None:
        _set_ticks(axes.yaxis, chart.y, height)
    else:
        _draw_row_labels(axes, chart.y.ticks or {}, int(width / CHARACTER_WIDTH))
    layers = _join_muted_lines(chart.layers)
    curves = [layer for layer in layers if isinstance(layer, Line) and layer.name]
    phases = {id(line): (index + 0.5) / len(curves) for index, line in enumerate(curves)}
    for layer in layers:
        match layer:
            case Line():
                _draw_line(axes, layer, phases.get(id(layer), 0), len(curves) > 1)
            case Polygons(vertices, color, edge_color, alpha):
                polygons = PolyCollection(list(vertices), facecolors=color, alpha=alpha)
                polygons.set_edgecolor(edge_color or "none")
                axes.add_collection(polygons, autolim=False)
            case Heatmap():
                _draw_heatmap(axes, layer)
            case Text(x, y, text, color, horizontal, vertical):
                axes.text(
                    x, y, text, color=color, ha=horizontal, va=vertical, size="small", zorder=5
                )


def _join_muted_lines(layers: Sequence[Layer]) -> list[Layer]:
    """One artist draws the hundreds of muted lines of a large sweep many times faster."""
    muted = {
        id(layer): layer for layer in layers if isinstance(layer, Line) and layer.style == MUTED
    }
    if not muted:
        return list(layers)
    x = np.concatenate([np.append(line.x, np.nan) for line in muted.values()])
    y = np.concatenate([np.append(line.y, np.nan) for line in muted.values()])
    return [Line(x, y, MUTED), *(layer for layer in layers if id(layer) not in muted)]


def _set_ticks(target: mpl_axis.Axis, axis: Axis, length: float) -> None:
    """`length` is in characters for an x axis, and in lines of text for a y axis."""
    is_horizontal = isinstance(target, mpl_axis.XAxis)
    label_length = max(map(len, (axis.ticks or {}).values()), default=0)
    label_size, interval_size = (label_length + 1, 6) if is_horizontal else (1.5, 2.2)
    interval_count = int(np.clip(length / interval_size, 3, 7))
    locator, formatter = create_tickers(axis, interval_count, label_size / length)
    target.set(major_locator=locator, major_formatter=formatter, minor_locator=ticker.NullLocator())


def _draw_row_labels(axes: Axes, labels: dict[float, str], max_columns: int) -> None:
    """Labels inside the plot need no margin, so that the chart fits a column or a phone."""
    axes.yaxis.set_major_locator(ticker.NullLocator())
    axes.spines["left"].set_visible(False)
    stripes = [[(0, y - 0.17), (1, y - 0.17), (1, y + 0.83), (0, y + 0.83)] for y in labels][::2]
    transform = axes.get_yaxis_transform()
    axes.add_collection(
        PolyCollection(stripes, facecolors=_STRIPE_COLOR, transform=transform, zorder=0),
        autolim=False,
    )
    for y, label in labels.items():
        text = truncate_text(label, int(1.1 * max_columns))
        axes.text(
            0.01, y + 0.52, text, transform=transform, size=0.9 * rcParams["font.size"], zorder=5
        )


def _draw_line(axes: Axes, line: Line, phase: float, has_curve_markers: bool) -> None:
    """`phase`, from 0 to 1, offsets the markers along a curve from those of the other curves."""
    style, order = line.style, 1.6 if line.style == MUTED else 3
    if bars := line.create_error_bars():
        axes.add_line(create_line_artist(bars.style, bars.x, bars.y, zorder=2))
    elif line.interval:
        fill = axes.fill_betweenx if line.horizontal_interval else axes.fill_between
        position, alpha = line.y if line.horizontal_interval else line.x, BAND_ALPHA * style.alpha
        fill(position, *line.interval, color=style.color, alpha=alpha, lw=0, zorder=2)
    is_marked = line.find_marked_points()
    if has_curve_markers and style.marker:
        spacing = max(1, len(line.y) // _MARKER_SPACING)
        is_marked[int(phase * spacing) :: spacing] = True
    style = style._replace(marker=(style.marker or "o") if is_marked.any() else "")
    properties = {"markevery": is_marked, "zorder": order, "label": line.name or None}
    axes.add_line(create_line_artist(style, line.x, line.y, **properties))


def _draw_heatmap(axes: Axes, heatmap: Heatmap) -> None:
    (left, right, bottom, top), (rows, columns) = heatmap.extent, heatmap.values.shape
    x, y = np.linspace(left, right, columns + 1), np.linspace(bottom, top, rows + 1)
    low, high = heatmap.color_limits
    axes.grid(False)
    mesh = axes.pcolormesh(x, y, heatmap.values, cmap="viridis", vmin=low, vmax=high)
    bar = axes.figure.colorbar(mesh, cax=axes.inset_axes((1.02, 0, 0.04, 1)), label=heatmap.label)
    bar.formatter = LinearFormatter()
