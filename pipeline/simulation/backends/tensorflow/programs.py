"""Compiles functions of an agent with XLA, once for all jobs that differ only in numbers."""

import pickle
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from pipeline.agents.neural.lazy_tensorflow import Tensor, tf, use_processor
from pipeline.agents.neural.neural_agent import NeuralAgent, check_metric_names
from pipeline.agents.neural.optimizers import Metrics
from pipeline.core.arrays import Array
from pipeline.core.components import is_plugin

_trace_lock = threading.Lock()


@dataclass(frozen=True)
class _AgentKey:
    """Equal for agents that trace to the same program."""

    agent_type: type
    static_attributes: Hashable
    agent: NeuralAgent = field(compare=False)


def get_traced_options(agent: NeuralAgent) -> dict[str, Array]:
    """Return the scalar options that a program takes as arguments. None stays a constant."""
    values = {name: getattr(agent, name) for name in agent.traced_options}
    return {
        name: np.asarray(value, np.float32 if isinstance(value, float) else None)
        for name, value in values.items()
        if value is not None
    }


def compile_program(
    function: Callable[..., Any], agent: NeuralAgent, *static: Hashable
) -> Callable[..., Any]:
    """Return `function(agent, *static, *tensors)` as an XLA function of the tensors."""
    dynamic = {*agent.scheduled_options, *get_traced_options(agent), "has_builtin_policy"}
    dynamic |= set() if is_plugin(agent) else {"task"}
    try:
        attributes: Hashable = pickle.dumps(
            {n: v for n, v in vars(agent).items() if n not in dynamic}
        )
    except pickle.PicklingError, TypeError, AttributeError:
        attributes = id(agent)  # the key keeps the agent alive
    with _trace_lock:
        return _create_function(function, _AgentKey(type(agent), attributes, agent), *static)


@lru_cache(maxsize=32)
def _create_function(
    function: Callable[..., Any], key: _AgentKey, *static: Hashable
) -> Callable[..., Any]:
    def run_program(*tensors: Any) -> Any:
        return function(key.agent, *static, *tensors)

    program: Callable[..., Any] = tf.function(run_program, jit_compile=True, autograph=False)
    return program


def trace_program(program: Any, *example: Any) -> Callable[..., Any]:
    """Specialize `program` to the shapes of `example`, without the warning about retracing."""
    concrete: Callable[..., Any] = program.get_concrete_function(*convert_to_tensors(example))
    return concrete


def convert_to_tensors[T](structure: T) -> T:
    converted: T = tf.nest.map_structure(
        lambda leaf: leaf if leaf is None else tf.convert_to_tensor(leaf), structure
    )
    return converted


def create_host_function(function: Callable[..., Any], agent: NeuralAgent) -> Callable[..., Array]:
    """Return `function(agent, *arrays)` over NumPy arrays. A plug-in's policy runs in XLA."""
    if agent.has_builtin_policy:
        return lambda *arrays: function(agent, *arrays)
    program = compile_program(function, agent)
    traces: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def run_program(*arrays: Any) -> Array:
        shapes = tuple(map(np.shape, tf.nest.flatten(arrays)))
        with use_processor():
            if shapes not in traces:
                traces[shapes] = trace_program(program, *arrays)
            return np.asarray(traces[shapes](*convert_to_tensors(arrays)))

    return run_program


def stack_metrics(agent: NeuralAgent, metrics: Metrics, replicate_count: int) -> Tensor:
    """Return [replicate, metric], in the order of `agent.metric_specs`."""
    names = [spec.name for spec in agent.metric_specs]
    check_metric_names(metrics, names)
    columns = [tf.broadcast_to(tf.cast(metrics[n], tf.float32), [replicate_count]) for n in names]
    return tf.stack(columns, axis=1) if columns else tf.zeros((replicate_count, 0))


def expand_metrics(agent: NeuralAgent, metrics: Array) -> Array:
    """Assign each update's metrics [rollout, replicate, metric] to the steps of its rollout."""
    # An overflow is reported as a divergence of the weights.
    finite = np.where(np.isfinite(metrics), metrics, np.nan)
    expanded = np.repeat(finite, agent.rollout_length, axis=0)
    is_sum = np.array([spec.reduction == "sum" for spec in agent.metric_specs], np.bool_)
    expanded[..., is_sum] /= agent.rollout_length
    return expanded
