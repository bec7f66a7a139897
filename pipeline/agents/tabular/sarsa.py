"""Sarsa (section 6.4), Expected Sarsa (6.6), and Sarsa(λ) with replacing traces (12.7)."""

from typing import Any, Unpack

import numpy as np

from pipeline.agents.schedules import StepSize
from pipeline.agents.tabular.base import ControlOptions, OnPolicy, TabularControl
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task
from pipeline.inputs.options import Probability, refuse_option

# Smaller traces are dropped, so that a step costs the recent path and not the whole table.
MIN_TRACE = 1e-9


@compiled
class Sarsa(OnPolicy):
    """Bootstraps from the action taken next."""

    def learn(self, step: Transition, rng: Random) -> None:
        target = self.compute_target(step, self.select_next_action(step, rng))
        self.apply_target(step.state, step.action, target, step.episode)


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


@compiled
class SarsaLambda(OnPolicy):
    """`eligible_pairs` lists the (state, action) pairs whose trace is above 0."""

    def __init__(
        self, task: Task, trace_decay: Probability, step_size: StepSize, **options: Any
    ) -> None:
        super().__init__(task, step_size=step_size, **options)
        self.trace_decay = trace_decay
        self.traces = np.zeros((task.states, task.actions))
        self.eligible_pairs = np.zeros((task.states * task.actions, 2), np.int64)
        self.eligible_count = np.zeros(1, np.int64)

    def learn(self, step: Transition, rng: Random) -> None:
        target = self.compute_target(step, self.select_next_action(step, rng))
        error = target - self.values[step.state, step.action]
        self.td_error.record_value(abs(error))
        count = self.eligible_count[0]
        if self.traces[step.state, step.action] == 0:
            self.eligible_pairs[count, 0] = step.state
            self.eligible_pairs[count, 1] = step.action
            count += 1
        self.traces[step.state, step.action] = 1.0
        decay = 0.0 if step.terminated or step.truncated else self.discount * self.trace_decay
        change = self.step_size.get_value(step.episode) * error
        kept_count = 0
        for slot in range(count):
            state, action = self.eligible_pairs[slot, 0], self.eligible_pairs[slot, 1]
            self.values[state, action] += change * self.traces[state, action]
            self.traces[state, action] *= decay
            if self.traces[state, action] < MIN_TRACE:
                self.traces[state, action] = 0.0
            else:
                self.eligible_pairs[kept_count, 0] = state
                self.eligible_pairs[kept_count, 1] = action
                kept_count += 1
        self.eligible_count[0] = kept_count
