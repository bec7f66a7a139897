"""Progress on standard error: a bar on a terminal, and plain lines elsewhere."""

import contextlib
import sys
from collections.abc import Iterator

from pipeline.execution.monitor import EstimatingMonitor, LineMonitor, ProgressMonitor


class _BarMonitor(EstimatingMonitor):
    def __init__(self) -> None:
        from rich import console, progress

        super().__init__()
        self.bar = progress.Progress(
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            refresh_per_second=5,
        )
        self._task = self.bar.add_task("", total=1)

    def _update_bar(self, fraction: float, description: str | None = None) -> None:
        self.bar.start()
        # At 1, Rich would stop the elapsed time.
        self.bar.update(self._task, completed=min(fraction, 0.999), description=description)

    def report_message(self, text: str) -> None:
        self.bar.console.print(text, markup=False, highlight=False)

    def report_planning(self, planned_count: int, job_count: int) -> None:
        self._update_bar(planned_count / job_count, f"Planning {job_count:,} jobs")

    def report_job_start(self, name: str, job_index: int, job_count: int) -> None:
        super().report_job_start(name, job_index, job_count)
        self._update_bar(job_index / job_count, f"[{job_index + 1}/{job_count}] {name}")

    def report_job_progress(self, fraction: float) -> None:
        super().report_job_progress(fraction)
        self._update_bar(self._sweep_fraction)


@contextlib.contextmanager
def show_progress() -> Iterator[ProgressMonitor]:
    if not sys.stderr.isatty():
        yield LineMonitor()
        return
    monitor = _BarMonitor()
    try:
        yield monitor
    finally:
        if monitor.bar.live.is_started:
            monitor.bar.stop()
