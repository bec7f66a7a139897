"""Stage 1: train the replicates, in blocks, on all cores."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cached_property
from threading import Event

import numpy as np

from pipeline.config.schema.run_config import RunConfig
from pipeline.core.agent import is_neural
from pipeline.core.arrays import Floats
from pipeline.core.environment import Environment, LiveEnvironment
from pipeline.simulation.block import COMPLETED_ROWS, STOP, VALID_ROWS, Batch, Control, Runner
from pipeline.simulation.cost import MAX_GROUP_COUNT, count_groups
from pipeline.simulation.evaluation.exact import ExpectedModel
from pipeline.simulation.plan import SimulationPlan
from pipeline.simulation.streams import generate_states
from pipeline.stages.reduction import PartitionResult, reduce_partition

type Progress = Callable[[float], None]


def split_range(replicates: range, part_count: int) -> list[range]:
    edges = [len(replicates) * part // part_count for part in range(part_count + 1)]
    return [replicates[low:high] for low, high in itertools.pairwise(edges)]


class SimulationCancelled(BaseException):
    """Not an Exception, because it is no failure of the job."""


@dataclass(frozen=True)
class Simulation:
    """An iterable that trains the replicates, and yields the result of each partition in order.

    A partition is one thread's work. It is divided into groups, whose mean curves are kept. The
    division depends on the config alone, never on `workers`.
    """

    config: RunConfig
    plan: SimulationPlan
    runner: Runner
    partitions: list[list[range]]
    progress: Progress
    cancellation: Event
    _controls: list[Control] = field(default_factory=list)
    _final_values: deque[Floats] = field(default_factory=lambda: deque(maxlen=MAX_GROUP_COUNT))

    @property
    def env(self) -> Environment:
        return self.plan.env

    @cached_property
    def model(self) -> ExpectedModel | None:
        return ExpectedModel.from_model(self.plan.model) if self.plan.model else None

    def __iter__(self) -> Iterator[PartitionResult]:
        worker_count = self.config.workers or os.process_cpu_count() or 1
        is_parallel = self.plan.is_compiled or is_neural(self.plan.agent)
        # Threads would draw from the global generators in an order that varies between runs.
        if isinstance(self.env, LiveEnvironment) and self.env.uses_global_generators:
            is_parallel = False
        controls = self._controls
        controls[:] = [Control() for _ in self.partitions]
        pool = ThreadPoolExecutor(min(worker_count, len(self.partitions)) if is_parallel else 1)
        try:
            pending = deque(
                pool.submit(self._train_partition, self.model, groups, control)
                for groups, control in zip(self.partitions, controls, strict=True)
            )
            total_rows = self.config.replicates * self.config.budget.count
            while pending:
                if wait([pending[0]], timeout=0.1).done:
                    yield pending.popleft().result()
                if self.cancellation.is_set():
                    raise SimulationCancelled
                self.progress(sum(int(c.counters[COMPLETED_ROWS]) for c in controls) / total_rows)
        finally:
            for control in controls:
                control.counters[STOP] = 1
            pool.shutdown(wait=False, cancel_futures=True)

    def _train_partition(
        self, model: ExpectedModel | None, groups: list[range], control: Control
    ) -> PartitionResult:
        batches = self._train_batches(range(groups[0].start, groups[-1].stop), control)
        with np.errstate(all="ignore"):  # divergence is reported once, by name
            return reduce_partition(self.config, self.plan, model, groups, batches)

    def _train_batches(self, partition: range, control: Control) -> Iterator[tuple[range, Batch]]:
        states = generate_states(self.config.seed, partition)
        for replicates in split_range(partition, -(-len(partition) // self.runner.block_size)):
            start = replicates.start - partition.start
            batch = self.runner.run(states[start : start + len(replicates)], control)
            control.live_curves = None
            if control.counters[STOP]:
                raise InterruptedError
            if replicates.stop == partition.stop or len(self._final_values) < MAX_GROUP_COUNT:
                self._final_values.append(_get_recent_rows(batch.block.curves[:1]))
            yield replicates, batch

    def get_live_metrics(self) -> dict[str, float]:
        """Return each curve's recent level: in finished replicates, or else in running ones."""
        samples = list(self._final_values) or [
            _get_recent_rows(curves[..., :row_count])
            for control in self._controls
            if (curves := control.live_curves) is not None
            and (row_count := control.counters[VALID_ROWS])
        ]
        levels = {}
        for name, index in self.plan.curve_indices.items() if samples else ():
            values = np.concatenate([sample[:, index].ravel() for sample in samples])
            if np.isfinite(values).any():
                levels[name] = float(values[np.isfinite(values)].mean())
        return levels


def _get_recent_rows(curves: Floats) -> Floats:
    """Copy up to 100 evenly spaced rows from the last tenth of curves [replicate, curve, row]."""
    count = max(curves.shape[2] // 10, 1)
    return curves[..., -count :: -(-count // 100)].copy()


def simulate(
    config: RunConfig, progress: Progress = lambda fraction: None, cancellation: Event | None = None
) -> Simulation:
    """Return the run's results as a lazy iterable: training starts with the iteration.

    `progress` receives the completed fraction. Setting `cancellation` raises SimulationCancelled.
    """
    plan = config.create_plan()
    runner = _create_runner(plan)
    group_count = count_groups(plan.budget.count)
    partition_count = min(group_count, -(-config.replicates // runner.min_batch_size))
    partitions = [
        split_range(partition, min(len(partition), group_count // partition_count))
        for partition in split_range(range(config.replicates), partition_count)
    ]
    return Simulation(config, plan, runner, partitions, progress, cancellation or Event())


def _create_runner(plan: SimulationPlan) -> Runner:
    # Each backend is imported only when it runs, as TensorFlow takes seconds to load.
    if is_neural(plan.agent):
        from pipeline.simulation.backends.tensorflow.runner import StackRunner

        return StackRunner(plan)
    if plan.is_compiled:
        from pipeline.simulation.backends.numba.runner import NumbaRunner

        return NumbaRunner(plan)
    from pipeline.simulation.backends.python import PythonRunner

    return PythonRunner(plan)
