"""The base of every agent with a table of action values."""

import math

import numpy as np

from pipeline.agents.exploration import create_exploration
from pipeline.agents.schedules import Epsilon, NonNegativeSchedule, StepSize, create_schedule
from pipeline.core.arrays import Random
from pipeline.core.task import Task


class ValueTable:
    """Acts on `values[state]` through an exploration rule, and moves values toward targets.

    A `step_size` of None is the sample average.
    """

    def __init__(
        self,
        task: Task,
        step_size: StepSize | None,
        epsilon: Epsilon,
        initial_value: float,
        temperature: NonNegativeSchedule = 0,
        noise: NonNegativeSchedule = 0,
    ) -> None:
        self.values = np.full((task.states, task.actions), float(initial_value))
        self.is_averaging = step_size is None
        self.update_counts = np.zeros((task.states * self.is_averaging, task.actions))
        self.step_size = create_schedule(step_size or 0, task)
        self.exploration = create_exploration(task, epsilon, temperature, noise)

    def act(self, state: int, episode: int, rng: Random) -> int:
        return self.exploration.select_action(self.values[state], episode, rng)

    def update_value(self, state: int, action: int, target: float, episode: int) -> float:
        """Move one value toward `target`, and return the error before the update."""
        value: float = self.values[state, action]
        if value == -math.inf:  # a delayed update of an action that is now masked
            return 0.0
        step_size = self.advance_step_size(state, action, episode)
        self.values[state, action] = value + step_size * (target - value)
        return target - value

    def advance_step_size(self, state: int, action: int, episode: int) -> float:
        """Return the step size of the next update: scheduled, or 1/n for a sample average."""
        if not self.is_averaging:
            return self.step_size.get_value(episode)
        self.update_counts[state, action] += 1
        return float(1 / self.update_counts[state, action])
