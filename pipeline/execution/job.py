"""One run: the four stages in order, then its record."""

import contextlib
import math
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace

from pipeline.config.schema.jobs import Job, Sweep
from pipeline.config.schema.run_config import RunConfig
from pipeline.core.errors import RunError, StoreError
from pipeline.execution import cache
from pipeline.execution.identity_capture import IdentityCapture
from pipeline.stages.aggregate import Aggregate, aggregate
from pipeline.stages.diagnostics import diagnose_run
from pipeline.stages.moving_average import moving_average
from pipeline.stages.plot import plot
from pipeline.stages.simulate import Progress, Simulation, simulate
from pipeline.tracking.executor import StoreExecutor
from pipeline.tracking.record import Record, StoredRun, UndeliveredRecord
from pipeline.tracking.runs import contents
from pipeline.tracking.runs.identity import RunIdentity
from pipeline.tracking.store import Store

_LIVE_INTERVAL_SECONDS = 3


@dataclass(frozen=True)
class JobResult:
    objective: float  # NaN if the job failed
    delivery: Future[UndeliveredRecord | None]


def execute_job(
    job: Job,
    sweep: Sweep,
    store_executor: StoreExecutor,
    progress: Progress,
    find_cached_run: Callable[[str], StoredRun | None],
    thread_count: int | None = None,
) -> JobResult:
    """Run `job`, or copy its results from the store, and submit its record.

    Args:
        find_cached_run: Returns a finished run with the given `cache_key`, if reuse is allowed.
        thread_count: Applies where `workers` is null.
    """
    config = RunConfig.from_dict(job.config)
    record = contents.create_run_record(job, sweep)
    store_executor.submit_operation(Store.begin_run, record)
    capture = None
    try:
        simulation = simulate(replace(config, workers=config.workers or thread_count))
        capture = IdentityCapture(config, simulation.env)
        tags, totals, diagnosis = {}, None, None
        if compiled_digest := cache.hash_compiled_objects(config, simulation.plan):
            tags["cache_key"] = cache.compute_cache_key(job.config)
            state_key = cache.compute_state_key(compiled_digest, capture.create_identity())
            source = find_cached_run(tags["cache_key"])
            if source and (totals := _load_results(source, state_key, store_executor)):
                tags["cached_from"], diagnosis = source.id, source.tags.get("diagnosis")
                simulation.env.close()
        if totals is None:
            totals = _aggregate_with_live_metrics(simulation, progress, record, store_executor)
            diagnosis = diagnose_run(simulation, totals)
        bands = moving_average(totals.curves, config.window, totals.schema)
        is_tuning_trial = sweep.search and sweep.search.final_id
        figures = {} if is_tuning_trial else plot(job.name, config, simulation.env, totals, bands)
        record, identity = _add_identity(record, capture)
        if compiled_digest:  # the job may have loaded more modules
            tags["state_key"] = cache.compute_state_key(compiled_digest, identity)
        record = replace(record, tags=record.tags | tags)
        record = contents.mark_finished(
            record, simulation, totals, bands, figures, diagnosis, store_executor.address.is_server
        )
        objective = totals.scalars[config.objective]
    except Exception as error:
        record, objective = contents.mark_failed(record, error, traceback.format_exc()), math.nan
        if capture:  # a run that diverged is compared too
            with contextlib.suppress(RunError):  # it may be the error that failed the job
                record, _ = _add_identity(record, capture)
    return JobResult(objective, store_executor.submit_record(record))


def _add_identity(record: Record, capture: IdentityCapture) -> tuple[Record, RunIdentity]:
    capture.drop_mutated_values()
    identity, sources = capture.create_identity(), capture.collect_sources()
    return contents.add_identity(record, identity, sources, capture.list_definitions()), identity


def _load_results(
    source: StoredRun, state_key: str, store_executor: StoreExecutor
) -> Aggregate | None:
    if source.tags.get("state_key") == state_key:
        with contextlib.suppress(StoreError):  # simulating gives the same result
            return cache.load_aggregate(store_executor, source)
    return None


def _aggregate_with_live_metrics(
    simulation: Simulation, progress: Progress, record: Record, store_executor: StoreExecutor
) -> Aggregate:
    """Log `live/` metrics at intervals. Their step counts the rows of all replicates."""
    row_count = simulation.config.replicates * simulation.config.budget.count
    log_time = time.monotonic() + _LIVE_INTERVAL_SECONDS

    def report_progress(fraction: float) -> None:
        nonlocal log_time
        progress(fraction)
        if time.monotonic() > log_time:
            log_time = time.monotonic() + _LIVE_INTERVAL_SECONDS
            values = monitored.get_live_metrics() | {"progress": fraction}
            step = round(fraction * row_count)
            store_executor.submit_operation(Store.log_live_metrics, record.key, step, values)

    monitored = replace(simulation, progress=report_progress)
    return aggregate(monitored)
