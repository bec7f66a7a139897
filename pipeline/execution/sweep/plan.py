"""Composes and validates a request, and returns the plan of a new sweep."""

import os
from dataclasses import dataclass, replace

from pipeline.config.hydra.planning import Planner
from pipeline.config.hydra.search import plan_search, read_search_settings
from pipeline.config.hydra.sources import initialize_hydra
from pipeline.config.schema.jobs import Job, Sweep
from pipeline.config.validation.jobs import create_jobs
from pipeline.execution.context import ExecutionContext, create_context
from pipeline.execution.monitor import ProgressMonitor
from pipeline.execution.request import Request
from pipeline.inputs.secrets.redaction import redact_command
from pipeline.tracking.address import Address
from pipeline.tracking.executor import StoreExecutor
from pipeline.tracking.store import Store


@dataclass(frozen=True)
class SweepPlan:
    sweep: Sweep
    jobs: list[Job]  # empty for a search, which proposes them as it runs
    context: ExecutionContext


def plan_sweep(
    sweep_id: str, request: Request, store_executor: StoreExecutor, monitor: ProgressMonitor
) -> SweepPlan:
    """Also sets the address of `store_executor`, which the config may name."""
    with initialize_hydra(request.config_dirs) as loader:
        planner = Planner(loader, request.overrides, request.config_name)
        if settings := read_search_settings(planner):
            search, candidates = plan_search(planner, settings)
        else:
            search, candidates = None, planner.plan_grid(request.multirun, monitor.report_planning)
        first = candidates[0]
        store_executor.address = Address.from_uri(request.uri or first.uri)
        context = create_context(planner, store_executor, monitor)
    if first.is_default_experiment and (name := _get_environment_experiment(store_executor)):
        candidates = [
            replace(c, experiment=name) if c.is_default_experiment else c for c in candidates
        ]
        if search:
            search = replace(search, studies=[replace(s, experiment=name) for s in search.studies])
    sweep = Sweep(
        purpose="search" if search else "sweep",
        command=redact_command(request.command),
        config_dirs=list(request.config_dirs),
        report=first.report,
        confirm=first.confirm or request.confirm,
        id=sweep_id,
        name=first.sweep_name,
        note=first.note,
        tags=first.tags,
        cache=first.cache,
        search=search,
    )
    return SweepPlan(sweep, [] if search else create_jobs(candidates), context)


def _get_environment_experiment(store_executor: StoreExecutor) -> str | None:
    # The query would wait for a connection, which otherwise overlaps the first job.
    is_set = os.environ.keys() & {"MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"}
    return store_executor.execute_query(Store.get_environment_experiment) if is_set else None
