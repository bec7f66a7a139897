"""The rendered figures, the LaTeX table, the methods paragraph and the HTML."""

import io
import re

import numpy as np
import pytest
from PIL import Image

from pipeline.reporting.html import report
from pipeline.reporting.html.report import render_notebook_html
from pipeline.reporting.options import apply_labels
from pipeline.reporting.publish import create_figures, render_files
from pipeline.reporting.tables.latex import escape_latex, render_latex
from pipeline.reporting.text.methods import describe_methods
from pipeline.reporting.text.tuning import describe_tuning
from tests.comparisons import (
    create_benchmark,
    create_comparison,
    create_epsilon_task,
    create_step_size_task,
    create_task,
)

EPSILON = create_epsilon_task()


def test_formats_and_widths():
    comparison = create_comparison(EPSILON, formats=["pdf", "png"], width="column", curves="reward")
    files = render_files(comparison, "")
    assert [name for name in files if name.startswith("overlay")] == ["overlay.pdf", "overlay.png"]
    assert Image.open(io.BytesIO(files["overlay.png"])).width == 3.25 * 300
    assert re.search(rb"/MediaBox \[ 0 0 234 ", files["overlay.pdf"])
    assert b"/FontFile2" in files["overlay.pdf"] and b"/Type3" not in files["overlay.pdf"]


def test_api_figures_are_matplotlib_axes_with_the_options_applied():
    options = {"y_scale": "log", "y_range": [0.5, 8], "title": r"$\bad{", "width": "page"}
    figure = create_figures(create_comparison(EPSILON, **options))["overlay"]
    axes = figure.axes[0]
    assert (axes.get_yscale(), axes.get_ylim(), figure.get_figwidth()) == ("log", (0.5, 8), 6.75)
    assert [line.get_label() for line in axes.lines] == [s.name for s in EPSILON[0].settings]
    file = io.StringIO()
    figure.savefig(file, format="svg")
    assert r">$\bad{</text>" in file.getvalue()


@pytest.mark.parametrize("width", [None, "column", "page"])
def test_no_text_leaves_its_figure(width):
    long_name = "a rather long name of a setting, with its options "
    agents = [{"name": long_name + "x" * index} for index in range(3)]
    task = create_task(agents, [-1e5, -2e5, -1e5], {"name": long_name})
    comparison = create_comparison(task, title=long_name * 3, width=width, y_label=long_name)
    for figure in create_figures(comparison).values():
        left, bottom, right, top = figure.get_tightbbox().extents
        assert min(left, bottom) >= 0 and ([right, top] <= figure.get_size_inches()).all()


def test_a_panel_in_which_everything_diverged_has_its_files():
    task = create_task([], [], diverged=[{"step_size": 1}, {"step_size": 2}])
    files = render_files(create_comparison(task, formats="svg"), "")
    assert b"Diverged" in files["overlay.svg"] and files["summary.tex"].count("diverged") == 4


def test_a_large_sweep_keeps_all_its_figures_within_the_size_limit():
    agents = [{"epsilon": index / 1234} for index in range(20)]
    tasks = [create_task(agents, np.ones(20), {"size": size}, steps=1000) for size in range(2)]
    page = render_files(create_comparison(*tasks, formats="svg", spread="traces"), "")[
        "report.html"
    ]
    assert len(page.encode()) < 1_500_000 and "too large" not in page


def test_a_figure_that_exceeds_the_size_limit_is_named_instead(monkeypatch):
    comparison = create_comparison(create_task([{}], [1]), formats="svg")
    limit = len(render_files(comparison, "")["report.html"].encode()) - 1
    monkeypatch.setattr(report, "MAX_BYTES", limit)
    page = render_files(comparison, "")["report.html"]
    assert len(page.encode()) <= limit and "see distribution.svg" in page and 'id="overlay"' in page


def list_rows(source):
    return [line.removesuffix(r" \\").split(" & ") for line in source.splitlines() if " & " in line]


def test_bold_marks_the_best_and_those_not_told_apart_from_it():
    header, *rows = list_rows(render_latex(create_benchmark()))
    assert len(header) == 5 and "lake" in header[1]
    assert {row[0]: [r"\textbf" in cell for cell in row[1:]] for row in rows} == {
        r"agent=dyna\_q": [True, True, True, True],
        "agent=sarsa": [True, False, False, False],
        r"agent=q\_learning": [False, False, False, False],
    }


def test_a_diverged_setting_is_listed_last():
    rows = list_rows(render_latex(create_comparison(create_step_size_task())))
    assert rows[-1] == [r"n=4 step\_size=1.0", "diverged", "diverged"]


def test_latex_commands_become_text():
    assert escape_latex("\\input{x}\n%α") == r"\textbackslash{}input\{x\} \%$\alpha$"


def test_the_methods_state_the_design():
    text = describe_methods(create_benchmark())
    facts = "lake (40 steps)", "12 independent replicates", "on seed 0", "6 trials", "fresh seed 77"
    assert [fact for fact in (*facts, "Holm", "numpy 2.5.0") if fact not in text] == []


def test_tuning_names_the_chosen_values_and_the_edges():
    lines = describe_tuning(create_benchmark().tuning)
    assert "Tuned agent=sarsa on lake: step_size=1.0 mode=b" in lines
    assert sum("agent.step_size, 1, is at the upper edge" in line for line in lines) == 9


def test_the_notebook_html_has_the_figure_and_verdict_and_escapes_names():
    html = render_notebook_html(
        apply_labels(create_comparison(EPSILON, labels=["a", "b", "<script>"]))
    )
    assert "data:image/png" in html and "&lt;script&gt; is best" in html and "<script" not in html
