"""Contextual agents, which differ in how they explore around one linear model for each arm."""

import math

import numpy as np

from pipeline.agents.bandit.reward_bounds import get_exploration_scale
from pipeline.agents.bandit.ridge import RidgeModels
from pipeline.agents.exploration import EpsilonGreedy
from pipeline.agents.schedules import Epsilon
from pipeline.agents.selection import argmax
from pipeline.core.agent import Transition
from pipeline.core.arrays import Floats, Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task
from pipeline.inputs.options import NonNegative, Positive


def _select_width_factor(task: Task, factor: float) -> float:
    """Return `factor`, or without a context the size of the arms' values.

    With a constant context, only the width lifts an untried arm's estimate of 0 above the others.
    """
    mean, spread, _ = task.reward_scale
    return factor if task.observation_size > 1 else abs(mean) + spread


class RidgeAgent:
    fits = "bandit"
    observation_type = "vector"

    def __init__(self, task: Task, ridge: float) -> None:
        # An episodic task is refused after construction, and can have millions of states.
        size = task.observation_size if task.is_bandit else 1
        self.models = RidgeModels(task.actions, size, ridge)
        self.weights = np.zeros((task.actions, size))

    def learn(self, step: Transition, rng: Random) -> None:
        self.models.update_arm(step.action, step.state, step.reward)

    def update_values(self) -> None:
        self.models.copy_weights(self.weights)

    def export_arrays(self) -> dict[str, Floats]:
        return {"weights": self.weights}


@compiled
class LinUCB(RidgeAgent):
    """Disjoint LinUCB (Li et al., 2010). A tie goes to the first arm, as in MABWiser."""

    def __init__(self, task: Task, alpha: NonNegative | None, ridge: Positive) -> None:
        super().__init__(task, ridge)
        # The bonus covers both the noise and the weights' distance from 0.
        _, spread, noise = task.reward_scale
        default = _select_width_factor(task, math.sqrt(noise * spread))
        self.alpha = default if alpha is None else alpha

    def act(self, state: Floats, episode: int, rng: Random) -> int:
        return self.models.find_highest_bound(state, self.alpha)


@compiled
class LinearThompson(RidgeAgent):
    """Posterior sampling with the covariance `noise_std`² A⁻¹ (Agrawal & Goyal, 2013)."""

    def __init__(self, task: Task, noise_std: Positive | None, ridge: Positive) -> None:
        super().__init__(task, ridge)
        self.noise_std = noise_std or _select_width_factor(task, get_exploration_scale(task))

    def act(self, state: Floats, episode: int, rng: Random) -> int:
        scores = self.models.refresh_estimates(state)
        widths = self.models.refresh_widths(state)
        # Only the sampled weights' product with the context matters, and it is one normal draw.
        for arm in range(len(scores)):
            scores[arm] += self.noise_std * widths[arm] * rng.standard_normal()
        return argmax(scores, rng)


@compiled
class LinearEpsilonGreedy(RidgeAgent):
    """The arm with the highest estimate, or with probability `epsilon` any arm."""

    def __init__(self, task: Task, epsilon: Epsilon, ridge: Positive) -> None:
        super().__init__(task, ridge)
        self.exploration = EpsilonGreedy(task, epsilon)

    def act(self, state: Floats, episode: int, rng: Random) -> int:
        return self.exploration.select_action(self.models.refresh_estimates(state), episode, rng)
