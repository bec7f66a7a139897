"""The figures of a comparison, as Matplotlib figures."""

from matplotlib.figure import Figure

from pipeline.analysis.results import Comparison
from pipeline.figures.charts.comparison.catalog import build_figure_specs
from pipeline.figures.render.layout import lay_out_figure


def create_figures(comparison: Comparison) -> dict[str, Figure]:
    """Return the figures that fit `comparison` by name, the main one first."""
    return {
        name: lay_out_figure(spec, comparison.title, comparison.report).figure
        for name, spec in build_figure_specs(comparison).items()
    }
