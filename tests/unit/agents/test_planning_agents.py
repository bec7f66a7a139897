"""Literal updates of the planning agents, and their data structures."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.agents import DynaQ, DynaQPlus, PrioritizedSweeping
from pipeline.agents.tabular.outcome_model import OutcomeModel
from pipeline.agents.tabular.priority_queue import PriorityQueue
from pipeline.core.agent import Transition
from pipeline.core.task import Task
from pipeline.tracking.formats import migrate_config

TASK = Task(4, 2, 10, 10)
TABLE = {"step_size": 1, "discount": 0.5, "epsilon": 0, "initial_value": 0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def create_step(state, action, reward, next_state, terminated=False):
    return Transition(state, action, reward, next_state, terminated, False, 0)


@pytest.mark.parametrize(("model", "expected"), [("sampled", 0.75), ("last", 0)])
def test_dyna_q_plans_with_the_observed_frequencies(model, expected, rng):
    agent = DynaQ(TASK, planning_steps=0, model=model, **TABLE | {"step_size": None})
    for _ in range(3):
        agent.learn(create_step(0, 0, 1.0, 1, True), rng)
    agent.planning_steps = 5000
    agent.learn(create_step(0, 0, 0.0, 2, True), rng)
    assert agent.values[0, 0] == pytest.approx(expected, abs=0.025)
    assert agent.backup_count[0] == 5004


def test_format_1_runs_keep_the_last_outcome():
    config = {"env": {"_target_": "x.Y"}, "agent": {"_target_": "pipeline.agents.one_step.DynaQ"}}
    assert migrate_config(config, 1)["agent"]["model"] == "last"


def test_an_outcome_has_its_mean_reward(rng):
    model = OutcomeModel(TASK, "sampled")
    for reward, terminated in (1.0, False), (2.0, False), (7.0, True), (6.0, False):
        model.record_transition(create_step(0, 1, reward, 2, terminated), rng)
    assert model.rewards[:2, 1].tolist() == [3, 7]
    assert model.counts[:, 1].tolist() == [3, 1, 0, 0, 0, 0, 0, 0]


def test_a_full_model_keeps_the_expected_frequencies(rng):
    late_counts = []
    for _ in range(150):
        model = OutcomeModel(Task(64, 1, 1, 1), "sampled")
        for next_state in range(48):
            model.record_transition(create_step(0, 0, 0.0, next_state), rng)
        assert (len(model.counts), model.counts.sum()) == (32, 48)
        late_counts.append(model.counts[model.next_states >= 32].sum())
    assert np.mean(late_counts) == pytest.approx(16, abs=4 * 4 / math.sqrt(150))


def test_dyna_q_plus_adds_a_bonus_and_plans_with_untried_actions(rng):
    agent = DynaQPlus(TASK, planning_steps=0, bonus=0.25, **TABLE)
    agent.learn(create_step(0, 0, 2.0, 3, True), rng)
    for _ in range(3):
        agent.learn(create_step(1, 0, 0.0, 3, True), rng)
    assert agent.values[0].tolist() == [2, 0]
    agent.planning_steps = 200
    agent.learn(create_step(1, 0, 0.0, 3, True), rng)
    # Action 1 is a self-transition: q = 0.25 * sqrt(5) + 0.5 * max(q, 2.5).
    assert agent.bonus_values[0].tolist() == [2 + 0.25 * math.sqrt(4), pytest.approx(1.809017)]
    assert agent.values[0].tolist() == [2, 1]
    assert agent.values[2].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("planning_steps", "threshold", "expected"),
    [(5, 0, [2, 4, 8]), (2, 0, [0, 4, 8]), (5, 3, [0, 4, 8]), (5, 4, [0, 0, 8])],
)
def test_prioritized_sweeping_works_backward(planning_steps, threshold, expected, rng):
    agent = PrioritizedSweeping(TASK, planning_steps=planning_steps, threshold=threshold, **TABLE)
    for state in range(3):
        agent.learn(create_step(state, 0, 8.0 * (state == 2), state + 1, state == 2), rng)
    assert agent.values[:3, 0].tolist() == expected
    assert agent.backup_count[0] == 3 + np.count_nonzero(expected)


@given(
    st.sampled_from(["sampled", "last"]),
    st.lists(
        st.tuples(*(st.integers(0, high) for high in (3, 1, 5, 3)), st.booleans()), max_size=30
    ),
)
def test_prioritized_sweeping_solves_the_empirical_model(model, steps):
    agent = PrioritizedSweeping(TASK, planning_steps=10_000, threshold=1e-9, model=model, **TABLE)
    targets = {}
    for step in steps:
        agent.learn(create_step(*step), np.random.default_rng(0))
    for state, action, reward, next_state, terminated in steps:
        target = reward + 0.5 * (not terminated) * agent.values[next_state].max()
        earlier = targets.get((state, action), []) if model == "sampled" else []
        targets[state, action] = [*earlier, target]
    for pair, own_targets in targets.items():
        assert agent.values[pair] == pytest.approx(np.mean(own_targets), abs=1e-7)


def test_prioritized_sweeping_skips_masked_actions(rng):
    agent = PrioritizedSweeping(TASK, planning_steps=5, threshold=0, **TABLE)
    agent.values[0, 1] = -math.inf
    agent.learn(create_step(0, 1, 1.0, 0), rng)
    assert agent.backup_count[0] == 1


@given(st.lists(st.none() | st.tuples(st.integers(0, 9), st.integers(1, 20)), max_size=60))
def test_the_queue_pops_the_highest_priority(operations):
    queue, expected = PriorityQueue(10), Counter()
    for operation in [*operations, *[None] * 10]:
        if operation:
            item, priority = operation
            queue.push_item(item, priority)
            expected[item] = max(expected[item], priority)
        elif expected:
            assert max(expected.values()) == expected.pop(queue.pop_item())
        assert queue.size[0] == len(expected)
