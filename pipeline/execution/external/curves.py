"""Converts logs to curves with a row for each step or episode of a budget."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pipeline.core.budget import Budget, Unit
from pipeline.core.errors import InputError
from pipeline.core.metrics import Direction, MetricSchema, create_schema, declare_episode_curves
from pipeline.core.protocols import Floats
from pipeline.execution.external.logs import Log, MonitorLog, TidyLog
from pipeline.simulation.block import EXTENT, FIRST_METRIC, REWARD, SUCCESS
from pipeline.simulation.curve_rows import encode_metrics, write_unfinished_episode

_CURVE_INDICES = {"reward": REWARD, "success": SUCCESS, "length": EXTENT}


def renumber_steps(logs: Sequence[Log], row_count: int | None) -> list[Log]:
    """Count from 1 in logs that number their rows 0, 1, 2 and so on.

    If they end at `row_count`, step 0 is instead a measurement before training.
    """
    tidy = [log for log in logs if isinstance(log, TidyLog)]
    is_dense = all(log.steps[-1] == len(log.steps) - 1 != row_count for log in tidy)
    return [replace(log, steps=log.steps + 1) for log in tidy] if tidy and is_dense else list(logs)


def count_rows(log: Log, unit: Unit) -> int:
    """Return the number of steps or episodes that `log` covers."""
    if isinstance(log, TidyLog):
        return int(log.steps[-1])
    return int(log.lengths.sum()) if unit == "steps" else len(log.lengths)


def check_coverage(logs: Sequence[Log], budget: Budget, get_time_limit: Callable[[], int]) -> None:
    """Refuse a log that ends before the budget by more than its unlogged last interval."""
    monitors = [log for log in logs if isinstance(log, MonitorLog)]
    longest_episode = max((log.lengths.max() for log in monitors), default=0)
    for log in logs:
        row_count = count_rows(log, budget.unit)
        missing_count = budget.count - row_count
        if missing_count <= 0:
            continue
        if isinstance(log, TidyLog):
            is_covered = missing_count < np.diff(log.steps, prepend=0).max()
        else:
            is_covered = budget.unit == "steps" and (
                missing_count < longest_episode or missing_count < get_time_limit()
            )
        if not is_covered:
            raise InputError(
                f"{log.name} has only {row_count:,} {budget.unit}, and the budget is"
                f" {budget.unit}={budget.count}: lower the budget, or leave that replicate out."
            )


def declare_schema(logs: Sequence[Log]) -> MetricSchema:
    """Return the metrics that all `logs` have."""
    monitors = [log for log in logs if isinstance(log, MonitorLog)]
    if not monitors:
        reward = declare_episode_curves(False, "minimize")[0]
        return create_schema((replace(reward, label="Reward"),), None)
    returns = np.concatenate([log.returns for log in monitors])
    lengths = np.concatenate([log.lengths for log in monitors])
    has_goal = all(log.successes is not None for log in monitors)
    is_longer_better = not has_goal and returns @ (lengths - lengths.mean()) > 0
    direction: Direction = "maximize" if is_longer_better else "minimize"
    return create_schema(declare_episode_curves(has_goal, direction), None)


def create_curves(log: Log, budget: Budget, schema: MetricSchema) -> Floats:
    """Return one replicate's curves [curve, row], in the order of `schema.curves`."""
    if isinstance(log, MonitorLog):
        curves = _expand_episodes(log, budget)
        return curves[[_CURVE_INDICES[spec.name] for spec in schema.curves]]
    # A value holds for the rows since the previous point, as an episode's return does.
    indices = np.searchsorted(log.steps, np.arange(1, budget.count + 1))
    return log.values[None, np.minimum(indices, len(log.steps) - 1)]


def _expand_episodes(log: MonitorLog, budget: Budget) -> Floats:
    episodes = np.zeros((FIRST_METRIC, len(log.lengths)))
    episodes[REWARD], episodes[EXTENT] = log.returns, log.lengths
    if log.successes is not None:
        episodes[SUCCESS] = log.successes
    if budget.unit == "episodes":
        return episodes[:, : budget.count]
    lengths = log.lengths[log.lengths.cumsum() <= budget.count]
    curves = np.zeros((FIRST_METRIC, budget.count))
    curves[:, : lengths.sum()] = np.repeat(episodes[:, : len(lengths)], lengths, axis=1)
    if not len(lengths):
        raise InputError(
            f"The first episode of {log.name} has {log.lengths[0]:,} steps, so its return after"
            f" steps={budget.count} is unknown: raise the budget."
        )
    if remaining_count := budget.count - int(lengths.sum()):
        write_unfinished_episode(curves, remaining_count, 0.0, np.zeros((0, 0)), encode_metrics([]))
    return curves
