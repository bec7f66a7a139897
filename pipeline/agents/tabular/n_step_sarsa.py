"""n-step Sarsa (section 7.2)."""

from typing import Annotated, Any

from pydantic import Field

from pipeline.agents.tabular.base import OnPolicy
from pipeline.agents.tabular.trajectory_buffer import TrajectoryBuffer
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task


@compiled
class NStepSarsa(OnPolicy):
    """Updates toward n rewards and then the value of the action taken."""

    def __init__(
        self, task: Task, n: Annotated[int, Field(ge=1, le=10_000)], **options: Any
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
