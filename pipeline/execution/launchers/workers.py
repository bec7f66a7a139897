"""The task that a Hydra launcher sends to another process."""

import contextlib
import math
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from pipeline.config import targets
from pipeline.config.input_files import restore_input_files
from pipeline.config.schema.jobs import Job, Sweep
from pipeline.core.errors import StoreError
from pipeline.execution.job import execute_job
from pipeline.execution.monitor import LineMonitor
from pipeline.tracking import lookup
from pipeline.tracking.address import Address
from pipeline.tracking.executor import StoreExecutor
from pipeline.tracking.record import StoredRun, UndeliveredRecord
from pipeline.tracking.reuse import find_cached_runs
from pipeline.tracking.runs.encoding import write_files


@dataclass(frozen=True)
class WorkerReply:
    objective: float
    undelivered: UndeliveredRecord | None = None


@dataclass(frozen=True)
class WorkerTask:
    """Everything but the job that a worker needs.

    Attributes:
        plugin_directories: For a worker that shares the driver's file system.
        plugin_files: The plug-ins' paths and sources, for a worker that does not.
        may_repeat: Whether the cluster starts a job again when it loses the reply.
    """

    sweep: Sweep
    address: Address
    plugin_directories: list[str]
    plugin_files: tuple[tuple[str, bytes], ...]
    thread_count: int | None
    may_repeat: bool

    def __call__(self, job: Job) -> WorkerReply:
        store_executor = StoreExecutor(self.address, _get_executor())
        _select_plugins(self.sweep.id, tuple(self.plugin_directories), self.plugin_files)
        restore_input_files(
            job.config,
            lambda name: store_executor.execute_query(lookup.read_input_file, self.sweep.id, name),
        )
        if self.may_repeat:
            with contextlib.suppress(StoreError):  # the record then returns to the driver
                if attempt := store_executor.execute_query(
                    lookup.find_finished_attempt, self.sweep.id, job.index
                ):
                    return WorkerReply(attempt.metrics.get(job.config["objective"], math.nan))
        label = f"[job {job.index + 1}] {job.name}"
        monitor = LineMonitor(label)
        monitor.report_message(label)
        result = execute_job(
            job,
            self.sweep,
            store_executor,
            monitor.report_job_progress,
            self._find_cached_run,
            self.thread_count,
        )
        return WorkerReply(result.objective, result.delivery.result())

    def _find_cached_run(self, key: str) -> StoredRun | None:
        """The key covers this machine's processor and packages, so the driver cannot look it up."""
        if self.sweep.cache:
            with contextlib.suppress(StoreError):
                return (
                    StoreExecutor(self.address, _get_executor())
                    .execute_query(find_cached_runs, [key])
                    .get(key)
                )
        return None


@cache
def _get_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)


@lru_cache(maxsize=1)
def _select_plugins(
    sweep_id: str, directories: tuple[str, ...], files: tuple[tuple[str, bytes], ...]
) -> tempfile.TemporaryDirectory[str]:
    """Runs once for each `sweep_id`: a worker can outlive a sweep, and a plug-in's edit."""
    directory = tempfile.TemporaryDirectory()
    write_files(dict(files), Path(directory.name))
    targets.select_directories([*directories, directory.name])
    return directory
