"""What the agents that estimate state values share."""

from typing import Any

import numpy as np

from pipeline.agents.linear.base import LinearAgent
from pipeline.agents.selection import pick_available
from pipeline.core.agent import Transition
from pipeline.core.arrays import Floats, Random
from pipeline.core.task import Task


class LinearPrediction(LinearAgent):
    """Follows the uniform random policy, and estimates its `values` [state, 1]."""

    def __init__(self, task: Task, **options: Any) -> None:
        super().__init__(task, **options)
        self.weights = np.zeros((self.features.size, 1))
        self.values = np.zeros((len(self.table.indices), 1))

    def export_arrays(self) -> dict[str, Floats]:
        state_values = {"state_values": self.values} if len(self.values) else {}
        return {"weights": self.weights, **state_values}

    def act(self, state: Any, episode: int, rng: Random) -> int:
        if len(self.action_values) == 1:
            return 0
        for action in range(len(self.action_values)):
            self.action_values[action] = 0.0
        return pick_available(self.mask_action_values(), rng)

    def estimate_next_value(self, step: Transition) -> float:
        slot = self.trajectory.get_current_slot()
        return 0.0 if step.terminated else self.estimate_value(slot, self.weights, 0)

    def update_values(self) -> None:
        for state in range(len(self.values)):
            product = self.table.compute_dot(state, self.weights, 0)
            self.values[state, 0] = self.initial_value + product
