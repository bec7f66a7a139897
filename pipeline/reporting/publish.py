"""A comparison as the files that are stored and written to its output directory."""

from matplotlib.figure import Figure

from pipeline.analysis.results import Comparison
from pipeline.figures.charts.comparison.catalog import build_figure_specs
from pipeline.figures.render.browser import is_interactive
from pipeline.figures.render.matplotlib_figure import lay_out_figure
from pipeline.reporting.html.report import PageImage, create_page_images, render_report
from pipeline.reporting.tables.latex import render_latex
from pipeline.reporting.tables.rows import render_tables
from pipeline.reporting.text.methods import describe_methods


def create_figures(comparison: Comparison) -> dict[str, Figure]:
    """Return the figures that fit `comparison` by name, the main one first."""
    return {
        name: lay_out_figure(spec, comparison.report).figure
        for name, spec in build_figure_specs(comparison).items()
    }


def render_files(comparison: Comparison, rerun_command: str) -> dict[str, bytes | str | list[str]]:
    """Return the files by name. The first is the main figure, in the first of `report.formats`."""
    report, specs = comparison.report, build_figure_specs(comparison)
    files: dict[str, bytes | str | list[str]] = {}
    images: dict[str, list[PageImage]] = {}
    for name, spec in specs.items():
        layout = lay_out_figure(spec, report)
        contents = {suffix: layout.figure.render_file(suffix) for suffix in report.formats}
        files |= {f"{name}.{suffix}": content for suffix, content in contents.items()}
        if not is_interactive(name, spec):
            images[name] = create_page_images(spec, layout, contents.get("svg"))
    return files | {
        **render_tables(comparison),
        "summary.tex": render_latex(comparison),
        "methods.txt": describe_methods(comparison) + "\n",
        "report.html": render_report(comparison, specs, images, rerun_command),
        "runs.json": comparison.run_ids,
    }
