"""Tasks for the StoreExecutor's process, which draws and stores while the driver simulates.

That process unpickles these functions by importing this module, so it imports nothing slow, and
the driver never has to import Matplotlib.
"""

import importlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

from pipeline.core.errors import StoreError
from pipeline.tracking.record import Record, UndeliveredRecord
from pipeline.tracking.store import Store

if TYPE_CHECKING:
    from pipeline.analysis.results import Comparison
    from pipeline.figures.chart import FigureSpec


def preload_renderers(executor: Executor) -> None:
    """Start the slow imports, to overlap the driver's own. A thread would only compete with it."""
    if isinstance(executor, ProcessPoolExecutor):
        executor.submit(_import_renderers)


def _import_renderers() -> None:
    for name in "pipeline.figures.render.raster", "pyarrow.parquet", "pipeline.reporting.publish":
        importlib.import_module(name)


def create_summary(
    store: Store, summary: Record, experiments: Sequence[str]
) -> UndeliveredRecord | None:
    """Raises unless the summary run exists afterwards, so that a sweep stops early."""
    store.mark_killed_runs()
    for name in experiments:
        store.get_experiment_id(name)  # raises for a deleted experiment
    undelivered = store.deliver_record(summary)
    if undelivered and not undelivered.record.run_id:
        raise StoreError(undelivered.reason)
    return undelivered


def plot_and_log(
    figures: Mapping[str, FigureSpec], store: Store, record: Record
) -> UndeliveredRecord | None:
    """Draw a job's `figures`, and write them to the store with its `record`."""
    from pipeline.stages.plot import plot  # imports SciPy

    return store.deliver_record(replace(record, files=record.files | plot(figures)))


def render_comparison(
    comparison: Comparison, overridden_keys: Sequence[str], rerun_command: str
) -> tuple[Comparison, Mapping[str, object]]:
    """Return the comparison under its `report.labels`, and its files by name.

    `overridden_keys` holds the `report.*` keys that this command set, which must take effect.
    """
    from pipeline.reporting.options import apply_labels, check_report_options
    from pipeline.reporting.publish import render_files

    comparison = apply_labels(check_report_options(comparison, overridden_keys))
    return comparison, render_files(comparison, rerun_command)
