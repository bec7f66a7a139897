"""Everything that a backend needs to simulate one run."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.core.agent import (
    get_exported_arrays,
    get_features,
    get_observation_type,
    has_value_table,
    is_neural,
)
from pipeline.core.arrays import Array, Integers
from pipeline.core.capabilities import TransitionModel
from pipeline.core.decorators import is_compiled
from pipeline.core.environment import Environment
from pipeline.core.metrics import MetricSchema, MetricSpec
from pipeline.core.task import Budget
from pipeline.simulation.block import COUNTER_COUNT, FIRST_METRIC, Block
from pipeline.simulation.recording.metrics import (
    build_metric_schema,
    get_loop_curve_names,
    list_declared_metrics,
)


@dataclass(frozen=True, eq=False)
class SimulationPlan:
    """`env` and `agent` are prototypes, which are inspected and never trained.

    Attributes:
        make_agent: Takes an environment, and optionally a Task.
    """

    make_env: Callable[[], Environment]
    make_agent: Callable[..., Any]
    env: Environment
    agent: Any
    budget: Budget
    evaluation_points: int
    compile: bool

    @cached_property
    def schema(self) -> MetricSchema:
        return build_metric_schema(self.env, self.agent, self.has_step_rows)

    @property
    def has_step_rows(self) -> bool:
        """Whether an episode spans a row for each of its steps."""
        return self.budget.unit == "steps" and not self.env.is_bandit

    @cached_property
    def declared_metrics(self) -> list[MetricSpec]:
        """The environment's metrics, then the agent's: the curves from FIRST_METRIC on."""
        return list_declared_metrics(self.env, self.agent)

    @cached_property
    def curve_indices(self) -> dict[str, int]:
        """The index in Block.curves of each curve of the schema."""
        names = *get_loop_curve_names(self.env), *(spec.name for spec in self.declared_metrics)
        return {spec.name: names.index(spec.name) for spec in self.schema.curves}

    @cached_property
    def model(self) -> TransitionModel | None:
        return self.env.get_transition_model()

    @property
    def evaluation_rows(self) -> Integers:
        """The completed steps or episodes at each evaluation point, in the budget's unit."""
        points = self.evaluation_points
        return np.arange(1, points + 1) * self.budget.count // points

    @property
    def is_compiled(self) -> bool:
        return self.compile and all(map(is_compiled, self.components))

    @property
    def components(self) -> list[object]:
        """The environment, the agent, and its feature map if it has one."""
        features = get_features(self.agent)
        return [self.env, self.agent, *([] if features is None else [features])]

    @property
    def samples_returns(self) -> bool:
        return self.schema.score == "greedy_return"

    @cached_property
    def export_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape for name, array in get_exported_arrays(self.agent).items()}

    @cached_property
    def block_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each array of a Block, without the replicate axis."""
        env, points, neural = self.env, self.evaluation_points, is_neural(self.agent)
        states, actions = int(env.states), int(env.actions)
        has_table = (
            self.model is not None if neural else has_value_table(self.agent, states, actions)
        )
        visited_states = states if has_table or not neural else 0
        sampled = self.samples_returns and not neural
        return {
            "curves": (FIRST_METRIC + len(self.declared_metrics), self.budget.count),
            "counts": (COUNTER_COUNT,),
            "total_rewards": (),
            "visits": (visited_states if self.counts_visits else int(not neural), actions),
            "values": (points if self.model else 1, states * has_table, actions),
            "returns": (points, env.evaluation_episodes * sampled),
            "means": (actions * env.is_bandit,),
            "exports": (sum(map(math.prod, self.export_shapes.values())),),
        }

    @property
    def counts_visits(self) -> bool:
        """Whether Block.visits has a row for each state."""
        has_vectors = self.env.observation_size > 0 and get_observation_type(self.agent) == "vector"
        return self.env.is_bandit or (self.env.states > 0 and not has_vectors)

    def create_block(self, replicate_count: int, **buffers: Array) -> Block:
        """Return a Block of `buffers`, and of zeros for the other arrays."""
        types = {"counts": np.int64, "visits": np.int64}
        arrays: dict[str, Array] = {
            name: np.zeros((replicate_count, *shape), types.get(name, np.float64))
            for name, shape in self.block_shapes.items()
            if name not in buffers
        }
        return Block(**arrays, **buffers)

    def count_block_numbers(self) -> int:
        """Return the size of a Block of one replicate."""
        return sum(map(math.prod, self.block_shapes.values()))
