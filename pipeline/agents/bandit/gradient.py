"""The gradient bandit (section 2.8)."""

import numpy as np

from pipeline.agents.schedules import PositiveSchedule, create_schedule
from pipeline.agents.selection import compute_softmax_weights, sample_index
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task


@compiled
class GradientBandit:
    """A softmax over the preferences in `values`, learned by stochastic gradient ascent."""

    fits = "bandit"

    def __init__(self, task: Task, step_size: PositiveSchedule, baseline: bool) -> None:
        self.values = np.zeros((1, task.actions))
        self.step_size = create_schedule(step_size, task)
        self.baseline = baseline
        self.mean_reward = np.zeros(1)
        self.weights = np.zeros(task.actions)
        self.total_weight = np.zeros(1)

    def act(self, state: int, episode: int, rng: Random) -> int:
        self.total_weight[0] = compute_softmax_weights(self.values[0], 1.0, self.weights)
        return sample_index(self.weights, self.total_weight[0], rng)

    def learn(self, step: Transition, rng: Random) -> None:
        if self.baseline:
            self.mean_reward[0] += (step.reward - self.mean_reward[0]) / (step.episode + 1)
        change = self.step_size.get_value(step.episode) * (step.reward - self.mean_reward[0])
        change_per_weight = change / self.total_weight[0]
        for arm in range(len(self.weights)):
            self.values[0, arm] -= change_per_weight * self.weights[arm]
        self.values[0, step.action] += change
