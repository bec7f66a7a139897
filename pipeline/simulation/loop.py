"""The one interaction loop. The same source runs compiled and interpreted."""

from typing import Any, NamedTuple

import numpy as np

from pipeline.core.agent import Agent, Transition, has_value_table
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.environment import Environment
from pipeline.core.task import Task
from pipeline.simulation.action_masks import AllActions, MaskedActions
from pipeline.simulation.block import COUNTER_COUNT, EPISODES, LENGTH, REWARDED_STEPS, TIMEOUTS
from pipeline.simulation.observations import CURRENT, NEXT, select_observations

UNLIMITED = 2**62
# Entries of Cursor.sums. FINISHED_RETURNS excludes the unfinished episode.
EPISODE_RETURN, FINISHED_RETURNS, REGRET = range(3)


class Limits(NamedTuple):
    """`run_steps` returns when the cursor has completed either count."""

    steps: int
    episodes: int


@compiled
class Cursor:
    """A replicate's position, from which `run_steps` continues, also within an episode."""

    def __init__(self, env: Environment, agent: Agent, task: Task) -> None:
        self.step_count = task.step_count
        self.counts = np.zeros(COUNTER_COUNT, np.int64)
        self.sums = np.zeros(3)
        self.observations = select_observations(env, agent)(env)
        has_table = has_value_table(agent, task.states, task.actions)
        self.actions = MaskedActions(task, has_table) if env.masks_actions else AllActions(task)

    def restart_episodes(self) -> None:
        """Drop the unfinished episode, and count episodes from 0 again."""
        self.counts[EPISODES] = self.counts[LENGTH] = 0
        self.sums[EPISODE_RETURN] = 0.0

    def has_reached(self, limits: Limits) -> bool:
        return bool(self.step_count[0] >= limits.steps or self.counts[EPISODES] >= limits.episodes)


def run_steps(
    env: Environment,
    agent: Agent,
    cursor: Cursor,
    limits: Limits,
    rngs: tuple[Random, Random],
    recorder: Any,
    output: Any,
) -> None:
    """Advance `cursor` to `limits`.

    Args:
        rngs: The environment's generator and the agent's.
        recorder: Writes steps and episodes to `output`; see recorders.py.
    """
    env_rng, agent_rng = rngs
    counts, sums = cursor.counts, cursor.sums
    observations, actions = cursor.observations, cursor.actions
    step, episode, length = int(cursor.step_count[0]), int(counts[EPISODES]), int(counts[LENGTH])
    episode_return, regret = float(sums[EPISODE_RETURN]), float(sums[REGRET])
    finished_returns, rewarded_steps = float(sums[FINISHED_RETURNS]), 0
    state: Any = observations.get_state()
    while step < limits.steps and episode < limits.episodes:
        if length == 0:
            state = observations.set_state(observations.check_state(env.reset(env_rng), "reset"))
            actions.read_mask(env, state, True)
        index = observations.get_index(state)
        view = observations.get_agent_view(state, CURRENT)
        actions.hide_values(agent, index, -1)
        action = actions.select_action(agent, view, episode, agent_rng)
        outcome = env.step(state, action, env_rng)
        next_state = observations.check_state(outcome.next_state, "step")
        length += 1
        reward, terminated = outcome.reward, outcome.terminated
        truncated = not terminated and (outcome.truncated or length >= env.max_episode_steps)
        if not terminated:
            actions.read_mask(env, next_state, not truncated)
            next_index = observations.get_index(next_state)
            actions.hide_values(agent, next_index, action if next_index == index else -1)
        next_view = observations.get_agent_view(next_state, NEXT)
        agent.learn(
            Transition(view, action, reward, next_view, terminated, truncated, episode), agent_rng
        )
        step += 1
        cursor.step_count[0] = step
        recorder.record_step(output, index, action)
        episode_return += reward
        regret += outcome.regret
        rewarded_steps += int(reward != 0)
        if terminated or truncated:
            result = episode_return, outcome.success, length, regret
            recorder.record_episode(output, episode, result, env, agent)
            if truncated:
                counts[TIMEOUTS] += 1
            finished_returns += episode_return
            episode, length, episode_return = episode + 1, 0, 0.0
        else:
            state = observations.set_state(next_state)
    counts[EPISODES], counts[LENGTH] = episode, length
    counts[REWARDED_STEPS] += rewarded_steps
    sums[EPISODE_RETURN], sums[REGRET] = episode_return, regret
    sums[FINISHED_RETURNS] = finished_returns
