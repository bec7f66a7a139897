"""The distribution of each tested scalar over the replicates, one row for each setting."""

from collections.abc import Mapping

import numpy as np

from pipeline.analysis.results import Comparison, Panel, Setting
from pipeline.config.schema.report_options import ReportOptions
from pipeline.figures import views
from pipeline.figures.chart import Axis, Chart, FigureSpec, Layer, Line, Polygons, ReferenceLine
from pipeline.figures.charts.layers import create_return_references, create_row_axis
from pipeline.figures.labels import format_plain_number, get_scalar_label
from pipeline.figures.styles import TEXT_COLOR, LineStyle

_MAX_PANELS, _MAX_ROWS, _MAX_TOTAL_ROWS = 6, 20, 160
_MEDIAN_STYLES = LineStyle(TEXT_COLOR, (), "8", 0), LineStyle("#ffffff", (), ".", 0)
_HISTOGRAM_HEIGHT = 0.44  # of a row; its label is above


def build_distribution(comparison: Comparison) -> FigureSpec | None:
    report, all_panels = comparison.report, views.group_panels(comparison)
    panels = [panel for panel in all_panels[:_MAX_PANELS] if panel.rank_settings()]
    if not panels:
        return None
    styles = views.assign_setting_styles(all_panels[: views.MAX_PANELS], report)
    max_rows = min(_MAX_ROWS, _MAX_TOTAL_ROWS // sum(len(panel.metrics) for panel in panels))
    groups = []
    for panel in panels:
        best = [panel.settings[index] for index in panel.rank_settings()[:max_rows]]
        by_name = {setting.name: setting for setting in best}
        settings = [by_name[name] for name in views.sort_names(by_name, report)]
        metrics = [m for m in panel.metrics if any(m in s.histograms for s in settings)]
        groups.append([_create_chart(panel, m, settings, styles, report) for m in metrics])
    omitted = views.describe_omitted_panels(min(len(all_panels), _MAX_PANELS), len(all_panels))
    caption = "replicates: histogram and 5-25-50-75-95% quantiles"
    caption = caption if views.has_intervals(panels) else "one replicate each"
    return FigureSpec(groups, caption + omitted)


def _create_chart(
    panel: Panel,
    metric: str,
    settings: list[Setting],
    styles: Mapping[str, LineStyle],
    report: ReportOptions,
) -> Chart:
    rows = {-index: s for index, s in enumerate(settings) if metric in s.histograms}
    layers: list[Layer] = []
    for y, setting in rows.items():
        counts, edges = setting.histograms[metric]
        heights = y + _HISTOGRAM_HEIGHT * np.r_[0, counts.repeat(2), 0] / counts.max()
        outline = np.column_stack([edges.repeat(2), heights])
        layers.append(Polygons(outline[None], styles[setting.name].color, alpha=0.55))
    quantiles = np.array([setting.estimates[metric].quantiles for setting in rows.values()])
    levels, gaps = np.array(list(rows), np.float64), np.full((len(rows), 1), np.nan)
    for columns, width in ([0, 4], 1.0), ([1, 3], 3.5):
        x = np.hstack([quantiles[:, columns], gaps]).ravel()
        layers.append(Line(x, levels.repeat(3), LineStyle(TEXT_COLOR, width=width)))
    for style in _MEDIAN_STYLES:
        layers.append(Line(quantiles[:, 2], levels, style, discrete=True))
    if report.reference_curves and metric == panel.schema.score:
        layers += create_return_references(panel.reference_values, vertical=True)[:1]
    if report.reference is not None and any(r.metric == metric for r in panel.reference_ranks):
        layers.append(ReferenceLine(format_plain_number(report.reference), report.reference, True))
    suffix = f", the best {len(settings)}" * (len(settings) < len(panel.settings))
    y_axis = create_row_axis([setting.name for setting in settings])
    x_axis = Axis(get_scalar_label(report, metric))
    return Chart(panel.title + suffix, x_axis, y_axis, layers, row_count=len(settings))
