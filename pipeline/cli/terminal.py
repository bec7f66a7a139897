"""A sweep's results in the terminal."""

import os
import shlex
import sys
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline.analysis.results import Comparison, Panel
from pipeline.execution.sweep.steps import SweepOutcome
from pipeline.figures import views
from pipeline.figures.labels import STATISTIC_LABELS
from pipeline.reporting.text.formatting import format_estimate
from pipeline.reporting.text.notes import describe_notes
from pipeline.reporting.text.task_verdict import describe_aggregate
from pipeline.reporting.text.tuning import describe_tuning
from pipeline.reporting.text.verdict import describe_panel
from pipeline.tracking.address import Address

_MAX_ROWS, _MAX_TABLES = 15, 12


def print_outcome(outcome: SweepOutcome) -> None:
    comparison, sweep, address = outcome.comparison, outcome.sweep, outcome.address
    _print_panels(comparison)
    task_verdict = describe_aggregate(comparison.aggregate, comparison.panels)
    for lines in describe_tuning(comparison.tuning), task_verdict, describe_notes(comparison):
        if lines:
            print("", *lines, sep="\n")
    is_default_store = address == Address.from_uri(None)
    uri_flag = "" if is_default_store else f" --uri {shlex.quote(address.display_uri)}"
    print()
    if outcome.reused_count:
        print(f"Reused {outcome.reused_count} stored results: cache=false simulates them again.")
    if outcome.resumable_count:
        print(
            f"Unfinished jobs: {outcome.resumable_count}."
            f" To try them again: testbed resume {sweep.id}{uri_flag}"
        )
    if sweep.tuning:
        print(f"Trials: {sweep.tuning.search_id}")
    print(f"{'Stored:' if sweep.purpose == 'comparison' else 'Sweep: '} {sweep.id}")
    directory, suffix = outcome.output_directory, sweep.report.formats[0]
    figures = [directory / f"{name}.{suffix}" for name in (sweep.report.figure, "overlay")]
    if figure := next(filter(Path.exists, figures), None):
        print(f"Figure: {_shorten_path(figure)}")
    print(f"Report: {_shorten_path(directory / 'report.html')}")
    print("MLflow:", "\n        ".join(outcome.ui_links) or f"testbed ui {sweep.id}{uri_flag}")


def _print_panels(comparison: Comparison) -> None:
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 200)
    panels = views.group_panels(comparison)
    statistic = STATISTIC_LABELS[comparison.statistic]
    for panel in panels[:_MAX_TABLES]:
        is_ranked = any(panel is ranked for ranked in comparison.panels)
        legend = f" ({statistic} ± 95%)" * views.has_intervals([panel])
        console.print(Text.assemble("\n", (panel.title, "bold"), legend))
        console.print(_create_table(panel, is_ranked))
        diagnoses = [f"{s.name}: {s.diagnosis}" for s in panel.settings if s.diagnosis]
        for line in [*describe_panel(panel), *diagnoses[:_MAX_ROWS]]:
            print(line)
    if len(panels) > _MAX_TABLES:
        print(f"\nPanels not shown: {len(panels) - _MAX_TABLES}. See the report, or summary.csv.")


def _create_table(panel: Panel, is_ranked: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("setting", overflow="fold")
    for heading in "replicates", *panel.metrics:
        table.add_column(Text(heading), justify="right", no_wrap=True)
    ranking = panel.rank_settings() if is_ranked else []
    row_count = _MAX_ROWS + (len(panel.settings) == _MAX_ROWS + 1)
    for index in list(dict.fromkeys([*ranking, *range(len(panel.settings))]))[:row_count]:
        setting = panel.settings[index]
        cells = [
            format_estimate(setting.estimates[metric]) if metric in setting.estimates else ""
            for metric in panel.metrics
        ]
        table.add_row(Text(setting.name), f"{setting.replicates:,}", *cells)
    if len(panel.settings) > row_count:
        table.add_row(f"and {len(panel.settings) - row_count} more")
    return table


def _shorten_path(path: Path) -> str:
    if path.anchor != Path.cwd().anchor:  # Windows has no relative path to another drive or share
        return str(path)
    return min(os.path.relpath(path), str(path), key=len)
