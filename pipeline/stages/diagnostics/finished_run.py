"""The facts that a diagnosis reads."""

from dataclasses import dataclass

from pipeline.agents.schedules import (
    evaluate_schedule,
    is_schedule,
    is_step_schedule,
    resolve_schedule_unit,
)
from pipeline.config.schema.run_config import RunConfig
from pipeline.core.components import Options
from pipeline.core.task import create_task
from pipeline.simulation.block import EPISODES, TIMEOUTS
from pipeline.simulation.plan import SimulationPlan
from pipeline.stages.aggregate import Aggregate


@dataclass(frozen=True)
class FinishedRun:
    config: RunConfig
    plan: SimulationPlan
    totals: Aggregate

    @property
    def options(self) -> Options:
        """The agent's options."""
        return self.config.agent.options

    @property
    def step_counts(self) -> list[int]:
        """The training steps of each replicate."""
        budget = self.config.budget
        if budget.unit == "steps":
            return [budget.count] * self.config.replicates
        return [round(budget.count * length) for length in self.totals.replicates["mean_length"]]

    @property
    def timeout_share(self) -> float:
        counts = self.totals.counts.sum(axis=0)
        return int(counts[TIMEOUTS]) / max(int(counts[EPISODES]), 1)

    def format_budget(self, factor: int = 1) -> str:
        """Return the override for `factor` times the run's budget."""
        return f"{self.config.budget.unit}={self.config.budget.count * factor}"

    def get_final_value(self, name: str) -> float | None:
        """Return the value at the end of training of an option that is a number or a schedule."""
        option = resolve_schedule_unit(
            self.options.get(name), create_task(self.plan.env, self.config.budget)
        )
        if is_schedule(option):
            episode_count = self.totals.counts[:, EPISODES].min()
            time = min(self.step_counts) if is_step_schedule(option) else episode_count
            return float(evaluate_schedule(option, time))
        return float(option) if type(option) in (int, float) else None


def format_number(value: float) -> str:
    """Round to four significant digits, without an exponent below a million."""
    return f"{float(f'{value:.4g}'):g}"
