"""One-step actor-critic (section 13.5)."""

from typing import Any

import numpy as np

from pipeline.agents.linear.policy_gradient import PolicyGradient
from pipeline.agents.linear.trajectory import FeatureTrajectory
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task


@compiled
class ActorCritic(PolicyGradient):
    """Weights the policy's update by the TD error, or without `baseline` by the one-step return."""

    def __init__(self, task: Task, **options: Any) -> None:
        super().__init__(task, **options)
        self.trajectory = FeatureTrajectory(self.features, 1)
        self.masks = np.ones((2, task.actions), np.bool_)
        self.cumulative_discount = np.ones(1)

    def learn(self, step: Transition, rng: Random) -> None:
        self.append_step(step)
        slot, target = self.trajectory.pop_oldest(), step.reward
        if not step.terminated:
            next_slot = self.trajectory.get_current_slot()
            target += self.discount * self.estimate_value(next_slot, self.value_weights, 0)
        error = self.update_state_value(slot, target, step.episode)
        weight = self.cumulative_discount[0]
        self.update_policy(slot, weight * (error if self.baseline else target), step.episode)
        is_last = step.terminated or step.truncated
        self.cumulative_discount[0] = 1.0 if is_last else weight * self.discount
