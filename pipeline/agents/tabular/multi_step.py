"""Updates that wait for later rewards: n-step Sarsa (section 7.2) and Monte Carlo (5.4)."""

from typing import Annotated, Unpack

import numpy as np
from pydantic import Field

from pipeline.agents.tabular.base import ControlOptions, OnPolicy
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task


@compiled
class TrajectoryBuffer:
    """Holds up to `capacity` steps, oldest first."""

    def __init__(self, capacity: int) -> None:
        self.states = np.zeros(capacity, np.int64)
        self.actions = np.zeros(capacity, np.int64)
        self.rewards = np.zeros(capacity)
        self.size = np.zeros(1, np.int64)

    def append_step(self, step: Transition) -> None:
        slot = self.size[0]
        self.states[slot], self.actions[slot] = step.state, step.action
        self.rewards[slot] = step.reward
        self.size[0] += 1

    def drop_oldest(self) -> None:
        self.size[0] -= 1
        for slot in range(self.size[0]):
            self.states[slot], self.actions[slot] = self.states[slot + 1], self.actions[slot + 1]
            self.rewards[slot] = self.rewards[slot + 1]


@compiled
class NStepSarsa(OnPolicy):
    """Updates toward n rewards and then the value of the action taken."""

    def __init__(
        self,
        task: Task,
        n: Annotated[int, Field(ge=1, le=10_000)],
        **options: Unpack[ControlOptions],
    ) -> None:
        super().__init__(task, **options)
        self.trajectory = TrajectoryBuffer(n)

    def learn(self, step: Transition, rng: Random) -> None:
        trajectory = self.trajectory
        trajectory.append_step(step)
        next_value = self.select_next_action(step, rng)
        pending_count = 0 if step.terminated or step.truncated else len(trajectory.rewards) - 1
        while trajectory.size[0] > pending_count:
            target = 0.0 if step.terminated else next_value
            for slot in range(trajectory.size[0] - 1, -1, -1):
                target = trajectory.rewards[slot] + self.discount * target
            self.apply_target(trajectory.states[0], trajectory.actions[0], target, step.episode)
            trajectory.drop_oldest()


@compiled
class MonteCarlo(OnPolicy):
    """On-policy first-visit updates toward complete returns. At a time limit it bootstraps."""

    def __init__(self, task: Task, **options: Unpack[ControlOptions]) -> None:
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
