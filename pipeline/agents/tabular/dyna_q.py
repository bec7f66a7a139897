"""Dyna-Q (section 8.2)."""

from typing import Annotated, Any

from pydantic import Field

from pipeline.agents.tabular.planning import MAX_PLANNING_STEPS, PlanningAgent
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task


@compiled
class DynaQ(PlanningAgent):
    """Q-learning that also updates random pairs from outcomes that its model samples."""

    def __init__(
        self,
        task: Task,
        planning_steps: Annotated[int, Field(ge=0, le=MAX_PLANNING_STEPS)],
        **options: Any,
    ) -> None:
        super().__init__(task, **options)
        self.planning_steps = planning_steps

    def learn(self, step: Transition, rng: Random) -> None:
        self.apply_backup(step)
        self.model.record_transition(step, rng)
        for _ in range(self.planning_steps):
            pair = self.model.sample_pair(rng)
            target = self.compute_outcome_target(self.model.sample_slot(pair, rng), pair)
            state, action = self.model.split_pair(pair)
            self.apply_target(state, action, target, step.episode)
        self.backup_count[0] += 1 + self.planning_steps
