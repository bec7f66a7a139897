"""Sarsa (section 6.4)."""

from pipeline.agents.tabular.base import OnPolicy
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled


@compiled
class Sarsa(OnPolicy):
    """Bootstraps from the action taken next."""

    def learn(self, step: Transition, rng: Random) -> None:
        target = self.compute_target(step, self.select_next_action(step, rng))
        self.apply_target(step.state, step.action, target, step.episode)
