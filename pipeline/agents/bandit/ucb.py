"""Upper confidence bounds (section 2.7)."""

import math

import numpy as np

from pipeline.agents.bandit.index_policy import IndexPolicy
from pipeline.agents.bandit.reward_bounds import select_bonus_weight
from pipeline.agents.selection import argmax
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random, shared
from pipeline.core.decorators import compiled
from pipeline.core.task import Task
from pipeline.inputs.options import NonNegative


@compiled
class UpperConfidenceBound(IndexPolicy):
    """Scores an arm Q + c sqrt(ln t / N), and pulls untried arms first."""

    def __init__(self, task: Task, c: NonNegative | None) -> None:
        super().__init__(task)
        c = select_bonus_weight(task, c, factor=2)
        self.scales = shared(c * np.sqrt(np.log(np.arange(1, task.episodes + 1))))
        self.widths = np.full(task.actions, math.inf)

    def act(self, state: int, episode: int, rng: Random) -> int:
        if episode < len(self.scores):
            return argmax(self.widths, rng)
        scale = self.scales[episode]
        for arm in range(len(self.scores)):
            self.scores[arm] = self.values[0, arm] + scale * self.widths[arm]
        return self.select_best_arm(rng)

    def learn(self, step: Transition, rng: Random) -> None:
        self.update_average(step)
        self.widths[step.action] = 1 / math.sqrt(self.pull_counts[step.action])
