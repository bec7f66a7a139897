"""Trains on environments that are stepped in Python: NumPy acts, and XLA learns."""

from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from pipeline.agents.neural.neural_agent import NeuralAgent
from pipeline.agents.neural.rollout import count_columns, unpack_rollout
from pipeline.agents.neural.spaces import select_spaces
from pipeline.core.arrays import Array, Integers
from pipeline.core.environment import Environment
from pipeline.core.metric_recorder import find_metrics, pop_episode_value
from pipeline.simulation.backends.tensorflow.evaluation import compute_value_tables
from pipeline.simulation.backends.tensorflow.live_envs import LiveStack, convert_actions
from pipeline.simulation.backends.tensorflow.live_learner import LiveLearner, execute_asynchronously
from pipeline.simulation.backends.tensorflow.programs import (
    create_host_function,
    expand_metrics,
    get_traced_options,
)
from pipeline.simulation.backends.tensorflow.stack import (
    HostWeights,
    Stack,
    create_action_error,
    has_invalid_action,
)
from pipeline.simulation.block import STOP, Control
from pipeline.simulation.plan import SimulationPlan
from pipeline.simulation.recording.episode_recorder import StepLog
from pipeline.simulation.streams import Stream

_MAX_CHUNK_ROLLOUTS, _MAX_CHUNK_STEPS = 32, 2048


class LiveDriver:
    """A `Driver` for Gymnasium and plug-in environments."""

    def __init__(self, stack: Stack, plan: SimulationPlan, control: Control) -> None:
        self._stack, self._counters, agent = stack, control.counters, stack.agent
        length = agent.rollout_length
        self._rollout_count = int(np.clip(_MAX_CHUNK_STEPS // length, 1, _MAX_CHUNK_ROLLOUTS))
        self._select_actions = create_host_function(_select_actions, agent)
        self._options = get_traced_options(agent)
        self._rows = np.zeros((stack.size, length, count_columns(agent.spaces)), np.float32)
        self._rollout = unpack_rollout(self._rows, agent.spaces)
        self._replicates = np.arange(stack.size)
        self._active = list(range(stack.size))
        self._metric_count = len(plan.declared_metrics)
        self._begin_chunk()
        self._learner = LiveLearner(stack, self._chunk.update_noise.shape[2])
        with ExitStack() as cleanup:
            envs = [cleanup.enter_context(closing(plan.make_env())) for _ in self._active]
            for env, rng in zip(envs, stack.create_generators(Stream.PROBLEM), strict=True):
                select_spaces(env)
                env.draw_problem(rng)
            self._envs = LiveStack(envs, stack.env_rngs, agent.spaces)
            self._env_metrics = [[metric for _, metric in find_metrics(env)] for env in envs]
            self.close = cleanup.pop_all().close

    def _begin_chunk(self) -> None:
        self._chunk = self._stack.sample_chunk(self._rollout_count)
        self._chunk_step, self._first_episodes = 0, self._stack.episodes.copy()

    def take_steps(self, step_limit: int, episode_limits: Integers) -> StepLog:
        stack, length = self._stack, self._stack.agent.rollout_length
        if self._chunk_step == self._chunk.action_noise.shape[1]:
            self._begin_chunk()
        max_steps = min(
            self._chunk.action_noise.shape[1] - self._chunk_step, step_limit - stack.step_count
        )
        types = np.int64, np.float64, np.bool_, np.bool_, np.bool_
        metrics = np.full((max_steps, stack.size, self._metric_count), np.nan)
        log = StepLog._make((*(np.zeros((max_steps, stack.size), t) for t in types), metrics))
        with execute_asynchronously():
            for index in range(max_steps):
                offset, scheduled_values = self._chunk_step % length, self._get_scheduled_values()
                if offset == 0:
                    first_values = scheduled_values
                self._take_step(log, index, offset, scheduled_values)
                if offset == length - 1:
                    noise = self._chunk.update_noise[:, self._chunk_step // length - 1]
                    self._learner.begin_update(self._rows, first_values, noise)
                    if (stack.episodes >= episode_limits).any():
                        break
                if self._counters[STOP]:
                    break
            update_metrics = expand_metrics(stack.agent, self._learner.pop_metrics())
        metrics[: len(update_metrics), :, len(self._env_metrics[0]) :] = update_metrics
        return StepLog._make(field[: index + 1] for field in log)

    def _get_scheduled_values(self) -> dict[str, Array]:
        episode_offsets = self._stack.episodes - self._first_episodes
        return {
            name: values[self._replicates, self._chunk_step if by_steps else episode_offsets]
            for name, (values, by_steps) in self._chunk.schedules.items()
        }

    def _take_step(
        self, log: StepLog, index: int, offset: int, scheduled_values: dict[str, Array]
    ) -> None:
        """Step the active replicates. Write row `index` of `log` and step `offset` of `_rows`."""
        stack, envs, rollout, agent = self._stack, self._envs, self._rollout, self._stack.agent
        if stack.budget.unit == "episodes" and (offset == 0 or not agent.completes_last_rollout):
            self._active = np.flatnonzero(stack.episodes < stack.budget.count).tolist()
        actions = self._select_actions(
            self._options | scheduled_values,
            self._learner.acting_weights,
            envs.observations,
            envs.action_masks,
            self._chunk.action_noise[:, self._chunk_step],
        )
        is_checked = not (agent.has_builtin_policy or agent.spaces.has_continuous_actions)
        if is_checked and has_invalid_action(actions, envs.action_masks, agent.spaces.action_count):
            raise create_action_error(agent)
        rollout.actions[:, offset], rollout.observations[:, offset] = actions, envs.observations
        if envs.action_masks is not None:
            rollout.action_masks[:, offset] = envs.action_masks
        if agent.spaces.has_numbered_states:
            log.pairs[index] = (
                envs.observations[:, 0].astype(np.int64) * agent.spaces.action_count + actions
            )
        env_actions, rewards, ended_replicates = (
            convert_actions(actions, agent.spaces),
            log.rewards[index],
            [],
        )
        for replicate in self._active:
            outcome, ended = envs.steppers[replicate].step(env_actions[replicate])
            rewards[replicate] = outcome.reward
            if ended:
                ended_replicates.append(replicate)
                cell = index, replicate
                log.terminated[cell], log.success[cell] = outcome.terminated, outcome.success
                log.ended[cell] = True
        rollout.rewards[:, offset], rollout.terminated[:, offset] = rewards, log.terminated[index]
        rollout.ended[:, offset] = log.ended[index]
        rollout.next_observations[:, offset] = envs.observations
        if envs.action_masks is not None:
            rollout.next_action_masks[:, offset] = envs.action_masks
        stack.step_count += 1
        self._chunk_step += 1
        is_last_step = stack.budget == ("steps", stack.step_count)
        for replicate in self._active if is_last_step else ended_replicates:
            self._record_env_metrics(replicate, log.metrics[index, replicate])
        for replicate in ended_replicates:
            stack.episodes[replicate] += 1
            envs.steppers[replicate].reset()

    def _record_env_metrics(self, replicate: int, output: Array) -> None:
        env, agent = self._envs.steppers[replicate].env, self._stack.agent
        if type(env).measure_agent is not Environment.measure_agent:
            if agent.spaces.has_numbered_states:
                weights = {n: w[replicate, None] for n, w in self._learner.acting_weights.items()}
                agent = agent.bind_attributes(values=compute_value_tables(agent, weights)[0])
            env.measure_agent(agent)
        for index, metric in enumerate(self._env_metrics[replicate]):
            output[index] = pop_episode_value(
                metric.accumulators, metric.index, metric.reduction_code
            )

    def get_weights(self, before_update: bool) -> HostWeights:
        return self._learner.get_weights(before_update)

    def copy_env(self, replicate: int) -> Environment:
        return self._envs.steppers[replicate].env.create_evaluation_copy()


def _select_actions(agent: NeuralAgent, options: dict[str, Any], *arguments: Any) -> Any:
    return agent.bind_attributes(**options).select_actions(*arguments)
