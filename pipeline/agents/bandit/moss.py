"""MOSS (Audibert & Bubeck, 2009; Lattimore & Szepesvári, 2020, chapter 9)."""

import math

import numpy as np

from pipeline.agents.bandit.index_policy import IndexPolicy
from pipeline.agents.bandit.reward_bounds import get_reward_width
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random, shared
from pipeline.core.decorators import compiled
from pipeline.core.task import Task
from pipeline.inputs.options import Positive


@compiled
class MOSS(IndexPolicy):
    """Scores an arm Q + b sqrt(max(0, ln(steps / (arms N))) / N).

    b is the length of the task's `reward_range`, or 2 `noise_std` for unbounded rewards.
    """

    def __init__(self, task: Task, noise_std: Positive | None) -> None:
        super().__init__(task)
        width = get_reward_width(task)
        if math.isfinite(width):
            self.unused_options = {"noise_std": "the rewards are bounded, so their range is used"}
        else:
            width = 2 * (noise_std or task.reward_scale.noise)
        # By pull count, from 1. The last entry is 0, as are all that would follow it.
        counts = np.arange(1, task.episodes // task.actions + 2)
        log_ratios = np.maximum(np.log(task.episodes / (task.actions * counts)), 0)
        self.bonuses = shared(width * np.sqrt(log_ratios / counts))
        self.scores[:] = math.inf

    def act(self, state: int, episode: int, rng: Random) -> int:
        return self.select_best_arm(rng)

    def learn(self, step: Transition, rng: Random) -> None:
        self.update_average(step)
        count = min(int(self.pull_counts[step.action]), len(self.bonuses))
        self.scores[step.action] = self.values[0, step.action] + self.bonuses[count - 1]
