"""Every recorder's curves and scalars against the rule's definition, on scripted episodes."""

from itertools import cycle

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from pipeline.core.task import Budget
from pipeline.plugin import Metric
from pipeline.simulation.block import VALID_ROWS, Control
from pipeline.simulation.recording.episode_recorder import EpisodeRecorder, StepLog
from pipeline.stages.reduction.scalars import compute_curve_scalars
from tests.step_budget_rule import compute_expected_curve, compute_expected_scores
from tests.unit.simulation.test_loop import Idle, Scripted, run_plan

LENGTHS = st.lists(st.integers(1, 6) | st.integers(1, 99), min_size=1, max_size=8)


class Measured(Scripted):
    def __init__(self, lengths):
        super().__init__(lengths)
        self.clock, self.measurements = Metric("last"), Metric("sum", cumulative=True)

    def measure_agent(self, agent):
        self.clock.record_value(self.time)
        self.measurements.record_value(1)


class Sparse(Idle):
    """Its metric has no value in some episodes."""

    def __init__(self, task):
        self.rare = Metric("mean")

    def learn(self, step, rng):
        if step.reward % 7 == 0:
            self.rare.record_value(step.reward)


def list_episodes(lengths, step_count):
    """Return the steps of each finished episode, and those of the unfinished one."""
    episodes, start = [], 1
    for length in cycle(lengths):
        if start + length - 1 > step_count:
            return episodes, range(start, step_count + 1)
        episodes.append(range(start, start + length))
        start += length


def check_block(plan, block, lengths, names):
    step_count = plan.budget.count
    episodes, unfinished = list_episodes(lengths, step_count)
    definitions = {
        "reward": sum,
        "length": len,
        "success": lambda steps: float(steps is not unfinished),
        "clock": lambda steps: steps.stop - 1,
        "rare": lambda steps: np.mean([step for step in steps if step % 7 == 0] or np.nan),
    }
    with np.errstate(invalid="ignore"):
        scalars = compute_curve_scalars(plan, block)
    for name in names:
        measure = definitions[name]
        run = [(len(steps), measure(steps)) for steps in episodes], measure(unfinished), step_count
        curve = block.curves[0, plan.curve_indices[name]]
        np.testing.assert_allclose(curve, compute_expected_curve(*run), err_msg=name)
        scores = [scalars[f"mean_{name}"][0], scalars[f"final_{name}"][0]]
        np.testing.assert_allclose(scores, compute_expected_scores(*run), err_msg=name)
    return scalars


@given(LENGTHS, st.integers(1, 200))
@example([90, 99], 100)  # the unfinished episode is exactly the last tenth
@example([10], 100)
@example([2, 1], 3)
def test_the_loop_follows_the_rule(lengths, step_count):
    _, block, plan = run_plan(lambda: Measured(lengths), Sparse, Budget("steps", step_count))
    scalars = check_block(plan, block, lengths, ["reward", "length", "success", "clock", "rare"])
    assert scalars["total_measurements"] == max(len(list_episodes(lengths, step_count)[0]), 1)


def record_stack(lengths, step_count, taken_count):
    plan = run_plan(lambda: Scripted(lengths), Sparse, Budget("steps", step_count))[2]
    steps = np.arange(1, taken_count + 1)[:, None]
    ended = np.isin(steps, [episode[-1] for episode in list_episodes(lengths, step_count)[0]])
    log = StepLog(
        0 * steps, steps, ended, ended, ended, np.where(steps % 7, np.nan, steps)[:, None]
    )
    control = Control()
    recorder = EpisodeRecorder(plan, 1, control)
    for chunk in np.array_split(np.arange(taken_count), 3):
        recorder.record_steps(StepLog._make(field[chunk] for field in log))
    return plan, recorder.block, control


@given(LENGTHS, st.integers(1, 200))
@example([90, 99], 100)
def test_lockstep_stacks_follow_the_rule(lengths, step_count):
    plan, block, _ = record_stack(lengths, step_count, step_count)
    check_block(plan, block, lengths, ["reward", "length", "success", "rare"])


def test_live_metrics_omit_a_replicate_that_is_stuck():
    assert record_stack([5, 99], 100, 14)[2].counters[VALID_ROWS] == 5
    assert record_stack([5, 99], 100, 15)[2].counters[VALID_ROWS] == 0
