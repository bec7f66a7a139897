"""Action-value methods (sections 2.2 to 2.6)."""

from typing import Any

from pipeline.agents.exploration import CachedArgmax, EpsilonGreedy
from pipeline.agents.value_table import ValueTable
from pipeline.core.agent import Transition
from pipeline.core.protocols import Random, compiled
from pipeline.core.task import Task


@compiled
class ActionValues(ValueTable):
    """Estimates each arm's reward by a sample average or a step size."""

    fits = "bandit"

    def __init__(self, task: Task, **options: Any) -> None:
        super().__init__(task, **options)
        if type(self.exploration) is EpsilonGreedy:
            self.exploration = CachedArgmax(task, options["epsilon"])

    def learn(self, step: Transition, rng: Random) -> None:
        self.update_value(0, step.action, step.reward, step.episode)
        self.exploration.update_argmax(step.action, self.values[0, step.action])
