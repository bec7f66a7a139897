"""Expected Sarsa (section 6.6)."""

from typing import Unpack

from pipeline.agents.tabular.base import ControlOptions, TabularControl
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task
from pipeline.inputs.options import refuse_option


@compiled
class ExpectedSarsa(TabularControl):
    """Bootstraps from the policy's expected next value."""

    def __init__(self, task: Task, **options: Unpack[ControlOptions]) -> None:
        if noise := options.get("noise"):
            refuse_option("agent.noise", noise, "0, as a noisy argmax has no exact expectation")
        super().__init__(task, **options)

    def learn(self, step: Transition, rng: Random) -> None:
        value = self.exploration.compute_expectation(self.values[step.next_state], step.episode)
        self.apply_target(step.state, step.action, self.compute_target(step, value), step.episode)
