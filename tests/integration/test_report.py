"""The report in Chromium, the table in LaTeX, and `compare`'s PDF in Poppler."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from pipeline import api
from pipeline.reporting.options import apply_labels
from pipeline.reporting.publish import render_files
from pipeline.reporting.tables.latex import render_latex
from tests.browser import page  # noqa: F401
from tests.commands import run_in_process
from tests.comparisons import create_benchmark, create_comparison, create_epsilon_task

MARKUP = "</script><img src=x onerror=alert(1)><b>bold</b>"
FIND_OVERFLOWS = """() => [...document.querySelectorAll('body, body *:not(svg *, .u-over *)')]
    .filter(element => element.checkVisibility() && (
        element.getBoundingClientRect().right > innerWidth + 1
        || element.scrollWidth > element.clientWidth + 1 && element.clientWidth > 0))
    .map(element => element.outerHTML.slice(0, 80))"""
# The height in pixels of a point of each visible static chart.
LIST_SCALES = """() => [...document.querySelectorAll('.cells svg')]
    .filter(cell => cell.checkVisibility()).map(cell => cell.getScreenCTM().a)"""


def open_report(page, comparison):  # noqa: F811
    path = Path("report.html").resolve()
    path.write_text(render_files(apply_labels(comparison), "")["report.html"], encoding="utf-8")
    page.goto(path.as_uri())


def run_tool(*words):
    process = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    assert process.returncode == 0, process.stdout[-2000:]
    assert "Syntax" not in process.stderr  # Poppler reports an invalid PDF with status 0
    return process.stdout


def test_the_report_fits_a_phone_and_a_desktop(page):  # noqa: F811
    labels = ["x" * 90, MARKUP, "a long name " * 8]
    open_report(page, create_benchmark(figure="profile", labels=labels, formats="svg"))
    expect(page.locator("figure").first).to_have_id("profile")
    for width in 1400, 400:
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_function("document.querySelector('.uplot').offsetWidth < innerWidth")
        assert page.evaluate(FIND_OVERFLOWS) == []
        assert min(page.evaluate(LIST_SCALES)) > 1.1
    expect(page.locator(".definitions")).to_contain_text("final_reward is the mean of reward over")
    expect(page.locator(".options td").first).to_contain_text(labels[0])
    expect(page.locator(".tuning tr").nth(1)).to_contain_text("1 (at the edge)")
    assert (page.errors, page.blocked_urls, page.locator("img").count()) == ([], [], 0)


def test_curves_are_interactive_offline_and_names_stay_text(page):  # noqa: F811
    task = create_epsilon_task()
    open_report(page, create_comparison(task, title=MARKUP, labels=[MARKUP], spread="band"))
    expect(page.locator("h1")).to_have_text(MARKUP)
    legend, area, tooltip = map(page.locator, (".legend button", ".u-over", ".tooltip"))
    expect(legend).to_have_text([MARKUP, "epsilon=0.01", "epsilon=0.1"])
    area.hover()
    step = int(tooltip.locator("b").inner_text().removeprefix("Steps: "))
    shown = re.search(r"epsilon=0.1: (\S+) \(95% interval (\S+) to (\S+)\)", tooltip.inner_text())
    band = task[0].settings[2].bands["reward"]
    expected = band.mean[step - 1] + band.margin[step - 1] * np.array([0, -1, 1])
    assert list(map(float, shown.groups())) == pytest.approx(expected, abs=0.002)

    assert tooltip.bounding_box()["height"] < 100

    legend.last.click()
    area.hover()
    expect(tooltip.locator("div")).to_have_count(2)

    def get_x_span():
        return page.evaluate("(x => x.max - x.min)(document.querySelector('.chart').plot.scales.x)")

    area.drag_to(
        area, source_position={"x": 100, "y": 50}, target_position={"x": 300, "y": 50}, steps=3
    )
    assert get_x_span() < 15
    area.dblclick()
    assert get_x_span() > 39
    page.get_by_role("button", name="TD error").click()
    expect(page.locator(".plot")).to_have_attribute("aria-label", "TD error against Steps")
    expect(legend.last).to_have_attribute("aria-pressed", "false")
    assert (page.errors, page.blocked_urls, page.locator("img").count()) == ([], [], 0)


def test_a_logarithmic_axis_has_round_ticks(page):  # noqa: F811
    open_report(page, create_comparison(create_epsilon_task(), y_scale="log", y_range=[0.3, 7]))
    page.locator(".u-over").hover()
    ticks = "(plot => plot.axes[1].splits(plot, 1, plot.scales.y.min, plot.scales.y.max))"
    assert page.evaluate(f"{ticks}(document.querySelector('.chart').plot)") == [0.5, 1, 2, 5]
    assert page.errors == []


def test_latex_compiles_both_tables_and_prints_names_literally(need):
    need(shutil.which("pdflatex") and shutil.which("pdftotext"), "pdflatex and pdftotext")
    labels = [r"[a] \input{x} 50% #1 & $y$", '*b--c <d> e|f ~^`"', "ε→λ é ą « 学 🙂"]
    comparisons = (
        create_comparison(create_epsilon_task(), labels=labels),
        create_benchmark(labels=labels),
    )
    for index, comparison in enumerate(comparisons):
        Path(f"{index}.tex").write_text(render_latex(apply_labels(comparison)), encoding="utf-8")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}"
        r"\begin{document}\input{0}\par\tiny\input{1}\end{document}"
    )
    run_tool("pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex")
    text = run_tool("pdftotext", "-layout", "paper.pdf", "-")
    for expected in labels[0], "*b--c <d> e|f", "[U+5B66] [U+1F642]":
        assert text.replace(" ", "").count(expected.replace(" ", "")) == 2


def test_compare_redraws_stored_runs_for_a_paper(need):
    need(shutil.which("pdffonts"), "pdffonts")
    line = "env=frozenlake agent=q_learning,sarsa episodes=20 replicates=3 evaluation.points=4"
    result = api.run(*line.split(), "compile=false", "report.formats=[svg]")
    assert list(result.figures) == ["overlay", "evaluation", "distribution"]
    assert (result.folder / "report.html").stat().st_size < 300_000
    run_in_process(
        "compare --format pdf --out paper report.width=page report.spread=traces"
        """ 'report.title="学習 한국"' 'report.labels=[Q,Sarsa]'"""
    )
    fonts = run_tool("pdffonts", "paper/overlay.pdf").splitlines()[2:]
    assert fonts and all(font.split()[-5] == "yes" for font in fonts)  # the `emb` column
    text = run_tool("pdftotext", "paper/overlay.pdf", "-")
    assert all(word in text for word in ("Sarsa", "Optimum", "Random policy", "学習"))
    assert "Did you mean agent=sarsa" in run_in_process("compare report.order=[sarsa]", status=2)
