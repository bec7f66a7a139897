"""Q-learning (section 6.5)."""

from pipeline.agents.selection import largest
from pipeline.agents.tabular.base import TabularControl
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled


@compiled
class QLearning(TabularControl):
    """Bootstraps from the best next action."""

    def learn(self, step: Transition, rng: Random) -> None:
        self.apply_backup(step)

    def apply_backup(self, step: Transition) -> None:
        target = self.compute_target(step, largest(self.values[step.next_state]))
        self.apply_target(step.state, step.action, target, step.episode)
