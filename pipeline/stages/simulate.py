"""Stage 1: train the replicates, in blocks, on all cores."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

import numpy as np

from pipeline.config.schema.run_config import RunConfig
from pipeline.core.agent import is_neural
from pipeline.core.arrays import Floats
from pipeline.core.environment import Environment
from pipeline.simulation.block import COMPLETED_ROWS, STOP, VALID_ROWS, Batch, Control, Runner
from pipeline.simulation.cost import MAX_GROUP_COUNT, count_groups
from pipeline.simulation.plan import SimulationPlan
from pipeline.simulation.streams import generate_states

type Progress = Callable[[float], None]
type Batches = Iterator[tuple[range, Batch]]


def count_usable_cores() -> int:
    return os.process_cpu_count() or 1


def split_range(replicates: range, part_count: int) -> list[range]:
    edges = [len(replicates) * part // part_count for part in range(part_count + 1)]
    return [replicates[low:high] for low, high in itertools.pairwise(edges)]


@dataclass(frozen=True)
class Simulation:
    """Replicates that are trained as they are consumed, so that few are in memory at once.

    They are divided into shares, one thread's work each, and shares into groups, whose mean
    curves are kept. The division depends on the config alone, never on `workers`.
    """

    config: RunConfig
    plan: SimulationPlan
    runner: Runner
    shares: list[list[range]]
    progress: Progress
    _controls: list[Control] = field(default_factory=list)
    _final_values: deque[Floats] = field(default_factory=lambda: deque(maxlen=MAX_GROUP_COUNT))

    @property
    def env(self) -> Environment:
        return self.plan.env

    def map_shares[T](self, consume: Callable[[list[range], Batches], T]) -> Iterator[T]:
        """Call `consume(groups, batches)` for each share in a thread. Yield results in order."""
        worker_count = self.config.workers or count_usable_cores()
        is_parallel = self.plan.is_compiled or is_neural(self.plan.agent)
        # Threads would draw from the global generators in an order that varies between runs.
        is_parallel &= not getattr(self.plan.env, "uses_global_generators", False)
        controls = self._controls
        controls[:] = [Control() for _ in self.shares]

        def consume_share(groups: list[range], control: Control) -> T:
            with np.errstate(all="ignore"):  # divergence is reported once, by name
                return consume(groups, self._generate_batches(groups, control))

        pool = ThreadPoolExecutor(min(worker_count, len(self.shares)) if is_parallel else 1)
        try:
            pending = deque(
                map(pool.submit, itertools.repeat(consume_share), self.shares, controls)
            )
            total_rows = self.config.replicates * self.config.budget.count
            while pending:
                if wait([pending[0]], timeout=0.1).done:
                    yield pending.popleft().result()
                self.progress(sum(int(c.counters[COMPLETED_ROWS]) for c in controls) / total_rows)
        finally:
            for control in controls:
                control.counters[STOP] = 1
            pool.shutdown(wait=False, cancel_futures=True)

    def _generate_batches(self, groups: list[range], control: Control) -> Batches:
        share = range(groups[0].start, groups[-1].stop)
        states = generate_states(self.config.seed, share)
        for replicates in split_range(share, -(-len(share) // self.runner.block_size)):
            start = replicates.start - share.start
            batch = self.runner.run(states[start : start + len(replicates)], control)
            control.live_curves = None
            if control.counters[STOP]:
                raise InterruptedError
            if replicates.stop == share.stop or len(self._final_values) < MAX_GROUP_COUNT:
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


def simulate(config: RunConfig, progress: Progress = lambda fraction: None) -> Simulation:
    """Prepare the run. `progress` receives the completed fraction while it is consumed."""
    plan = config.create_plan()
    runner = _create_runner(plan)
    group_count = count_groups(plan.budget.count)
    share_count = min(group_count, -(-config.replicates // runner.min_batch_size))
    shares = [
        split_range(share, min(len(share), group_count // share_count))
        for share in split_range(range(config.replicates), share_count)
    ]
    return Simulation(config, plan, runner, shares, progress)


def _create_runner(plan: SimulationPlan) -> Runner:
    # Each backend is imported only when it runs, as TensorFlow takes seconds to load.
    if is_neural(plan.agent):
        from pipeline.simulation.backends.tensorflow import create_runner

        return create_runner(plan)
    if plan.is_compiled:
        from pipeline.simulation.backends.numba.runner import NumbaRunner

        return NumbaRunner(plan)
    from pipeline.simulation.backends.python import PythonRunner

    return PythonRunner(plan)
