"""A comparison as the files that are stored and written to its output directory."""

from typing import Any

from matplotlib.figure import Figure

from pipeline.analysis.results import Comparison
from pipeline.figures.charts.comparison.catalog import build_figure_specs
from pipeline.figures.render.interactive import is_interactive
from pipeline.figures.render.layout import lay_out_figure
from pipeline.reporting.html.report import PageImage, create_page_images, render_report
from pipeline.reporting.tables import rows as tables
from pipeline.reporting.tables.latex import render_latex
from pipeline.reporting.text.methods import describe_methods
from pipeline.reporting.text.tuning import TUNING_COLUMNS, generate_tuning_rows


def create_figures(comparison: Comparison) -> dict[str, Figure]:
    """Return the figures that fit `comparison` by name, the main one first."""
    return {
        name: lay_out_figure(spec, comparison.report).figure
        for name, spec in build_figure_specs(comparison).items()
    }


def render_files(comparison: Comparison, rerun_command: str) -> dict[str, Any]:
    """Return the files by name. The first is the main figure, in the first of `report.formats`."""
    report, specs = comparison.report, build_figure_specs(comparison)
    files: dict[str, Any] = {}
    images: dict[str, list[PageImage]] = {}
    for name, spec in specs.items():
        layout = lay_out_figure(spec, report)
        for file_format in report.formats:
            files[f"{name}.{file_format}"] = layout.figure.render_file(file_format)
        if not is_interactive(name, spec):
            images[name] = create_page_images(spec, layout, files.get(f"{name}.svg"))
    files |= tables.render_tables(comparison)
    if comparison.tuning:
        rows = generate_tuning_rows(comparison.tuning.studies)
        files["tuning.csv"] = tables.encode_csv(TUNING_COLUMNS, rows)
    return files | {
        "summary.tex": render_latex(comparison),
        "methods.txt": describe_methods(comparison) + "\n",
        "report.html": render_report(comparison, specs, images, rerun_command),
        "runs.json": comparison.run_ids,
    }
