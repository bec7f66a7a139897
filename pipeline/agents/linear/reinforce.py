"""REINFORCE, with or without a baseline (sections 13.3 and 13.4)."""

from typing import Any

import numpy as np

from pipeline.agents.linear.policy_gradient import PolicyGradient
from pipeline.agents.linear.trajectory import FeatureTrajectory
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task


@compiled
class Reinforce(PolicyGradient):
    """Updates after each episode. At a time limit it bootstraps from the baseline, if any."""

    def __init__(self, task: Task, **options: Any) -> None:
        super().__init__(task, **options)
        self.trajectory = FeatureTrajectory(self.features, task.max_episode_steps)
        self.masks = np.ones((task.max_episode_steps + 1, task.actions), np.bool_)
        unused = () if self.baseline else ("value_step_size", "initial_value", "log_td_error")
        self.unused_options = dict.fromkeys(unused, "with agent.baseline=false it learns no values")

    def learn(self, step: Transition, rng: Random) -> None:
        self.append_step(step)
        if not (step.terminated or step.truncated):
            return
        trajectory, final_value, weight = self.trajectory, 0.0, 1.0
        if self.baseline and not step.terminated:
            final_value = self.estimate_value(trajectory.get_current_slot(), self.value_weights, 0)
        trajectory.compute_returns(final_value, self.discount)
        for _ in range(trajectory.get_count()):
            slot = trajectory.pop_oldest()
            advantage = trajectory.returns[slot]
            if self.baseline:
                advantage = self.update_state_value(slot, advantage, step.episode)
            self.update_policy(slot, weight * advantage, step.episode)
            weight *= self.discount
