"""Exp3 (Auer, Cesa-Bianchi, Freund & Schapire, 2002)."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from pipeline.agents.bandit.reward_bounds import find_unbounded_rewards, get_reward_width
from pipeline.agents.selection import pick, sample_index
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.environment import Environment
from pipeline.core.task import Task

_MAX_LOG_WEIGHT = 100.0


@compiled
class Exp3:
    """Exponential weights on importance-weighted rewards. `values` holds their logarithms."""

    fits = "bandit"

    def __init__(self, task: Task, exploration: Annotated[float, Field(gt=0, le=1)]) -> None:
        self.exploration = exploration
        self.reward_low, self.reward_width = task.reward_range[0], get_reward_width(task)
        self.values = np.zeros((1, task.actions))
        self.weights = np.ones(task.actions)
        self.total_weight = np.full(1, float(task.actions))

    def find_incompatibility(self, env: Environment) -> str | None:
        return find_unbounded_rewards(env)

    def act(self, state: int, episode: int, rng: Random) -> int:
        if rng.random() < self.exploration:
            return pick(len(self.weights), rng)
        return sample_index(self.weights, self.total_weight[0], rng)

    def learn(self, step: Transition, rng: Random) -> None:
        if step.reward == self.reward_low:
            return
        log_weights, arm = self.values[0], step.action
        min_probability = self.exploration / len(log_weights)
        share = self.weights[arm] / self.total_weight[0]
        probability = (1 - self.exploration) * share + min_probability
        reward = (step.reward - self.reward_low) / self.reward_width
        log_weights[arm] += min_probability * reward / probability
        if log_weights[arm] > _MAX_LOG_WEIGHT:  # only the ratios of weights matter
            for index in range(len(log_weights)):
                log_weights[index] -= _MAX_LOG_WEIGHT
                self.weights[index] = math.exp(log_weights[index])
        self.weights[arm] = math.exp(log_weights[arm])
        total = 0.0
        for index in range(len(log_weights)):
            total += self.weights[index]
        self.total_weight[0] = total
