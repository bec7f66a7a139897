"""Episodic semi-gradient n-step Sarsa (sections 10.1 and 10.2)."""

from typing import Any

import numpy as np

from pipeline.agents.linear.base import StepCount
from pipeline.agents.linear.control import LinearControl
from pipeline.agents.linear.trajectory import FeatureTrajectory
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task


@compiled
class LinearSarsa(LinearControl):
    """Updates toward n rewards and then the value of the action taken next."""

    def __init__(self, task: Task, n: StepCount = 1, **options: Any) -> None:
        super().__init__(task, **options)
        self.trajectory = FeatureTrajectory(self.features, min(n, task.max_episode_steps))
        self.next_action = np.full(1, -1)

    def act(self, state: Any, episode: int, rng: Random) -> int:
        if self.next_action[0] >= 0:
            return int(self.next_action[0])
        slot = self.trajectory.encode_current(self.features, state)
        return self.select_action(slot, episode, rng)

    def learn(self, step: Transition, rng: Random) -> None:
        self.append_step(step)
        action, next_value = -1, 0.0
        if not step.terminated:
            action = self.select_action(self.trajectory.get_current_slot(), step.episode, rng)
            next_value = self.action_values[action]
        self.next_action[0] = -1 if step.truncated else action
        self.apply_n_step_updates(step, next_value)
