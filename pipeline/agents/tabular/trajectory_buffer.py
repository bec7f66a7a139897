"""The steps whose updates wait for later rewards."""

import numpy as np

from pipeline.core.agent import Transition
from pipeline.core.decorators import compiled


@compiled
class TrajectoryBuffer:
    """Holds up to `capacity` steps, oldest first."""

    def __init__(self, capacity: int) -> None:
        self.states = np.zeros(capacity, np.int64)
        self.actions = np.zeros(capacity, np.int64)
        self.rewards = np.zeros(capacity)
        self.size = np.zeros(1, np.int64)

    def append_step(self, step: Transition) -> None:
        slot = self.size[0]
        self.states[slot], self.actions[slot] = step.state, step.action
        self.rewards[slot] = step.reward
        self.size[0] += 1

    def drop_oldest(self) -> None:
        self.size[0] -= 1
        for slot in range(self.size[0]):
            self.states[slot], self.actions[slot] = self.states[slot + 1], self.actions[slot + 1]
            self.rewards[slot] = self.rewards[slot + 1]
