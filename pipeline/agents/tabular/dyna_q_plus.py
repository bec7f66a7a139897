"""Dyna-Q+ (section 8.3)."""

import math
from typing import Any

import numpy as np

from pipeline.agents.tabular.dyna_q import DynaQ
from pipeline.core.agent import Transition
from pipeline.core.options import NonNegative
from pipeline.core.protocols import Random, compiled
from pipeline.core.task import Task


@compiled
class DynaQPlus(DynaQ):
    """Plans with the extra reward `bonus` * sqrt(steps since the pair was last tried).

    It also plans with the untried actions of visited states, as self-transitions of reward 0.
    """

    def __init__(self, task: Task, bonus: NonNegative, **options: Any) -> None:
        super().__init__(task, **options)
        self.bonus = bonus
        self.step_count = np.zeros(1, np.int64)
        self.last_tried_steps = np.zeros(task.states * task.actions, np.int64)
        if not self.planning_steps:
            self.unused_options = {"bonus": "it applies only with agent.planning_steps above 0"}

    def update_model(self, step: Transition, rng: Random) -> None:
        for action in range(self.model.action_count):
            self.model.assume_self_transition(step.state, action)
        self.model.record_transition(step, rng)
        self.step_count[0] += 1
        pair = step.state * self.model.action_count + step.action
        self.last_tried_steps[pair] = self.step_count[0]

    def compute_planning_target(self, slot: int, pair: int) -> float:
        elapsed_steps = self.step_count[0] - self.last_tried_steps[pair]
        return self.compute_outcome_target(slot, pair) + self.bonus * math.sqrt(elapsed_steps)
