"""A new sweep, from its request to its report."""

from typing import TYPE_CHECKING

from pipeline.config.schema.identifiers import create_sweep_id
from pipeline.execution.monitor import ProgressMonitor
from pipeline.execution.request import Request
from pipeline.execution.sweep.pending import record_pending_sweep
from pipeline.tracking.executor import StoreExecutor

if TYPE_CHECKING:
    from pipeline.execution.sweep.steps import SweepOutcome


def start_sweep(
    request: Request,
    store_executor: StoreExecutor,
    monitor: ProgressMonitor,
) -> SweepOutcome:
    sweep_id = create_sweep_id()
    with record_pending_sweep(sweep_id, request):
        # These imports take a second, so they follow the record.
        from pipeline.execution.sweep.plan import plan_sweep
        from pipeline.execution.sweep.steps import execute_sweep

        plan = plan_sweep(sweep_id, request, store_executor, monitor)
        with plan.context.launcher.hydra.notify_callbacks(request.config_name):
            if plan.sweep.search is None:
                return execute_sweep(plan.sweep, plan.jobs, plan.context)
            from pipeline.execution.tuning.search_sweep import execute_search  # imports Optuna

            return execute_search(plan.sweep, plan.sweep.search, plan.context)
