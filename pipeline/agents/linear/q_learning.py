"""Semi-gradient Q-learning (sections 6.5 and 11.1)."""

from typing import Any

from pipeline.agents.linear.control import LinearControl
from pipeline.agents.linear.trajectory import FeatureTrajectory
from pipeline.agents.selection import largest
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task


@compiled
class LinearQLearning(LinearControl):
    """Bootstraps from the best next action."""

    def __init__(self, task: Task, **options: Any) -> None:
        super().__init__(task, **options)
        self.trajectory = FeatureTrajectory(self.features, 1)

    def act(self, state: Any, episode: int, rng: Random) -> int:
        slot = self.trajectory.encode_current(self.features, state)
        return self.select_action(slot, episode, rng)

    def learn(self, step: Transition, rng: Random) -> None:
        self.append_step(step)
        slot = self.trajectory.get_current_slot()
        next_value = 0.0 if step.terminated else largest(self.compute_action_values(slot))
        self.apply_n_step_updates(step, next_value)
