"""What the tabular control agents share."""

import math
from typing import TypedDict, Unpack

import numpy as np

from pipeline.agents.schedules import Epsilon, NonNegativeSchedule, StepSize
from pipeline.agents.td_error import create_td_error_metric
from pipeline.agents.value_table import ValueTable
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.task import Task
from pipeline.inputs.options import Probability


class TableOptions(TypedDict, total=False):
    """What a subclass passes on to `ValueTable`."""

    step_size: StepSize | None
    epsilon: Epsilon
    initial_value: float
    temperature: NonNegativeSchedule
    noise: NonNegativeSchedule


class ControlOptions(TableOptions, total=False):
    discount: Probability
    log_td_error: bool


class TabularControl(ValueTable):
    fits = "episodic"

    def __init__(
        self,
        task: Task,
        discount: Probability,
        log_td_error: bool = False,
        **options: Unpack[TableOptions],
    ) -> None:
        super().__init__(task, **options)
        self.discount = discount
        self.td_error = create_td_error_metric(log_td_error)

    def compute_target(self, step: Transition, next_value: float) -> float:
        """r + discount * v(s'). Only termination stops the bootstrap; a time limit does not."""
        return step.reward if step.terminated else step.reward + self.discount * next_value

    def apply_target(self, state: int, action: int, target: float, episode: int) -> None:
        self.td_error.record_value(abs(self.update_value(state, action, target, episode)))


class OnPolicy(TabularControl):
    """Selects the next action before the update that uses it, and then takes that action."""

    def __init__(self, task: Task, **options: Unpack[ControlOptions]) -> None:
        super().__init__(task, **options)
        self.next_action = np.full(1, -1)

    def act(self, state: int, episode: int, rng: Random) -> int:
        action = int(self.next_action[0])
        if action >= 0 and self.values[state, action] != -math.inf:
            return action
        return self.exploration.select_action(self.values[state], episode, rng)

    def select_next_action(self, step: Transition, rng: Random) -> float:
        """Fix the action for `step.next_state`, and return its value."""
        action = self.exploration.select_action(self.values[step.next_state], step.episode, rng)
        self.next_action[0] = -1 if step.terminated or step.truncated else action
        return float(self.values[step.next_state, action])
