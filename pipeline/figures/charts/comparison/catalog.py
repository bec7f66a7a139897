"""Builds every figure that fits a comparison, and applies the main figure's options."""

from dataclasses import replace
from typing import Literal

from pipeline.analysis.results import Comparison
from pipeline.config.schema.report_options import ReportOptions
from pipeline.figures.chart import Axis, Chart, FigureSpec, ReferenceLine
from pipeline.figures.charts.comparison.curves import build_evaluation, build_overlay
from pipeline.figures.charts.comparison.distribution import build_distribution
from pipeline.figures.charts.comparison.heatmap import build_heatmap
from pipeline.figures.charts.comparison.sensitivity import build_sensitivity
from pipeline.figures.charts.comparison.tasks import build_aggregate, build_profile
from pipeline.figures.charts.comparison.tuning import build_tuning

MAIN_FIGURE_OPTIONS = (
    "x_label", "y_label", "x_range", "y_range", "x_scale", "y_scale", "reference_lines",
)  # fmt: skip
_BUILDERS = {
    "overlay": build_overlay,
    "evaluation": build_evaluation,
    "aggregate": build_aggregate,
    "profile": build_profile,
    "sensitivity": build_sensitivity,
    "heatmap": build_heatmap,
    "distribution": build_distribution,
    "tuning": build_tuning,
}


def build_figure_specs(comparison: Comparison) -> dict[str, FigureSpec]:
    """Return the figures by name. The first is `report.figure` if it fits, or else the overlay."""
    report = comparison.report
    specs = {
        name: replace(spec, title=comparison.title)
        for name, build in _BUILDERS.items()
        if (spec := build(comparison))
    }
    if report.figure not in specs:
        return specs
    main = specs.pop(report.figure)
    groups = [[_apply_options(chart, group[0], report) for chart in group] for group in main.groups]
    return {report.figure: replace(main, groups=groups), **specs}


def _apply_options(chart: Chart, main_chart: Chart, report: ReportOptions) -> Chart:
    """An axis option applies to the charts that show the same quantity as `main_chart` on it."""
    has_main_x = chart.x.label == main_chart.x.label
    has_main_y = chart.y.label == main_chart.y.label
    x_axis = _modify_axis(chart.x, report.x_label, report.x_range, report.x_scale)
    y_axis = _modify_axis(chart.y, report.y_label, report.y_range, report.y_scale)
    chart = replace(chart, x=x_axis if has_main_x else chart.x, y=y_axis if has_main_y else chart.y)
    is_vertical = chart.row_count is not None  # the values of such a chart are on its x axis
    if has_main_x if is_vertical else has_main_y:
        references = (report.reference_lines or {}).items()
        lines = [ReferenceLine(label, value, is_vertical) for label, value in references]
        chart = replace(chart, layers=[*chart.layers, *lines])
    return chart


def _modify_axis(
    axis: Axis,
    label: str | None,
    limits: list[float | None] | None,
    scale: Literal["linear", "log"] | None,
) -> Axis:
    if label is not None:
        axis = replace(axis, label=label)
    if limits:
        axis = replace(axis, limits=(limits[0], limits[1]))
    # Fixed ticks mark categories, or belong to an axis that was built with `scale` already.
    if scale and axis.ticks is None and axis.scale != "asinh":
        low, high = (None if scale == "log" and (end or 0) <= 0 else end for end in axis.limits)
        axis = replace(axis, scale=scale, limits=(low, high))
    return axis
