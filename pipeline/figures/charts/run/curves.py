"""The charts of a run's curves.png."""

from collections.abc import Mapping

import numpy as np

from pipeline.analysis.curves import Band
from pipeline.core.metrics import MetricSchema
from pipeline.figures.chart import Axis, Chart, Layer, Text
from pipeline.figures.charts.layers import (
    create_band_line,
    create_return_references,
    create_theory_lines,
    select_budget_scale,
)
from pipeline.figures.styles import RUN_STYLE

_MAX_POINTS = 600  # two for each pixel of a run's plot


def create_curve_charts(
    schema: MetricSchema,
    unit: str,
    bands: Mapping[str, Band],
    evaluation: Band | None,
    scalars: Mapping[str, float],
    theory_curves: Mapping[str, Mapping[str, Band]],
) -> list[Chart]:
    """Return a chart for each curve of `schema`, and one for `evaluation` if it is a curve."""
    x_axis = Axis(unit.title(), integer=True)
    charts = []
    for spec in schema.curves:
        line = create_band_line(
            bands[spec.name], RUN_STYLE, max_points=_MAX_POINTS, dense_start=spec.cumulative
        )
        layers: list[Layer] = [line, *create_theory_lines(theory_curves, spec.name)]
        if not np.isfinite(line.y).any():
            layers = [Text(0.5, 0.5, "No value was recorded")]
        elif schema.is_return(spec.name):
            layers += create_return_references(scalars)
        scaled_x_axis = select_budget_scale(x_axis, spec, theory_curves)
        charts.append(Chart("", scaled_x_axis, Axis(spec.label), layers))
    if evaluation is not None and len(evaluation.steps) > 1:
        layers = [create_band_line(evaluation, RUN_STYLE), *create_return_references(scalars)]
        charts.append(
            Chart("Evaluation of the greedy policy", x_axis, Axis(schema.score or ""), layers)
        )
    return charts
