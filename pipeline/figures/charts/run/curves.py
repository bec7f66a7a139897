"""The charts of a run's curves.png, and the layers that a comparison shares with them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pipeline.analysis.curves import Band, select_indices
from pipeline.core.metrics import MetricSchema, MetricSpec
from pipeline.figures.chart import Axis, Chart, Layer, Line, ReferenceLine, Text
from pipeline.figures.styles import LineStyle, get_run_color, get_theory_style

_MAX_POINTS = 600  # two for each pixel of a run's plot
_MAX_DISCRETE_POINTS = 3
_MIN_GAP = 0.05  # of the curve's length


def describe_smoothing(window: int) -> str:
    return f", moving average of {window:,}" if window > 1 else ""


def create_band_line(
    band: Band, style: LineStyle, name: str = "", max_points: int = 1000, dense_start: bool = False
) -> Line:
    """Return at most `max_points` of the points of `band` that have a value.

    The line bridges short runs of missing values, and has a gap at a long one.
    """
    present = np.flatnonzero(np.isfinite(band.mean))
    indices = present[select_indices(len(present), max_points, dense_start)]
    if 1 < len(present) < len(band.mean):
        distances = np.diff(present)
        is_long = distances > max(_MIN_GAP * len(band.mean), 3 * np.median(distances))
        indices = np.union1d(indices, present[:-1][is_long] + 1)
    mean = band.mean[indices]
    margin = None if band.margin is None else band.margin[indices]
    interval = None if margin is None else (mean - margin, mean + margin)
    is_discrete = len(indices) <= _MAX_DISCRETE_POINTS
    return Line(band.steps[indices], mean, style, name, interval, is_discrete)


def create_return_references(
    values: Mapping[str, float], vertical: bool = False
) -> list[ReferenceLine]:
    """Return lines for those of `optimal_value` and `random_value` that `values` has."""
    # A random policy can be so poor that showing it would flatten every curve.
    kinds = ("optimal_value", "Optimum", False), ("random_value", "Random policy", True)
    return [
        ReferenceLine(label, values[key], vertical, optional)
        for key, label, optional in kinds
        if np.isfinite(values.get(key, np.nan))
    ]


def create_theory_lines(curves: Mapping[str, Mapping[str, Band]], name: str) -> list[Line]:
    """Return the lines of `curves` (by label, then by curve name) that apply to curve `name`."""
    return [
        create_band_line(bands[name], get_theory_style(index), label)._replace(discrete=False)
        for index, (label, bands) in enumerate(curves.items())
        if name in bands
    ]


def select_budget_scale(
    axis: Axis, spec: MetricSpec, theory_curves: Mapping[str, Mapping[str, Band]]
) -> Axis:
    """Bounds on a cumulative curve, such as regret, are compared by slope on a log axis."""
    has_bound = spec.cumulative and any(spec.name in bands for bands in theory_curves.values())
    return replace(axis, scale="log") if has_bound else axis


def create_curve_charts(
    schema: MetricSchema,
    unit: str,
    bands: Mapping[str, Band],
    evaluation: Band | None,
    scalars: Mapping[str, float],
    theory_curves: Mapping[str, Mapping[str, Band]],
) -> list[Chart]:
    """Return a chart for each curve of `schema`, and one for `evaluation` if it is a curve."""
    style, x_axis = LineStyle(get_run_color(0)), Axis(unit.title(), integer=True)
    charts = []
    for spec in schema.curves:
        line = create_band_line(
            bands[spec.name], style, max_points=_MAX_POINTS, dense_start=spec.cumulative
        )
        layers: list[Layer] = [line, *create_theory_lines(theory_curves, spec.name)]
        if not np.isfinite(line.y).any():
            layers = [Text(0.5, 0.5, "No value was recorded")]
        elif schema.is_return(spec.name):
            layers += create_return_references(scalars)
        own_x_axis = select_budget_scale(x_axis, spec, theory_curves)
        charts.append(Chart("", own_x_axis, Axis(spec.label), layers))
    if evaluation is not None and len(evaluation.steps) > 1:
        layers = [create_band_line(evaluation, style), *create_return_references(scalars)]
        charts.append(
            Chart("Evaluation of the greedy policy", x_axis, Axis(schema.score or ""), layers)
        )
    return charts
