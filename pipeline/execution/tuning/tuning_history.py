"""Finds in the store how each compared setting was tuned, also through reruns and archives."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from pipeline.analysis.results import Comparison, Setting, Tuned, TuningStatus
from pipeline.config.naming.names import flatten_config
from pipeline.config.schema.jobs import Job
from pipeline.config.schema.search_data import TuningResult
from pipeline.tracking import lookup
from pipeline.tracking.backends.backend import RunQuery
from pipeline.tracking.store import Store, StoredRun

type _Plan = tuple[TuningResult | None, list[Job]]

# A setting has the first of these that any of its runs has, unless one of them was tuned.
_STATUS_PRECEDENCE: tuple[TuningStatus, ...] = "trial", "untuned", "unknown"


def load_tuning_statuses(store: Store, runs: Sequence[StoredRun]) -> dict[str, TuningStatus]:
    """Return the status of each run by id. It is read from the plan of the run's sweep."""

    @cache
    def load_plan(sweep_id: str) -> _Plan | None:
        for summary in store.find_runs(RunQuery({"kind": "summary", "sweep": sweep_id}, limit=1)):
            if "search" not in summary.tags:
                return None, []
            sweep, jobs = lookup.load_plan(store, summary)
            return sweep.tuning, jobs
        return None

    def find_status(run: StoredRun) -> TuningStatus:
        purpose = run.tags["purpose"]
        if purpose == "search" or "trial_of" in run.tags:
            return "trial"
        if original_id := run.tags.get("rerun_of"):
            for original in store.find_runs(RunQuery(run_ids=[original_id])):
                return find_status(original)
        plan = None if "imported" in run.tags else load_plan(run.tags["sweep"])
        if plan is None:
            return "unknown"
        search, jobs = plan
        if search is None:  # a rerun or a confirmation repeats options that came from elsewhere
            return "untuned" if purpose == "sweep" else "unknown"
        return _match_study(jobs[int(run.tags["job"])], search, purpose)

    return {run.id: find_status(run) for run in runs}


def _match_study(job: Job, search: TuningResult, purpose: str) -> TuningStatus:
    """A confirmation's job has no task in its name, so the chosen values are compared too."""
    values = flatten_config(job.config)
    status: TuningStatus = "untuned"
    for study in search.studies:
        chosen = study.best_params
        if chosen is None or any(values.get(key, chosen[key]) != chosen[key] for key in chosen):
            continue
        if job.name in (study.setting, f"{study.setting} on {study.task}"):
            return Tuned(search, study)
        if purpose != "sweep" and chosen.keys() & values:  # it may be the winner, relabelled
            status = "unknown"
    return status


def add_tuning(
    comparison: Comparison, statuses: Mapping[str, TuningStatus], own_search: TuningResult | None
) -> Comparison:
    """Return `comparison` with each setting's `tuning`, and with the studies of all its searches.

    `statuses` is by run id. `own_search` is that of the concluded sweep, with its failed studies.
    """
    panels = [
        replace(panel, settings=[_set_status(setting, statuses) for setting in panel.settings])
        for panel in comparison.panels
    ]
    tuned = [
        (setting.tuning.search, replace(setting.tuning.study, setting=setting.name, task=title))
        for title, setting in ((p.title, setting) for p in panels for setting in p.settings)
        if isinstance(setting.tuning, Tuned)
    ]
    if all(own_search and search.search_id == own_search.search_id for search, _ in tuned):
        return replace(comparison, panels=panels, tuning=own_search)
    studies = [study for _, study in tuned]
    return replace(comparison, panels=panels, tuning=replace(tuned[0][0], studies=studies))


def _set_status(setting: Setting, statuses: Mapping[str, TuningStatus]) -> Setting:
    own = [statuses[run_id] for run_id in setting.run_ids]
    tuned = [status for status in own if isinstance(status, Tuned)]
    if tuned:
        return replace(setting, tuning=max(tuned, key=lambda status: status.trial_count))
    return replace(setting, tuning=min(own, key=_STATUS_PRECEDENCE.index))
