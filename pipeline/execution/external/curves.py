"""Converts logs to curves with a row for each step or episode of a budget."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from pipeline.core.budget import Budget, Unit
from pipeline.core.errors import InputError
from pipeline.core.metrics import Direction, MetricSchema, create_schema, declare_episode_curves
from pipeline.core.protocols import Floats, Integers
from pipeline.execution.external.logs import Log, MonitorLog, TidyLog
from pipeline.simulation.backends.numba.compiler import compile_function
from pipeline.simulation.curve_rows import fill_episode_rows, spans_last_part
from pipeline.stages.aggregate.part_means import compute_part_means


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
    """Refuse a log that ends before the budget by more than its unlogged last interval.

    A log that has nothing in the last tenth of a step budget has no final score.
    """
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
        if not is_covered or (
            budget.unit == "steps" and spans_last_part(missing_count, budget.count)
        ):
            raise InputError(
                f"{log.name} has only {row_count:,} {budget.unit}, and the budget is"
                f" {budget.unit}={budget.count}: lower the budget, or leave that replicate out."
            )


def has_step_rows(logs: Sequence[Log], budget: Budget, is_bandit: bool) -> bool:
    """Return whether the logs' points are episodes that span several rows of the budget."""
    is_dense = all(
        isinstance(log, TidyLog) and np.diff(log.steps, prepend=0).max() <= 1 for log in logs
    )
    return budget.unit == "steps" and not is_bandit and not is_dense


def declare_schema(logs: Sequence[Log], has_step_rows: bool) -> MetricSchema:
    """Return the metrics that all `logs` have."""
    monitors = [log for log in logs if isinstance(log, MonitorLog)]
    if not monitors:
        reward = declare_episode_curves(False, "minimize")[0]
        return create_schema((replace(reward, label="Reward"),), None, has_step_rows)
    returns = np.concatenate([log.returns for log in monitors])
    lengths = np.concatenate([log.lengths for log in monitors])
    has_goal = all(log.successes is not None for log in monitors)
    is_longer_better = not has_goal and returns @ (lengths - lengths.mean()) > 0
    direction: Direction = "maximize" if is_longer_better else "minimize"
    return create_schema(declare_episode_curves(has_goal, direction), None, has_step_rows)


def create_curves(
    log: Log, budget: Budget, schema: MetricSchema, has_step_rows: bool
) -> tuple[Floats, Floats]:
    """Return one replicate's curves, and the values that its scalars average."""
    if isinstance(log, TidyLog):
        ends, values = log.steps[log.steps > 0], log.values[None, log.steps > 0]
    else:
        columns = {"reward": log.returns, "success": log.successes, "length": log.lengths}
        values = np.array([columns[spec.name] for spec in schema.curves], np.float64)
        ends = np.cumsum(log.lengths if budget.unit == "steps" else np.ones_like(log.lengths))
        if ends[0] > budget.count:
            raise InputError(
                f"The first episode of {log.name} has {log.lengths[0]:,} steps, so its return after"
                f" steps={budget.count} is unknown: raise the budget."
            )
    if has_step_rows:
        return _expand_episodes(ends, values, budget.count)
    # A value holds for the rows since the previous point.
    indices = np.searchsorted(ends, np.arange(1, budget.count + 1))
    curves = values[:, np.minimum(indices, len(ends) - 1)]
    return curves, curves


def _expand_episodes(ends: Integers, values: Floats, step_count: int) -> tuple[Floats, Floats]:
    """Return the curves and part means of episodes with `values` [curve, episode]."""
    episode_count = int(np.searchsorted(ends, step_count, "right"))
    last_end = int(ends[episode_count - 1]) if episode_count else 0
    if spans_last_part(step_count - last_end, step_count):
        # The log has no value so far for the episode that crosses the budget, only its last one.
        episode_count, last_end = episode_count + 1, step_count
    lengths = np.diff(np.minimum(ends[:episode_count], step_count), prepend=0)
    episodes = np.ascontiguousarray(np.vstack([values[:, :episode_count], lengths]))
    curves = np.empty((len(episodes), step_count))
    _compile_kernel()(curves, episodes, np.zeros((len(episodes), 2), np.int64))
    curves[:, last_end:] = episodes[:, -1:]
    means = compute_part_means(curves[None], len(values), np.array([step_count - last_end]))
    return curves[:-1], means[0, :-1]


def _write_episodes(curves: Floats, episodes: Floats, codes: Integers) -> None:
    """`episodes` is [curve, episode], and its last curve is the number of rows."""
    row = 0
    for episode in range(episodes.shape[1]):
        for curve in range(len(episodes)):
            curves[curve, row] = episodes[curve, episode]
        stop = row + int(episodes[-1, episode])
        fill_episode_rows(curves, row, stop, codes)
        row = stop


@cache
def _compile_kernel() -> Callable[..., None]:
    array = np.zeros((1, 1))
    return compile_function(_write_episodes, array, array, np.zeros((1, 2), np.int64))
