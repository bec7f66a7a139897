"""Compiles functions of an agent with XLA, once for all jobs that differ only in numbers."""

import pickle
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from operator import methodcaller

import numpy as np

from pipeline.agents.neural.lazy_tensorflow import Nest, Program, Tensor, tf, use_cpu_device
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
    function: Callable[..., Nest], agent: NeuralAgent, *static: Hashable
) -> Program:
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
def _create_function(function: Callable[..., Nest], key: _AgentKey, *static: Hashable) -> Program:
    def run_program(*tensors: Nest) -> Nest:
        return function(key.agent, *static, *tensors)

    return tf.function(run_program, jit_compile=True, autograph=False)


def trace_program(program: Program, *example: Nest) -> Program:
    """Specialize `program` to the shapes of `example`, without the warning about retracing."""
    return program.get_concrete_function(*convert_to_tensors(example))


def convert_to_tensors[T](structure: T) -> T:
    converted: T = tf.nest.map_structure(
        lambda leaf: leaf if leaf is None else tf.convert_to_tensor(leaf), structure
    )
    return converted


def create_host_method(agent: NeuralAgent, name: str) -> Callable[..., Array]:
    """Return the method `name` as a function of NumPy arrays. A plug-in's policy runs in XLA.

    The function takes the values of scheduled options as keywords.
    """
    options = get_traced_options(agent)
    if agent.has_builtin_policy:
        return lambda *arrays, **scheduled: _call_method(agent, name, options | scheduled, *arrays)
    program = compile_program(_call_method, agent, name)
    traces: dict[Hashable, Program] = {}

    def run_program(*arrays: Nest, **scheduled: Array) -> Array:
        arguments = options | scheduled, *arrays
        shapes = tuple(map(np.shape, tf.nest.flatten(arguments)))
        with use_cpu_device():
            if shapes not in traces:
                traces[shapes] = trace_program(program, *arguments)
            return np.asarray(traces[shapes](*convert_to_tensors(arguments)))

    return run_program


def _call_method(agent: NeuralAgent, name: str, options: Nest, *arguments: Nest) -> Tensor:
    return methodcaller(name, *arguments)(agent.bind_attributes(**options))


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
