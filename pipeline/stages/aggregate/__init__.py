"""Stage 2: reduce replicates, as they arrive, to curves, scalars and what was learned."""

import contextlib
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from pipeline.analysis.curves import Curve
from pipeline.config.targets import describe_exception
from pipeline.core.arrays import Array, Floats, Integers
from pipeline.core.metrics import MetricSchema
from pipeline.simulation.block import FIRST_METRIC
from pipeline.simulation.evaluation.exact import ExpectedModel
from pipeline.stages.aggregate.divergence import check_finite, create_divergence_error
from pipeline.stages.aggregate.moments import Moments, combine_groups
from pipeline.stages.aggregate.references import compute_reference_curves, compute_reference_values
from pipeline.stages.aggregate.scalars import Summary, average_rows, summarize_batch
from pipeline.stages.simulate import Batches, Simulation

MAX_TRACE_COUNT, _MAX_TRACE_POINTS = 100, 200


@dataclass(frozen=True)
class Aggregate:
    """A run's results.

    Attributes:
        replicates: Each scalar of the schema, [replicate].
        scalars: Their means and standard errors, and the task's reference values.
        learned: The arrays of learned.npz.
        counts: [replicate, counter]; see simulation/block.py.
        evaluation: The columns of evaluation.parquet; empty without a score.
        traces: `step` [point], and each curve of the first replicates as [replicate, point]: the
            mean over the rows up to that step.
        reference_curves: Theoretical curves by label and curve name, each [row] or a number.
    """

    curves: dict[str, Curve]
    replicates: dict[str, Floats]
    scalars: dict[str, float]
    learned: dict[str, Array]
    counts: Integers
    schema: MetricSchema
    evaluation: dict[str, Array]
    traces: dict[str, Array] = field(default_factory=dict)
    reference_curves: dict[str, dict[str, Any]] = field(default_factory=dict)


type _ShareResult = tuple[list[dict[str, Moments]], Summary, list[dict[str, Array]]]


def aggregate(simulation: Simulation) -> Aggregate:
    with contextlib.closing(simulation.env), np.errstate(all="ignore"):
        try:
            return _aggregate_shares(simulation)
        except FloatingPointError as error:
            raise create_divergence_error(simulation.config, describe_exception(error)) from error


def _aggregate_shares(simulation: Simulation) -> Aggregate:
    plan, config = simulation.plan, simulation.config
    model = ExpectedModel.from_model(plan.model) if plan.model else None
    summary, groups, traces = Summary(), [], []
    for own_groups, own_summary, own_traces in simulation.map_shares(
        partial(_reduce_share, simulation, model)
    ):
        summary.merge_summary(own_summary)
        groups += own_groups
        traces += own_traces
    curves = {name: combine_groups([g[name] for g in groups]) for name in plan.curve_indices}
    if (reward_stderr := curves["reward"].stderr) is not None:
        check_finite(config, "the variance of rewards", reward_stderr)
    columns = concatenate_arrays(summary.columns)
    evaluation = {}
    if score := plan.schema.score:
        statistics = [_summarize_column(score, values) for values in columns["scores"].T]
        evaluation = {"step": plan.evaluation_rows} | concatenate_arrays(statistics)
    replicates = {spec.name: columns[spec.name] for spec in plan.schema.scalars}
    scalars, optimal_arrays = compute_reference_values(config, plan.env, model)
    scalars |= summarize_columns(replicates)
    learned = {name: total / config.replicates for name, total in summary.sums.items()}
    return Aggregate(
        curves,
        replicates,
        scalars,
        learned | summary.best | optimal_arrays,
        columns["counts"],
        plan.schema,
        evaluation,
        {"step": get_trace_edges(plan.budget.count)[1:]} | concatenate_arrays(traces),
        compute_reference_curves(plan.env, plan.budget.count),
    )


def concatenate_arrays(parts: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def summarize_columns(columns: Mapping[str, Floats]) -> dict[str, float]:
    """Return the mean and the standard error of each of `columns` [replicate]."""
    return {
        key: float(value[0])
        for name, values in columns.items()
        for key, value in _summarize_column(name, values).items()
    }


def _summarize_column(name: str, values: Floats) -> dict[str, Array]:
    """Return the mean over replicates and, of more than one, its standard error, as arrays [1]."""
    present = values[~np.isnan(values)]
    count = len(present)
    statistics = {name: present.mean() if count else np.nan}
    if count > 1:
        statistics[f"{name}_stderr"] = present.std(ddof=1) / count**0.5
    return {key: np.array([value]) for key, value in statistics.items()}


def _reduce_share(
    simulation: Simulation, model: ExpectedModel | None, groups: list[range], batches: Batches
) -> _ShareResult:
    plan, config = simulation.plan, simulation.config
    indices, row_count = plan.curve_indices, plan.budget.count
    moments = [
        {
            name: Moments.create_empty(row_count, index >= FIRST_METRIC)
            for name, index in indices.items()
        }
        for _ in groups
    ]
    summary, traces = Summary(), []
    for replicates, batch in batches:
        block = batch.block
        for group, group_moments in zip(groups, moments, strict=True):
            start, stop = (max(edge - replicates.start, 0) for edge in (group.start, group.stop))
            for name, index in indices.items():
                group_moments[name].add_replicates(block.curves[start:stop], index)
        check_finite(config, "rewards", block.total_rewards)
        values = np.maximum(block.values, 0) if plan.env.masks_actions else block.values
        masked = ", in which a masked action is -inf," * plan.env.masks_actions
        check_finite(
            config, f"learned values{masked}", values, block.exports, *batch.weights.values()
        )
        summary.merge_summary(summarize_batch(plan, model, replicates, batch))
        if replicates.start < MAX_TRACE_COUNT:
            curves = block.curves[: MAX_TRACE_COUNT - replicates.start]
            traces.append({name: bin_rows(curves[:, index]) for name, index in indices.items()})
    return moments, summary, traces


def get_trace_edges(row_count: int) -> Integers:
    point_count = min(row_count, _MAX_TRACE_POINTS)
    return np.arange(point_count + 1) * row_count // point_count


def bin_rows(values: Floats) -> Array:
    """Average values [replicate, row] to float32 [replicate, point], without NaN entries."""
    edges = get_trace_edges(values.shape[1])
    means = np.add.reduceat(values, edges[:-1], axis=1) / np.diff(edges)
    for point in np.flatnonzero(np.isnan(means).any(axis=0)):
        means[:, point] = average_rows(values[:, edges[point] : edges[point + 1]])
    return means.astype(np.float32)


def hash_arrays(arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def compute_result_digest(totals: Aggregate) -> str:
    """Hash the numbers alone, before any smoothing or drawing."""
    schema = totals.schema
    arrays = {spec.name: totals.curves[spec.name].mean for spec in schema.curves if spec.in_digest}
    arrays |= {spec.name: totals.replicates[spec.name] for spec in schema.scalars if spec.in_digest}
    return hash_arrays(arrays | totals.learned)
