"""Samples the uniform random policy, on an environment that has no transition model."""

import contextlib
import dataclasses

import numpy as np

from pipeline.agents.random_agent import RandomAgent
from pipeline.core.agent import Transition
from pipeline.core.arrays import Floats, Random
from pipeline.core.environment import Environment
from pipeline.core.metrics import Direction
from pipeline.core.task import Budget, Task, create_task
from pipeline.simulation.block import EPISODES
from pipeline.simulation.loop import Cursor, Limits, run_steps
from pipeline.simulation.recording.recorders import ReturnRecorder

_DIRECTION_LIMITS = Limits(steps=200, episodes=20)
_VALUE_LIMITS = Limits(steps=10_000, episodes=1000)


class _RewardLogger(RandomAgent):
    def __init__(self, task: Task) -> None:
        super().__init__(dataclasses.replace(task, states=0))
        self.rewards: dict[bool, list[float]] = {False: [], True: []}  # by `terminated`

    def learn(self, step: Transition, rng: Random) -> None:
        self.rewards[bool(step.terminated)].append(step.reward)


def _sample_returns(env: Environment, limits: Limits) -> tuple[Floats, _RewardLogger]:
    """Run a copy of `env`. The seed is fixed, so that all runs on a task get the same result."""
    rng, returns = np.random.default_rng(0), np.zeros(limits.episodes)
    task = create_task(env, Budget("episodes", limits.episodes))
    agent = _RewardLogger(task)
    with contextlib.closing(env.create_evaluation_copy()) as env_copy:
        cursor = Cursor(env_copy, agent, task)
        recorder = ReturnRecorder()
        while not cursor.has_reached(limits):
            env_copy.draw_problem(rng)
            one_episode = limits._replace(episodes=int(cursor.counts[EPISODES]) + 1)
            run_steps(env_copy, agent, cursor, one_episode, (rng, rng), recorder, returns)
    return returns[: cursor.counts[EPISODES]], agent


def estimate_random_value(env: Environment) -> float | None:
    """Return the mean return of the episodes that end within 10,000 steps, if there are any."""
    returns = _sample_returns(env, _VALUE_LIMITS)[0] if env.actions else np.zeros(0)
    return float(returns.mean()) if len(returns) else None


def infer_length_direction(env: Environment) -> Direction:
    """Longer episodes are better where steps are rewarded, or where only their end is penalised."""
    if env.has_goal or not env.actions:
        return "minimize"
    try:
        rewards = _sample_returns(env, _DIRECTION_LIMITS)[1].rewards
    except Exception:  # the run itself reports the fault, with its traceback
        return "minimize"
    step_reward = sum(rewards[False])
    is_longer_better = step_reward > 0 if step_reward else sum(rewards[True]) < 0
    return "maximize" if is_longer_better else "minimize"
