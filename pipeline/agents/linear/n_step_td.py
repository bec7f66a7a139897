"""n-step semi-gradient TD and gradient Monte Carlo (sections 7.1, 9.3 and 9.4)."""

from typing import Any

from pipeline.agents.linear.base import StepCount
from pipeline.agents.linear.prediction import LinearPrediction
from pipeline.agents.linear.trajectory import FeatureTrajectory
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task


@compiled
class NStepTD(LinearPrediction):
    """Updates toward n rewards and then a state value. `n=None` is every-visit Monte Carlo."""

    def __init__(self, task: Task, n: StepCount | None, **options: Any) -> None:
        super().__init__(task, **options)
        limit = task.max_episode_steps
        self.trajectory = FeatureTrajectory(self.features, min(n or limit, limit))

    def learn(self, step: Transition, rng: Random) -> None:
        self.append_step(step)
        self.apply_n_step_updates(step, self.estimate_next_value(step))
