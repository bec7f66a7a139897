"""A new sweep, from its request to its report."""

from concurrent.futures import Executor
from typing import TYPE_CHECKING

from pipeline.config.schema.identifiers import create_sweep_id
from pipeline.execution.monitor import ProgressMonitor
from pipeline.execution.request import Request
from pipeline.execution.sweep.pending import record_pending_sweep

if TYPE_CHECKING:
    from pipeline.execution.sweep.steps import SweepOutcome


def start_sweep(request: Request, executor: Executor, monitor: ProgressMonitor) -> SweepOutcome:
    sweep_id = create_sweep_id()
    with record_pending_sweep(sweep_id, request):
        # These imports take a second, so they follow the record.
        from pipeline.execution.sweep.steps import execute_sweep, plan_sweep

        sweep, jobs, context = plan_sweep(sweep_id, request, executor, monitor)
        with context.launcher.hydra.notify_callbacks(request.config_name):
            if sweep.search is None:
                return execute_sweep(sweep, jobs, context)
            from pipeline.execution.tuning.search import execute_search  # imports Optuna

            return execute_search(sweep, sweep.search, context)
