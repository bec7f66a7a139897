"""Stage 2: reduce replicates, as they arrive, to curves, scalars and what was learned."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from pipeline.config.run_config import RunConfig
from pipeline.core.curves import Curve
from pipeline.core.errors import RunError
from pipeline.core.metrics import MetricSchema
from pipeline.core.protocols import Array, Floats, Integers
from pipeline.envs.tabular import TabularEnv
from pipeline.simulation.backends.numba.compiler import compile_function
from pipeline.simulation.exact import Model, greedy_policies, optimum, policy_values
from pipeline.simulation.metrics import CUMULATIVE, build_metric_schema, curve_names
from pipeline.simulation.runners import Batch
from pipeline.stages.simulate import Batches, Simulation

_SCORES = ("policy_value", "greedy_return", "final_reward")  # the first present picks the best


@dataclass(frozen=True)
class Aggregate:
    curves: dict[str, Curve]
    replicates: dict[str, Floats]
    scalars: dict[str, float]
    learned: dict[str, Array]
    counts: Integers  # [replicate, column], see `simulation.loop`
    schema: MetricSchema
    evaluation: dict[str, Array]  # the columns of evaluation.parquet; empty without a score


@dataclass
class Moments:
    """A running mean and sum of squared deviations, which stay accurate for large values."""

    count: int
    mean: Floats
    squares: Floats

    def merge(self, other: Moments) -> None:
        """Chan, Golub & LeVeque's (1979) update."""
        share = other.count / (self.count + other.count)
        gap = other.mean - self.mean
        self.squares += other.squares + gap * gap * (self.count * share)
        self.mean += gap * share
        self.count += other.count


def _welford(curves: Floats, count: int, mean: Floats, squares: Floats) -> None:
    for replicate in range(len(curves)):
        weight = 1 / (count + replicate + 1)
        for point in range(len(mean)):
            gap = curves[replicate, point] - mean[point]
            mean[point] += gap * weight
            squares[point] += gap * (curves[replicate, point] - mean[point])


@cache
def _compiled_welford() -> Callable[[Floats, int, Floats, Floats], None]:
    return compile_function(_welford, np.zeros((1, 1)), 0, np.zeros(1), np.zeros(1))


@dataclass
class _Tally:
    """All but the curves, for consecutive replicates."""

    columns: list[dict[str, Array]] = field(default_factory=list)
    sums: dict[str, Array] = field(default_factory=dict)
    best: dict[str, Array] = field(default_factory=dict)

    def merge(self, other: _Tally) -> None:
        self.columns += other.columns
        self.sums = {name: self.sums.get(name, 0) + total for name, total in other.sums.items()}
        if not self.best or other.best["best_score"] > self.best["best_score"]:
            self.best = other.best


def aggregate(simulation: Simulation) -> Aggregate:
    env, config = simulation.env, simulation.config
    model = Model.of(env) if isinstance(env, TabularEnv) else None
    tally, group_means, sizes = _Tally(), [], []
    total: Moments | None = None
    with np.errstate(all="ignore"):
        for groups, part in simulation.map(partial(_reduce, simulation, model)):
            tally.merge(part)
            for group in groups:
                group_means.append(group.mean.reshape(3, -1))
                sizes.append(group.count)
                if total is None:
                    total = Moments(group.count, group.mean.copy(), group.squares)
                else:
                    total.merge(group)
    assert total is not None
    _check_finite(config, "the spread of rewards", total.squares)
    count = config.replicates
    means, squares = total.mean.reshape(3, -1), total.squares.reshape(3, -1)
    curves = {
        name: Curve.of(means[row], squares[row], [mean[row] for mean in group_means], sizes)
        for row, name in enumerate(curve_names(env))
        if name
    }
    columns = {name: np.concatenate([c[name] for c in tally.columns]) for name in tally.columns[0]}
    counts = columns.pop("counts")
    scalars = {name: float(column.mean()) for name, column in columns.items()}
    if count > 1:
        scalars |= {f"{n}_stderr": float(c.std(ddof=1) / count**0.5) for n, c in columns.items()}
    learned = {name: value / count for name, value in tally.sums.items()} | tally.best
    if model:
        scalars["optimal_value"], learned["optimal_values"] = optimum(model)
    schema = build_metric_schema(env, config.make_agent(env))
    evaluation: dict[str, Array] = {"step": np.array([config.budget.count])} if schema.score else {}
    evaluation |= {n: np.array([v]) for n, v in scalars.items() if n.startswith(str(schema.score))}
    return Aggregate(curves, columns, scalars, learned, counts, schema, evaluation)


def _reduce(
    simulation: Simulation, model: Model | None, groups: list[range], batches: Batches
) -> tuple[list[Moments], _Tally]:
    points = 3 * simulation.config.budget.count
    moments = [Moments(0, np.zeros(points), np.zeros(points)) for _ in groups]
    tally = _Tally()
    for replicates, batch in batches:
        curves = batch.block.curves.reshape(len(replicates), points)
        for group, own in zip(groups, moments, strict=True):
            rows = curves[
                max(group.start - replicates.start, 0) : max(group.stop - replicates.start, 0)
            ]
            _compiled_welford()(rows, own.count, own.mean, own.squares)
            own.count += len(rows)
        tally.merge(_tally(simulation, model, replicates, batch))
    return moments, tally


def _tally(simulation: Simulation, model: Model | None, replicates: range, batch: Batch) -> _Tally:
    block, config = batch.block, simulation.config
    columns: dict[str, Array] = {}
    for row, name in enumerate(curve_names(simulation.env)):
        if name in CUMULATIVE:
            columns[f"total_{name}"] = block.curves[:, row, -1].copy()
        elif name:
            columns[f"mean_{name}"] = block.curves[:, row].mean(axis=1)
            columns[f"final_{name}"] = block.curves[
                :, row, -max(config.budget.count // 10, 1) :
            ].mean(axis=1)
    _check_finite(config, "rewards", *columns.values())
    _check_finite(config, "learned values", block.values, *batch.weights.values())
    sums = {"visits": block.visits.sum(axis=0)} if block.visits.size else {}
    own = {f"best_{name}": weights for name, weights in batch.weights.items()}
    if block.values.size:
        sums["mean_values"], own["best_values"] = block.values.sum(axis=0), block.values
        if model:
            policies = greedy_policies(block.values)
            sums["policy"] = policies.sum(axis=0)
            columns["policy_value"] = policy_values(model, policies)
    if batch.greedy_returns is not None:
        columns["greedy_return"] = batch.greedy_returns
    if block.means.size:
        ranks = np.argsort(-block.means, axis=1, kind="stable")
        pulls = np.take_along_axis(block.visits[:, 0], ranks, axis=1)
        sums["pull_shares"] = pulls.sum(axis=0) / config.budget.count
    own["best_score"] = next(columns[name] for name in _SCORES if name in columns)
    own["best_replicate"] = np.asarray(replicates)
    best = own["best_score"].argmax()
    kept = {name: np.array(array[best]) for name, array in own.items()}
    return _Tally([{**columns, "counts": block.counts}], sums, kept)


def _check_finite(config: RunConfig, what: str, *arrays: Array) -> None:
    if all(np.isfinite(array).all() for array in arrays):
        return
    scales = {f"env.{key}": value for key, value in config.env.options.items()}
    scales |= {f"agent.{key}": value for key, value in config.agent.options.items()}
    huge = [key for key, value in scales.items() if isinstance(value, float) and abs(value) > 1e30]
    rates = [key for key in ("agent.learning_rate", "agent.step_size") if scales.get(key)]
    likely = " or ".join(f"{key}={scales[key]}" for key in huge or rates)
    advice = (
        f"Try a smaller {likely}." if likely else "Check the agent's and environment's options."
    )
    raise RunError(f"The run diverged: {what} became NaN or infinite. {advice}")
