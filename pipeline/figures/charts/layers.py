"""The axes and layers that several charts share, of a run or of a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pipeline.analysis.curves import Band, select_indices
from pipeline.core.metrics import MetricSpec
from pipeline.figures.chart import Axis, Line, ReferenceLine
from pipeline.figures.labels import truncate_text
from pipeline.figures.styles import MUTED, LineStyle, get_theory_style

_MAX_DISCRETE_POINTS = 3
_MIN_GAP = 0.05  # of the curve's length


def create_category_axis(label: str, names: Sequence[str], padding: float = 0.5) -> Axis:
    """Return an axis on which the name at index i of `names` is at i."""
    ticks = {float(index): truncate_text(name, 16) for index, name in enumerate(names)}
    return Axis(label, (-padding, len(names) - 1 + padding), ticks=ticks)


def create_row_axis(labels: list[str]) -> Axis:
    """Return a y axis on which the row at index i of `labels` is at y = -i."""
    ticks = {float(-index): label for index, label in enumerate(labels)}
    return Axis(limits=(0.8 - len(labels), 0.85), ticks=ticks)


def create_band_line(
    band: Band, style: LineStyle, name: str = "", max_points: int = 1000, dense_start: bool = False
) -> Line:
    """Return at most `max_points` of the points of `band` that have a value.

    The line bridges short runs of missing values, and has a gap at a long one. A muted line
    has no interval.
    """
    present = np.flatnonzero(np.isfinite(band.mean))
    indices = present[select_indices(len(present), max_points, dense_start)]
    if 1 < len(present) < len(band.mean):
        distances = np.diff(present)
        is_long = distances > max(_MIN_GAP * len(band.mean), 3 * np.median(distances))
        indices = np.union1d(indices, present[:-1][is_long] + 1)
    mean = band.mean[indices]
    margin = None if band.margin is None or style == MUTED else band.margin[indices]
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
