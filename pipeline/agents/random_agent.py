"""The baseline for every task."""

import numpy as np

from pipeline.agents.selection import pick
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task


@compiled
class RandomAgent:
    """Uniform actions. Its values are all tied, so its greedy policy is the uniform one too."""

    observation_type = "any"

    def __init__(self, task: Task) -> None:
        self.values = np.zeros((task.states, task.actions))

    def act(self, state: object, episode: int, rng: Random) -> int:
        return self.select_greedy_action(state, rng)

    def select_greedy_action(self, state: object, rng: Random) -> int:
        return pick(self.values.shape[1], rng)

    def learn(self, step: Transition, rng: Random) -> None:
        pass
