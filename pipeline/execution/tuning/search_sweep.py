"""A search from its plan to its report, whether new or resumed."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.config.schema.jobs import Sweep
from pipeline.config.schema.search_data import SearchPlan
from pipeline.core.errors import RunError
from pipeline.execution.context import ExecutionContext
from pipeline.execution.sweep.steps import (
    SweepOutcome,
    conclude_sweep,
    create_recorder,
    execute_sweep,
)
from pipeline.execution.tuning.search import execute_trials
from pipeline.execution.tuning.studies import Study
from pipeline.execution.tuning.winner_selection import select_winners
from pipeline.tracking.store import StoredRun


def execute_search(
    sweep: Sweep,
    search: SearchPlan,
    context: ExecutionContext,
    summary: StoredRun | None = None,
    stored_runs: Sequence[StoredRun] = (),
) -> SweepOutcome:
    """Run the trials and compare them. With `tuning.trials`, run and compare the winners instead.

    `summary` and `stored_runs` are those of the interrupted search that this continues.
    """
    is_tuning = search.final_id is not None
    studies = [Study(search, plan) for plan in search.studies if plan.ranges or not is_tuning]
    with create_recorder(sweep, context) as recorder:
        recorder.job_count = sum(study.trial_count for study in studies)
        if summary:
            recorder.claim_sweep([], summary)
        else:
            recorder.register_jobs([], search.studies[0].experiment)
        trials = execute_trials(studies, recorder, context, stored_runs)
        if search.final_id is None:
            return conclude_sweep(recorder, context)
        runs = recorder.collect_runs()
        recorder.finish_sweep({}).result()
    tuning, jobs = select_winners(sweep.id, search, studies, trials, runs)
    if not jobs:
        errors = [trial.error for study in tuning.studies for trial in study.trials if trial.error]
        raise RunError("\n".join([f"Every trial of search {sweep.id} failed.", *errors[:3]]))
    jobs = [replace(job, config=context.apply_workers(job.config)) for job in jobs]
    final_sweep = replace(sweep, purpose="sweep", id=search.final_id, search=None, tuning=tuning)
    outcome = execute_sweep(final_sweep, jobs, context)
    return replace(
        outcome,
        launched_count=outcome.launched_count + recorder.launched_count,
        reused_count=outcome.reused_count + sum("cached_from" in run.tags for run in runs),
    )
