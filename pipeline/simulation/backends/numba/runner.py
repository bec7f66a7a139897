"""Runs blocks of replicates as machine code, with one frozen set of objects for each thread."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from pipeline.core.agent import get_exported_arrays
from pipeline.core.arrays import Array, Floats, Integers
from pipeline.core.errors import RunError
from pipeline.core.task import Budget
from pipeline.simulation.backends.numba.arrays import borrow_arrays
from pipeline.simulation.backends.numba.compile_errors import describe_compile_error
from pipeline.simulation.backends.numba.compiler import compile_function
from pipeline.simulation.backends.numba.frozen import Frozen, contains_plugin
from pipeline.simulation.backends.python import PythonRunner
from pipeline.simulation.block import REPLICATE, STOP, Batch, Block, Control
from pipeline.simulation.cost import count_block_replicates
from pipeline.simulation.evaluation.sampled import (
    Memory,
    NoEvaluator,
    SnapshotEvaluator,
    copy_array,
)
from pipeline.simulation.plan import SimulationPlan
from pipeline.simulation.replicate import (
    LoopSchedule,
    ReplicateState,
    create_replicate_state,
    train_replicate,
)
from pipeline.simulation.streams import States, Streams, create_streams

_STEPS_PER_CALL = 4096


def run_block(
    parts: ReplicateState,
    evaluator: NoEvaluator,
    memory: Memory,
    initial_memory: Array,
    results: tuple[Floats, tuple[Floats, ...]],
    streams: Streams,
    schedule: LoopSchedule,
    seeds: States,
    block: Block,
    control: Integers,
) -> None:
    """Train each replicate of `block` on the same objects, after restoring their memory."""
    means, exports = results
    parts, evaluator, streams, block = borrow_arrays((parts, evaluator, streams, block))
    for replicate in range(len(seeds)):
        if control[STOP]:
            return
        control[REPLICATE] = replicate
        copy_array(initial_memory, memory[0])
        own_seeds = seeds[replicate]
        train_replicate(parts, evaluator, memory, streams, own_seeds, schedule, block, control)
        copy_array(means, block.means[replicate])
        start = 0
        for array in exports:
            copy_array(array, block.exports[replicate, start : start + len(array)])
            start += len(array)


class NumbaRunner:
    name = "compiled"
    min_batch_size = 1

    def __init__(self, plan: SimulationPlan) -> None:
        self._plan = plan
        self.block_size = count_block_replicates(plan)
        self._lock = threading.Lock()
        self._code: Callable[..., None] | None = None
        # Built-in code creates no arrays, and compiles faster without that ability.
        self._allocates = any(map(contains_plugin, plan.components))
        self._local = threading.local()

    def run(self, seeds: States, control: Control) -> Batch:
        # Touching new memory for every block would cost a fifth of the run.
        if len(getattr(self._local, "curves", ())) < len(seeds):
            self._local.curves = np.zeros((len(seeds), *self._plan.block_shapes["curves"]))
        block = self._plan.create_block(len(seeds), curves=self._local.curves[: len(seeds)])
        with self._lock:
            self._code = self._code or self._compile_block(seeds, block, control.counters)
        control.watch_curves(block.curves[:1])
        try:
            self._code(*self._get_arguments(), seeds, block, control.counters)
        except Exception:
            if any(map(contains_plugin, self._plan.components)):
                # Python raises the same error with its values and the plug-in's line.
                PythonRunner(self._plan).run(seeds[control.counters[REPLICATE] :][:1], control)
            raise
        return Batch(block)

    def _get_arguments(self) -> Any:
        """Return this thread's arguments of `run_block`, up to `seeds`."""
        if not hasattr(self._local, "arguments"):
            plan = self._plan
            env = plan.make_env()
            parts = create_replicate_state(plan, env)
            sampled = plan.samples_returns
            evaluator = SnapshotEvaluator(env, parts.agent) if sampled else NoEvaluator()
            frozen = Frozen(*parts, evaluator, allocates=self._allocates)
            means = getattr(env, "means", ()) if env.is_bandit else np.zeros(0)
            exports = [np.zeros(0), *get_exported_arrays(parts.agent).values()]
            self._local.is_cacheable = frozen.is_cacheable
            self._local.arguments = (
                ReplicateState(*frozen.objects[:-1]),
                frozen.objects[-1],
                (frozen.current, np.empty_like(frozen.current)),
                frozen.initial,
                (
                    frozen.freeze_value(means),
                    tuple(frozen.freeze_value(array).reshape(-1) for array in exports),
                ),
                create_streams(),
                LoopSchedule(plan.evaluation_rows, _STEPS_PER_CALL),
            )
        return self._local.arguments

    def _compile_block(
        self, seeds: States, block: Block, counters: Integers
    ) -> Callable[..., None]:
        example = *self._get_arguments(), seeds, block, counters
        try:
            return compile_function(
                run_block, *example, allocates=self._allocates, use_cache=self._local.is_cacheable
            )
        except (NumbaError, UnsupportedBytecodeError, NotImplementedError) as error:
            # Python explains a broken contract better than Numba's type errors do.
            first_step = replace(self._plan, budget=Budget("steps", 1), evaluation_points=1)
            with contextlib.suppress(AttributeError, TypeError, OSError):
                PythonRunner(first_step).run(seeds[:1], Control())
            raise RunError(describe_compile_error(str(error), self._plan)) from error
