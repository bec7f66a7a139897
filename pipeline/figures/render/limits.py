"""Fits a chart's axis limits to its layers, and positions the layers that depend on them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.ticker import MaxNLocator

from pipeline.core.arrays import Array
from pipeline.figures.chart import (
    Axis,
    Chart,
    EdgeMarkers,
    Heatmap,
    Layer,
    Line,
    Polygons,
    ReferenceLine,
    Text,
)
from pipeline.figures.labels import format_plain_number
from pipeline.figures.styles import REFERENCE, REFERENCE_COLOR

_PADDING = 0.04  # of the data's range, at each end
_SPIKE_SHARE = 0.01  # of a band's points, which may lie outside the axis
_LABEL_WIDTH, _LABEL_HEIGHT = 0.3, 0.08  # of the plot, for a typical reference's label


def fit_limits(chart: Chart, vertical: bool) -> tuple[float, float]:
    """Return the limits of the y axis if `vertical`, else those of the x axis."""
    axis = chart.y if vertical else chart.x
    fixed_low, fixed_high = axis.limits
    if fixed_low is not None and fixed_high is not None:
        return fixed_low, fixed_high
    coordinates = [np.ravel(part) for part in _collect_coordinates(chart, vertical)]
    values = _transform_values(axis, np.concatenate([[], *coordinates]))
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    data_low, data_high, padding = low, high, _PADDING
    for layer in chart.layers:
        if isinstance(layer, ReferenceLine) and layer.vertical != vertical:
            value = _transform_values(axis, layer.value)
            is_near = max(data_low - value, value - data_high) <= (data_high - data_low) / 2
            if np.isfinite(value) and (is_near or not layer.optional):
                low, high = min(low, value), max(high, value)
                padding = 2.5 * _PADDING if vertical else padding  # leaves room for the label
    if fixed_low is not None:
        low = _transform_values(axis, fixed_low)
    if fixed_high is not None:
        high = _transform_values(axis, fixed_high)
    margin = padding * (high - low)
    if high - low <= 1e-12 * abs(high):
        margin = max(abs(high) / 20, 0.5 * axis.integer) or 0.5
    return (
        _invert_value(axis, min(low, high) - margin) if fixed_low is None else fixed_low,
        _invert_value(axis, max(low, high) + margin) if fixed_high is None else fixed_high,
    )


def resolve_chart(chart: Chart) -> tuple[Chart, tuple[float, float], tuple[float, float]]:
    """Return `chart` with only Line, Polygons, Heatmap and Text layers, and its x and y limits."""
    x_limits, y_limits = fit_limits(chart, False), fit_limits(chart, True)
    axes = replace(chart.x, limits=x_limits), replace(chart.y, limits=y_limits)
    layers: list[Layer] = []
    lines = [layer for layer in chart.layers if isinstance(layer, Line)]
    labels: list[tuple[float, bool]] = []
    for layer in chart.layers:
        if isinstance(layer, EdgeMarkers):
            y = np.full(len(layer.x), _locate_fraction(axes[1], 0.97 if layer.top else 0.03))
            layers.append(Line(layer.x, y, layer.style, layer.name, discrete=True))
        elif isinstance(layer, ReferenceLine):
            layers += _expand_reference(layer, *axes, lines, labels)
        else:
            layers.append(layer)
    return replace(chart, layers=layers), x_limits, y_limits


def _expand_reference(
    reference: ReferenceLine,
    x_axis: Axis,
    y_axis: Axis,
    lines: list[Line],
    labels: list[tuple[float, bool]],
) -> Iterator[Layer]:
    """Yield the line and its label. `labels` collects each label's fraction and `is_left`."""
    axis, other_axis = (x_axis, y_axis) if reference.vertical else (y_axis, x_axis)
    fraction = float(np.nan_to_num(_compute_fractions(axis, reference.value), nan=-1))
    label = reference.label
    if 0 <= fraction <= 1:
        ends = np.full(2, reference.value), np.array(other_axis.limits)
        x, y = ends if reference.vertical else ends[::-1]
        yield Line(x, y, REFERENCE)
    else:
        number = format_plain_number(reference.value)
        fraction, label = float(fraction > 1), f"{label}: {number} (off scale)"
    neighbor_sides = [side for other, side in labels if abs(fraction - other) < _LABEL_HEIGHT]
    if reference.vertical:
        is_left, is_above = fraction < 0.5, len(neighbor_sides) % 2 == 1
        x_fraction, y_fraction = fraction + (0.01 if is_left else -0.01), float(not is_above)
    else:
        # The first position is a corner that a rising curve leaves empty, and wins a tie.
        positions = [
            (left, above)
            for left in (fraction > 0.5, fraction <= 0.5)
            for above, fits in ((True, fraction < 0.94), (False, fraction > 0.06))
            if fits
        ]
        is_left, is_above = min(
            positions,
            key=lambda position: (
                neighbor_sides.count(position[0]),
                _count_covered_points(lines, x_axis, y_axis, fraction, *position),
            ),
        )
        x_fraction, y_fraction = (
            0.015 if is_left else 0.985,
            fraction + (0.01 if is_above else -0.01),
        )
    labels.append((fraction, is_left))
    yield Text(
        _locate_fraction(x_axis, x_fraction),
        _locate_fraction(y_axis, y_fraction),
        label,
        REFERENCE_COLOR,
        "left" if is_left else "right",
        "bottom" if is_above else "top",
    )


def _count_covered_points(
    lines: list[Line], x_axis: Axis, y_axis: Axis, y_fraction: float, is_left: bool, is_above: bool
) -> int:
    """Count the points under a label at one end of a horizontal line, above or below it."""
    count = 0
    for line in lines:
        x, y = _compute_fractions(x_axis, line.x), _compute_fractions(y_axis, line.y) - y_fraction
        x, y = x if is_left else 1 - x, y if is_above else -y
        count += int(((x < _LABEL_WIDTH) & (y > 0.01) & (y < _LABEL_HEIGHT)).sum())
    return count


def _collect_coordinates(chart: Chart, vertical: bool) -> Iterator[Array]:
    for layer in chart.layers:
        match layer:
            case Line(affects_limits=True):
                yield layer.y if vertical else layer.x
                if layer.interval and layer.horizontal_interval != vertical:
                    yield from _clip_interval(layer)
            case Polygons():
                yield layer.vertices[..., int(vertical)]
            case Heatmap():
                yield np.array(layer.extent[2:] if vertical else layer.extent[:2])
            case EdgeMarkers() if not vertical:
                yield layer.x


def _clip_interval(line: Line) -> Iterator[Array]:
    """Fit a band's typical width, but not a rare spike, which would flatten the lines."""
    assert line.interval is not None
    centers = line.x if line.horizontal_interval else line.y
    centers = centers[np.isfinite(centers)]
    if line.discrete or len(centers) < 2:
        yield from line.interval
    else:
        half_widths = np.abs(np.subtract(*line.interval)) / 2
        half_widths = half_widths[np.isfinite(half_widths)]
        span = max(np.ptp(centers), 1.2 * np.median(half_widths) if len(half_widths) else 0)
        for end in line.interval if len(half_widths) else ():
            extremes = np.nanquantile(end, [_SPIKE_SHARE, 1 - _SPIKE_SHARE])
            yield np.clip(extremes, centers.min() - span, centers.max() + span)


def _transform_values(axis: Axis, values: Array | float) -> Array:
    """Map data to a space in which distances are proportional to those on the page."""
    values = np.asarray(values, np.float64)
    if axis.scale == "linear":
        return values
    if axis.scale == "log":
        return np.log10(np.where(values > 0, values, np.nan))
    return np.arcsinh(values / axis.linear_threshold)


def _invert_value(axis: Axis, value: float | Array) -> float:
    if axis.scale == "linear":
        return float(value)
    return float(10**value if axis.scale == "log" else np.sinh(value) * axis.linear_threshold)


def _compute_fractions(axis: Axis, values: Array | float) -> Array:
    low, high = _transform_values(axis, np.array(axis.limits))
    fractions: Array = (_transform_values(axis, values) - low) / (high - low)
    return fractions


def _locate_fraction(axis: Axis, fraction: float) -> float:
    low, high = _transform_values(axis, np.array(axis.limits))
    return _invert_value(axis, low + fraction * (high - low))


def create_locator(axis: Axis, max_intervals: int) -> MaxNLocator:
    """Return the tick locator of a linear axis."""
    steps = [1, 2, 5, 10] if axis.integer else [1, 2, 2.5, 5, 10]
    return MaxNLocator(max_intervals, steps=steps, integer=axis.integer, min_n_ticks=1)
