"""On-policy first-visit Monte Carlo control (section 5.4)."""

from typing import Any

import numpy as np

from pipeline.agents.tabular.base import OnPolicy
from pipeline.agents.tabular.trajectory_buffer import TrajectoryBuffer
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task


@compiled
class MonteCarlo(OnPolicy):
    """Updates toward complete returns. At a time limit it bootstraps."""

    def __init__(self, task: Task, **options: Any) -> None:
        super().__init__(task, **options)
        self.trajectory = TrajectoryBuffer(task.max_episode_steps)
        self.last_update_episodes = np.full((task.states, task.actions), -1)

    def learn(self, step: Transition, rng: Random) -> None:
        trajectory = self.trajectory
        trajectory.append_step(step)
        if not (step.terminated or step.truncated):
            return
        returns = trajectory.rewards  # overwritten in place
        next_return = 0.0 if step.terminated else self.select_next_action(step, rng)
        for slot in range(trajectory.size[0] - 1, -1, -1):
            next_return = returns[slot] + self.discount * next_return
            returns[slot] = next_return
        for slot in range(trajectory.size[0]):
            state, action = trajectory.states[slot], trajectory.actions[slot]
            if self.last_update_episodes[state, action] != step.episode:
                self.last_update_episodes[state, action] = step.episode
                self.apply_target(state, action, returns[slot], step.episode)
        trajectory.size[0] = 0
