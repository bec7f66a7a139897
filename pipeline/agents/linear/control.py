"""What the agents that estimate action values share."""

from typing import Any

import numpy as np

from pipeline.agents.exploration import create_exploration
from pipeline.agents.linear.base import LinearAgent
from pipeline.agents.schedules import Epsilon, NonNegativeSchedule
from pipeline.agents.selection import argmax
from pipeline.core.arrays import Floats, Random
from pipeline.core.task import Task


class LinearControl(LinearAgent):
    """Has a column of weights for each action."""

    def __init__(
        self,
        task: Task,
        epsilon: Epsilon,
        temperature: NonNegativeSchedule = 0,
        noise: NonNegativeSchedule = 0,
        **options: Any,
    ) -> None:
        super().__init__(task, **options)
        self.exploration = create_exploration(task, epsilon, temperature, noise)
        self.weights = np.zeros((self.features.size, task.actions))
        self.values = np.zeros((len(self.table.indices), task.actions))

    def compute_action_values(self, slot: int) -> Floats:
        """Return the values [action] of the latest state, which is in `slot`; -inf if masked."""
        for action in range(len(self.action_values)):
            self.action_values[action] = self.estimate_value(slot, self.weights, action)
        return self.mask_action_values()

    def select_action(self, slot: int, episode: int, rng: Random) -> int:
        return self.exploration.select_action(self.compute_action_values(slot), episode, rng)

    def select_greedy_action(self, state: Any, rng: Random) -> int:
        slot = self.trajectory.encode_temporarily(self.features, state)
        return argmax(self.compute_action_values(slot), rng)

    def update_values(self) -> None:
        for state in range(len(self.values)):
            for action in range(len(self.action_values)):
                product = self.table.compute_dot(state, self.weights, action)
                self.values[state, action] = self.initial_value + product
