"""Fits a chart's axis limits to its layers, and positions the layers that depend on them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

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
    values = axis.transform_values(np.concatenate([[], *coordinates]))
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    data_low, data_high, padding = low, high, _PADDING
    for layer in chart.layers:
        if isinstance(layer, ReferenceLine) and layer.vertical != vertical:
            value = axis.transform_values(layer.value)
            is_near = max(data_low - value, value - data_high) <= (data_high - data_low) / 2
            if np.isfinite(value) and (is_near or not layer.optional):
                low, high = min(low, value), max(high, value)
                padding = 2.5 * _PADDING if vertical else padding  # leaves room for the label
    if fixed_low is not None:
        low = axis.transform_values(fixed_low)
    if fixed_high is not None:
        high = axis.transform_values(fixed_high)
    margin = padding * (high - low)
    if high - low <= 1e-12 * abs(high):
        margin = max(abs(high) / 20, 0.5 * axis.integer) or 0.5
    return (
        axis.invert_value(min(low, high) - margin) if fixed_low is None else fixed_low,
        axis.invert_value(max(low, high) + margin) if fixed_high is None else fixed_high,
    )


def resolve_chart(chart: Chart) -> Chart:
    """Return `chart` with only Line, Polygons, Heatmap and Text layers, and with fixed limits."""
    x_axis = replace(chart.x, limits=fit_limits(chart, vertical=False))
    y_axis = replace(chart.y, limits=fit_limits(chart, vertical=True))
    layers: list[Layer] = []
    labels: list[tuple[float, bool]] = []
    for layer in chart.layers:
        if isinstance(layer, EdgeMarkers):
            y = np.full(len(layer.x), y_axis.locate_fraction(0.97 if layer.top else 0.03))
            layers.append(Line(layer.x, y, layer.style, layer.name, discrete=True))
        elif isinstance(layer, ReferenceLine):
            layers += _expand_reference(layer, x_axis, y_axis, chart.select_layers(Line), labels)
        else:
            layers.append(layer)
    return replace(chart, x=x_axis, y=y_axis, layers=layers)


def _expand_reference(
    reference: ReferenceLine,
    x_axis: Axis,
    y_axis: Axis,
    lines: list[Line],
    labels: list[tuple[float, bool]],
) -> Iterator[Layer]:
    """Yield the line and its label. `labels` collects each label's fraction and `is_left`."""
    axis, other_axis = (x_axis, y_axis) if reference.vertical else (y_axis, x_axis)
    fraction = float(np.nan_to_num(axis.compute_fractions(reference.value), nan=-1))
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
        x_axis.locate_fraction(x_fraction),
        y_axis.locate_fraction(y_fraction),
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
        x, y = x_axis.compute_fractions(line.x), y_axis.compute_fractions(line.y) - y_fraction
        x, y = x if is_left else 1 - x, y if is_above else -y
        count += int(((x < _LABEL_WIDTH) & (y > 0.01) & (y < _LABEL_HEIGHT)).sum())
    return count


def _collect_coordinates(chart: Chart, vertical: bool) -> Iterator[Array]:
    for layer in chart.layers:
        match layer:
            case Line():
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
