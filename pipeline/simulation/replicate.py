"""Trains one replicate: calls of the loop, between which it reports, stops or evaluates."""

from typing import NamedTuple

from pipeline.core.agent import Agent, get_value_table, initialize_agent, refresh_values
from pipeline.core.arrays import Integers
from pipeline.core.environment import Environment
from pipeline.core.metric_recorder import find_metrics
from pipeline.core.task import create_task
from pipeline.simulation.block import (
    COMPLETED_ROWS,
    EPISODES,
    LENGTH,
    REPLICATE,
    STOP,
    VALID_ROWS,
    Block,
)
from pipeline.simulation.evaluation.sampled import Memory, NoEvaluator, copy_array
from pipeline.simulation.loop import (
    EPISODE_RETURN,
    FINISHED_RETURNS,
    UNLIMITED,
    Cursor,
    Limits,
    run_steps,
)
from pipeline.simulation.plan import SimulationPlan
from pipeline.simulation.recording.curve_rows import count_current_rows
from pipeline.simulation.recording.recorders import CurveRecorder
from pipeline.simulation.streams import States, Stream, create_generator

_PROBLEM, _ENVIRONMENT, _AGENT, _EVALUATION = map(int, Stream)


class ReplicateState(NamedTuple):
    """The objects that one replicate changes."""

    env: Environment
    agent: Agent
    cursor: Cursor
    recorder: CurveRecorder


class LoopSchedule(NamedTuple):
    """When the loop returns."""

    evaluation_rows: Integers  # [point], in the budget's unit; the last is the budget
    steps_per_call: int


def create_replicate_state(plan: SimulationPlan, env: Environment) -> ReplicateState:
    task = create_task(env, plan.budget)
    agent = plan.make_agent(env, task)
    metrics = [metric for _, metric in find_metrics(env, agent)]
    return ReplicateState(env, agent, Cursor(env, agent, task), CurveRecorder(task, metrics))


def train_replicate(
    parts: ReplicateState,
    evaluator: NoEvaluator,
    memory: Memory,
    seeds: States,
    schedule: LoopSchedule,
    block: Block,
    control: Integers,
) -> None:
    """Train replicate `control[REPLICATE]` of `block`, whose `seeds` are [stream, word]."""
    env, agent, cursor, recorder = parts
    replicate = control[REPLICATE]
    training_rngs = create_generator(seeds[_ENVIRONMENT]), create_generator(seeds[_AGENT])
    env.draw_problem(create_generator(seeds[_PROBLEM]))
    initialize_agent(agent, training_rngs[1])
    output = block.curves[replicate], block.visits[replicate]
    completed_rows = 0
    for point in range(len(schedule.evaluation_rows)):
        target = schedule.evaluation_rows[point]
        step_limit = target if recorder.has_step_rows else UNLIMITED
        episode_limit = UNLIMITED if recorder.has_step_rows else target
        while completed_rows < target:
            if control[STOP]:
                return
            steps = min(cursor.step_count[0] + schedule.steps_per_call, step_limit)
            limits = Limits(int(steps), int(episode_limit))
            run_steps(env, agent, cursor, limits, training_rngs, recorder, output)
            rows = cursor.step_count[0] if recorder.has_step_rows else cursor.counts[EPISODES]
            control[COMPLETED_ROWS] += rows - completed_rows
            completed_rows = rows
            if replicate == 0:
                unwritten_rows = cursor.counts[LENGTH] * recorder.has_step_rows
                control[VALID_ROWS] = count_current_rows(rows, unwritten_rows, output[0].shape[1])
        refresh_values(agent)
        snapshot = block.values[replicate, min(point, block.values.shape[1] - 1)]
        for state in range(len(snapshot)):
            copy_array(get_value_table(agent, snapshot)[state], snapshot[state])
        returns = block.returns[replicate, point]
        if len(returns):
            rng = create_generator(seeds[_EVALUATION])
            evaluator.evaluate_policy((env, agent, cursor), memory, rng, returns, control)
    length, episode_return = cursor.counts[LENGTH], cursor.sums[EPISODE_RETURN]
    if length > 0:
        recorder.record_unfinished_episode(output[0], length, episode_return, env, agent)
    copy_array(cursor.counts, block.counts[replicate])
    block.total_rewards[replicate] = cursor.sums[FINISHED_RETURNS] + episode_return
