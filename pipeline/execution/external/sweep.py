"""Stores results from elsewhere as a sweep, with one run for each setting."""

import contextlib
import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.config import targets
from pipeline.config.checks import select_window
from pipeline.config.components import attribute_errors
from pipeline.config.hydra.import_settings import ImportSettings, read_import_settings
from pipeline.config.hydra.planning import Planner
from pipeline.config.hydra.sources import initialize_hydra
from pipeline.config.settings import JOB_SETTINGS
from pipeline.core.budget import Budget
from pipeline.core.errors import InputError, format_suggestion
from pipeline.core.jobs import Job, Sweep
from pipeline.core.options import call_constructor, parse_value
from pipeline.execution.context import ExecutionContext, create_context
from pipeline.execution.external import curves
from pipeline.execution.external.logs import Log, MonitorLog, TidyLog, read_logs
from pipeline.execution.monitor import ProgressMonitor
from pipeline.execution.request import Request
from pipeline.execution.sweep import SweepOutcome, conclude_sweep, create_recorder
from pipeline.stages.aggregate import Aggregate, compute_result_digest
from pipeline.stages.aggregate.external import aggregate_curves
from pipeline.stages.figures.curves import create_curve_charts
from pipeline.stages.figures.run_figure import RunFigure
from pipeline.stages.moving_average import moving_average
from pipeline.stages.plot import format_title
from pipeline.tracking import contents
from pipeline.tracking.address import Address
from pipeline.tracking.backend import RunQuery
from pipeline.tracking.executor import StoreExecutor
from pipeline.tracking.record import Record
from pipeline.tracking.store import Store


@dataclass(frozen=True)
class _Setting:
    config: dict[str, Any]
    totals: Aggregate


def import_results(
    files: Mapping[str, Path], request: Request, store_executor: StoreExecutor
) -> tuple[str, SweepOutcome | None]:
    """Import CSV `files`, given by their names in messages.

    Returns:
        The sweep's id, and its outcome unless the store already had the same import.
    """
    logs = [log for name, path in files.items() for log in read_logs(path, name)]
    if len(set(map(type, logs))) > 1:
        raise InputError("Monitor files and tidy tables cannot be imported together.")
    options, context = _compose_settings(logs, request, store_executor)
    logs = curves.renumber_steps(logs, options.row_count)
    budget = _select_budget(logs, options)
    curves.check_coverage(logs, budget, cache(lambda: _get_time_limit(options)))
    settings = [
        _aggregate_setting(label, own_logs, budget, options)
        for label, own_logs in _group_logs(logs, options.label).items()
    ]
    tracking = options.tracking
    experiment = tracking["experiment"] or os.environ.get("MLFLOW_EXPERIMENT_NAME")
    experiment = experiment or settings[0].config["env"]["name"]
    identity = [[(s.config, compute_result_digest(s.totals)) for s in settings], experiment]
    identity += [tracking | {"uri": None}, options.report.model_dump(mode="json")]
    key_tags = {"import_key": hashlib.sha256(json.dumps(identity).encode()).hexdigest()}
    query = RunQuery({"kind": "summary"} | key_tags, status="FINISHED")
    for summary in store_executor.execute_query(Store.find_runs, query):
        runs_query = RunQuery({"kind": "run", "sweep": summary.tags["sweep"]})
        if len(store_executor.execute_query(Store.find_runs, runs_query)) == len(settings):
            return summary.tags["sweep"], None

    annotations = {key: tracking[key] for key in ("name", "note", "tags")}
    sweep = Sweep("import", request.command, report=options.report, **annotations)
    source = "monitor" if isinstance(logs[0], MonitorLog) else "table"
    with create_recorder(sweep, context) as recorder:
        recorder.job_count = len(settings)
        recorder.register_jobs([], experiment)
        recorder.wait_for_writes()
        sources = {f"sources/{index}.csv": path for index, path in enumerate(files.values())}
        summary_record = replace(recorder.summary, tags=recorder.summary.tags | key_tags)
        store_executor.execute_query(Store.write_record, replace(summary_record, files=sources))
        for index, setting in enumerate(settings):
            job = Job(index, setting.config["label"], experiment, setting.config)
            record = _create_record(job, sweep, setting.totals, budget, source, store_executor)
            store_executor.execute_query(Store.write_record, record)
        return sweep.id, conclude_sweep(recorder, context)


def _compose_settings(
    logs: Sequence[Log], request: Request, store_executor: StoreExecutor
) -> tuple[ImportSettings, ExecutionContext]:
    """Also sets the address of `store_executor`, which the config may name."""
    env_ids = sorted({log.env_id for log in logs if isinstance(log, MonitorLog) and log.env_id})
    if len(env_ids) > 1:
        raise InputError(f"The files are from different environments: {', '.join(env_ids)}.")
    with initialize_hydra(request.config_dirs) as loader:
        planner = Planner(loader, request.overrides)
        if env_ids and all(override.key_or_group != "env" for override in planner.typed):
            planner = Planner(loader, ["env=gym", f"env.id={env_ids[0]}", *request.overrides])
        options = read_import_settings(planner)
        store_executor.address = Address.from_uri(request.uri or options.tracking["uri"])
        return options, create_context(planner, store_executor, ProgressMonitor())


def _select_budget(logs: Sequence[Log], options: ImportSettings) -> Budget:
    """Return the budget of the overrides, or else the longest one that all `logs` cover."""
    unit = options.unit
    for log in logs:
        if isinstance(log, TidyLog) and log.unit:
            if options.row_count and log.unit != options.unit:
                raise InputError(f"{log.name} counts {log.unit}, so set {log.unit}, not {unit}.")
            unit = log.unit
    row_count = options.row_count or min(curves.count_rows(log, unit) for log in logs)
    return Budget(unit, parse_value(unit, JOB_SETTINGS[unit], row_count))


def _get_time_limit(options: ImportSettings) -> int:
    if not (env := options.env):
        return 0
    with attribute_errors("env", env.name):
        instance = call_constructor(targets.load_target("env", env.target), **env.options)
        with contextlib.closing(instance):
            return int(instance.max_episode_steps)


def _group_logs(logs: Sequence[Log], label: str | None) -> dict[str, list[Log]]:
    groups: dict[str, list[Log]] = {}
    for log in logs:
        own_label = log.setting if isinstance(log, TidyLog) else None
        groups.setdefault(own_label or "imported", []).append(log)
    if label and len(groups) > 1:
        raise InputError(f"label names one setting, and the table has: {', '.join(groups)[:200]}.")
    return {label: list(logs)} if label else groups


def _aggregate_setting(
    label: str, logs: Sequence[Log], budget: Budget, options: ImportSettings
) -> _Setting:
    constructor = options.env and targets.load_target("env", options.env.target)
    is_bandit = getattr(constructor, "is_bandit", False) is True
    has_step_rows = curves.has_step_rows(logs, budget, is_bandit)
    schema = curves.declare_schema(logs, has_step_rows)
    objective, scalars = options.objective or "final_reward", [s.name for s in schema.scalars]
    if objective not in scalars:
        suggestion = format_suggestion(objective, scalars)
        raise InputError(f"objective={objective!r} is not known. {suggestion}")
    config = {
        "env": options.env.as_dict() if options.env else {"name": "imported"},
        budget.unit: budget.count,
        "replicates": len(logs),
        "window": options.window or select_window(budget, is_bandit),
        "objective": objective,
        "label": parse_value("label", JOB_SETTINGS["label"], label),
    }
    totals = aggregate_curves(
        lambda index: curves.create_curves(logs[index], budget, schema, has_step_rows),
        len(logs),
        budget.count,
        schema,
    )
    return _Setting(config, totals)


def _create_record(
    job: Job,
    sweep: Sweep,
    totals: Aggregate,
    budget: Budget,
    source: str,
    store_executor: StoreExecutor,
) -> Record:
    window = job.config["window"]
    bands = moving_average(totals.curves, window, totals.schema)
    charts = create_curve_charts(totals.schema, budget.unit, bands, None, totals.scalars, {})
    figure = RunFigure(format_title(job.name, job.config["replicates"], window), charts)
    record = contents.create_imported_record(job, sweep, source, {"curves.png": figure})
    is_server = store_executor.address.is_server
    return contents.add_results(record, totals, bands, job.config["objective"], None, is_server)
