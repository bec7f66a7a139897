"""UCB-V (Audibert, Munos & Szepesvári, 2009)."""

import math

import numpy as np

from pipeline.agents.bandit.index_policy import IndexPolicy
from pipeline.agents.bandit.reward_bounds import find_unbounded_rewards, get_reward_width
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random, shared
from pipeline.core.decorators import compiled
from pipeline.core.environment import Environment
from pipeline.core.task import Task
from pipeline.inputs.options import NonNegative, Positive


@compiled
class VarianceUCB(IndexPolicy):
    """Scores an arm Q + sqrt(2 V E / N) + 3 c b E / N, with E = zeta ln t.

    V is the variance of the arm's rewards, and b the length of the task's `reward_range`.
    """

    def __init__(self, task: Task, zeta: Positive, c: NonNegative) -> None:
        super().__init__(task)
        self.scales = shared(np.sqrt(zeta * np.log(np.arange(1, task.episodes + 1))))
        self.range_weight = 3 * c * get_reward_width(task)
        self.squared_deviations = np.zeros(task.actions)
        self.variance_terms, self.range_terms = np.zeros(task.actions), np.zeros(task.actions)

    def find_incompatibility(self, env: Environment) -> str | None:
        return find_unbounded_rewards(env)

    def act(self, state: int, episode: int, rng: Random) -> int:
        if episode < len(self.scores):
            return self.select_untried_arm(rng)
        scale = self.scales[episode]
        for arm in range(len(self.scores)):
            bonus = scale * (self.variance_terms[arm] + scale * self.range_terms[arm])
            self.scores[arm] = self.values[0, arm] + bonus
        return self.select_best_arm(rng)

    def learn(self, step: Transition, rng: Random) -> None:
        arm = step.action
        error = step.reward - self.values[0, arm]
        self.update_average(step)
        inverse_count = 1 / self.pull_counts[arm]
        self.squared_deviations[arm] += error * error * (1 - inverse_count)
        self.variance_terms[arm] = math.sqrt(2 * self.squared_deviations[arm]) * inverse_count
        self.range_terms[arm] = self.range_weight * inverse_count
