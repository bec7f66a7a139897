"""The steps of a planned sweep in order: execute, analyse, confirm, report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.analysis.confirmation import add_confirmation
from pipeline.analysis.notes import ExcludedRun, ExecutionNote, Note, NothingToConfirm
from pipeline.analysis.results import Comparison, ComparisonOptions
from pipeline.config.schema.jobs import Job, Sweep
from pipeline.config.schema.search_data import TuningResult
from pipeline.execution.background import render_comparison
from pipeline.execution.context import ExecutionContext
from pipeline.execution.sweep.fresh_seeds import create_confirmation_jobs
from pipeline.execution.sweep.recording import SweepRecorder
from pipeline.execution.tuning.trial_selection import exclude_trials
from pipeline.tracking.runs.encoding import write_files
from pipeline.tracking.store import StoredRun


@dataclass(frozen=True)
class SweepOutcome:
    """A concluded sweep.

    Attributes:
        launched_count: Jobs that this command started.
        reused_count: Runs whose results were copied from the cache.
        unfinished_count: Jobs that failed, were stopped or never started.
        resumable_count: Those of them that `resume` would run.
    """

    sweep: Sweep
    comparison: Comparison
    runs: list[StoredRun]
    launched_count: int
    reused_count: int
    unfinished_count: int
    resumable_count: int
    output_directory: Path
    ui_links: list[str]  # empty unless the store is a server


def create_recorder(sweep: Sweep, context: ExecutionContext) -> SweepRecorder:
    return SweepRecorder(sweep, context.store_executor, context.working_directory)


def execute_sweep(
    sweep: Sweep,
    jobs: Sequence[Job],
    context: ExecutionContext,
    options: ComparisonOptions | None = None,
) -> SweepOutcome:
    """Store the plan, run its jobs, and compare them."""
    with create_recorder(sweep, context) as recorder:
        recorder.register_jobs(jobs)
        context.launcher.launch_jobs(jobs, recorder)
        return conclude_sweep(recorder, context, options)


def conclude_sweep(
    recorder: SweepRecorder,
    context: ExecutionContext,
    options: ComparisonOptions | None = None,
    runs: Sequence[StoredRun] | None = None,
    output_directory: Path | None = None,
) -> SweepOutcome:
    """Compare `runs`, by default the sweep's own, write the report and finish the summary run."""
    # Slow imports, which overlap the store's pending writes here.
    from pipeline.execution.comparison.assembly import compare_runs
    from pipeline.execution.sweep.presentation import present_sweep
    from pipeline.execution.tuning.tuning_history import add_tuning, load_tuning_statuses

    sweep, options = recorder.sweep, options or ComparisonOptions()
    own_runs = recorder.collect_runs() if runs is None else []
    runs = own_runs if runs is None else list(runs)
    started = {int(run.tags["job"]) for run in own_runs}
    unstarted = [job for job in recorder.jobs if job.index not in started]

    compared = runs
    if sweep.purpose == "rerun":  # a comparison of format 2 may hold trials and fresh runs
        compared, trial_notes = context.store_executor.execute_query(exclude_trials, runs)
        recorder.notes += trial_notes
    comparison = compare_runs(context.store_executor, compared, options, sweep.report)
    notes: list[Note] = [*map(ExecutionNote, recorder.notes), *_list_failed_trials(sweep.tuning)]
    notes += [ExcludedRun(job.name) for job in unstarted]
    comparison = replace(comparison, notes=notes + comparison.notes)
    statuses = context.store_executor.execute_query(load_tuning_statuses, runs)
    comparison = add_tuning(comparison, statuses, sweep.tuning)
    if sweep.confirm:
        comparison = _confirm_winners(comparison, sweep, context, options)

    typed_keys = [override.key_or_group for override in context.report_overrides]
    comparison, files = context.store_executor.executor.submit(
        render_comparison, comparison, typed_keys, f"testbed rerun {sweep.id}"
    ).result()
    summary_write = recorder.finish_sweep(files)
    output_directory = output_directory or context.output_directory / sweep.id
    write_files({k: file for k, file in files.items() if k != "runs.json"}, output_directory)
    ui_links = present_sweep(context.store_executor, summary_write.result(), comparison, runs)

    unfinished_count = len(unstarted) + sum(not is_complete(run) for run in own_runs)
    failed_count = sum(run.status == "FAILED" and not is_complete(run) for run in own_runs)
    diverged_count = sum("diverged" in run.tags and not is_complete(run) for run in own_runs)
    untuned = [s for s in sweep.tuning.studies if s.best_params is None] if sweep.tuning else []
    return SweepOutcome(
        sweep=sweep,
        comparison=comparison,
        runs=runs,
        launched_count=recorder.launched_count,
        reused_count=sum("cached_from" in run.tags for run in own_runs),
        unfinished_count=unfinished_count + len(untuned) * (sweep.purpose == "sweep"),
        # Later trials depend on a failure, so `resume` does not repeat it. A divergence recurs.
        resumable_count=unfinished_count - (failed_count if sweep.search else diverged_count),
        output_directory=output_directory,
        ui_links=ui_links,
    )


def is_complete(run: StoredRun) -> bool:
    """Whether the run finished, or diverged in a sweep where that is a result."""
    is_allowed = run.params.get("allow_divergence") == "true"
    return run.status == "FINISHED" or (is_allowed and run.tags.get("diverged") == "true")


def _list_failed_trials(tuning: TuningResult | None) -> Iterator[ExecutionNote]:
    for study in tuning.studies if tuning else ():
        if errors := [trial.error for trial in study.trials if trial.value is None]:
            outcome = "Left out: " if study.best_params is None else ""
            yield ExecutionNote(
                f"{outcome}{study.setting} on {study.task}: {len(errors)} of {len(study.trials)}"
                f" trials failed. The first: {errors[0] or f'no value of {study.metric}'}"
            )


def _confirm_winners(
    comparison: Comparison, sweep: Sweep, context: ExecutionContext, options: ComparisonOptions
) -> Comparison:
    jobs = [
        replace(job, config=context.apply_workers(job.config))
        for job in create_confirmation_jobs(comparison)
    ]
    if not jobs:
        return replace(comparison, notes=[*comparison.notes, NothingToConfirm()])
    tuning = sweep.tuning if comparison.tuning is sweep.tuning else None  # a plan holds one search
    fresh_sweep = Sweep(
        "confirmation", sweep.command, sweep.config_dirs, cache=sweep.cache, tuning=tuning
    )
    fresh = execute_sweep(fresh_sweep, jobs, context, options)
    return add_confirmation(comparison, fresh.comparison, fresh_sweep.id)
