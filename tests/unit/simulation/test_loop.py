"""The interaction loop, interpreted, on small scripted environments."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import agents
from pipeline.agents.schedules import create_schedule, resolve_schedule_unit
from pipeline.core.errors import InputError, RunError
from pipeline.core.task import Budget, create_task
from pipeline.plugin import Environment, Metric, outcome, per_episode
from pipeline.simulation.backends.python import PythonRunner
from pipeline.simulation.block import Control
from pipeline.simulation.plan import SimulationPlan
from pipeline.simulation.streams import generate_states


class Scripted(Environment):
    """Episode i lasts lengths[i] steps, and step t of the replicate pays t."""

    states, actions, max_episode_steps, has_goal, evaluation_episodes = 1, 1, 100, True, 1

    def __init__(self, lengths=(2, 3, 4)):
        self.lengths, self.episode, self.time = lengths, -1, 0

    def reset(self, rng):
        self.episode += 1
        self.remaining = self.lengths[self.episode % len(self.lengths)]
        return 0

    def step(self, state, action, rng):
        self.time, self.remaining = self.time + 1, self.remaining - 1
        return outcome(0, self.time, self.remaining == 0, success=self.remaining == 0)


class Idle:
    def __init__(self, task):
        self.task = task

    def act(self, state, episode, rng):
        return 0

    def learn(self, step, rng):
        pass


def run_plan(make_env, agent_class, budget, points=1, seed=0):
    def make_agent(env, task=None):
        return agent_class(task or create_task(env, budget))

    env = make_env()
    plan = SimulationPlan(make_env, make_agent, env, make_agent(env), budget, points, False)
    block = PythonRunner(plan).run(generate_states(seed, range(1)), Control()).block
    curves = {name: block.curves[0, index].tolist() for name, index in plan.curve_indices.items()}
    return curves, block, plan


def test_episodes_longer_than_a_tenth_of_the_budget_show_their_own_values():
    curves, block, _ = run_plan(Scripted, Idle, Budget("steps", 7))
    assert curves["reward"] == [3, 3, 12, 12, 12, 13, 13]
    assert curves["length"] == [2, 2, 3, 3, 3, 2, 2]
    assert block.total_rewards.tolist() == [28]


def test_an_unfinished_first_episode_has_its_own_values():
    curves = run_plan(lambda: Scripted([9]), Idle, Budget("steps", 3))[0]
    assert curves == {"reward": [6] * 3, "success": [0] * 3, "length": [3] * 3}


@given(st.lists(st.integers(1, 150), min_size=1, max_size=4), st.integers(1, 400))
def test_a_step_budget_is_exact(lengths, steps):
    block = run_plan(lambda: Scripted(lengths), Idle, Budget("steps", steps))[1]
    assert block.visits.sum() == steps
    assert block.total_rewards[0] == steps * (steps + 1) / 2


class Recording(Idle):
    def __init__(self, task):
        for reduction in "mean", "sum", "last", "max":
            setattr(self, f"{reduction}_x", Metric(reduction))

    def learn(self, step, rng):
        for metric in (self.mean_x, self.sum_x, self.last_x, self.max_x) * (step.episode != 1):
            metric.record_value(-step.reward)


def test_reductions_and_an_episode_without_a_value():
    curves = run_plan(Scripted, Recording, Budget("episodes", 3))[0]
    np.testing.assert_equal(
        [curves[f"{reduction}_x"] for reduction in ("mean", "sum", "last", "max")],
        [[-1.5, np.nan, -7.5], [-3, 0, -30], [-2, np.nan, -9], [-1, np.nan, -6]],
    )


@pytest.mark.parametrize("name", ["reward", "policy_value", "final_length", "step", "a b"])
def test_a_metric_needs_a_name_of_its_own(name):
    class Clashing(Idle):
        def __init__(self, task):
            setattr(self, name, Metric())

    with pytest.raises(InputError, match=f"'{name}' of .*Clashing needs another name"):
        run_plan(Scripted, Clashing, Budget("episodes", 1))


class Drifting(Environment):
    """Returns the same buffer at every step."""

    observation_size, actions, max_episode_steps, has_goal = 2, 1, 3, True

    def reset(self, rng):
        self.position = np.zeros(2)
        return self.position

    def step(self, state, action, rng):
        self.position += 1
        return outcome(self.position, 0.0, False)


def test_an_agent_may_keep_its_read_only_observations():
    transitions = []

    class Keeping(Idle):
        observation_type = "vector"

        def learn(self, step, rng):
            transitions.append(step)

    run_plan(Drifting, Keeping, Budget("episodes", 1))
    assert [(t.state[0], t.next_state[0]) for t in transitions] == [(0, 1), (1, 2), (2, 3)]
    assert not transitions[0].state.flags.writeable
    transitions.clear()
    run_plan(Scripted, Keeping, Budget("steps", 1))
    assert transitions[0].state.tolist() == [1.0]


@pytest.mark.parametrize(
    ("observation", "message"),
    [((1.0, 2.0, 3.0), "observation_size is 2"), (0, "is 2"), ((0.0, np.nan), "1 must be finite")],
)
def test_a_bad_observation_names_the_method(observation, message):
    class Faulty(Drifting):
        def step(self, state, action, rng):
            return outcome(observation, 0.0, False)

    with pytest.raises(RunError, match=rf"Faulty.step \(.*test_loop.py, line \d+\).*{message}"):
        run_plan(Faulty, agents.RandomAgent, Budget("episodes", 1))


class Masked(Environment):
    """Action 0 would pay most, and is masked. Action 2 is masked on a hidden condition."""

    states, actions, max_episode_steps, evaluation_episodes = 2, 3, 6, 3

    def reset(self, rng):
        self.is_open = True
        return 0

    def get_action_mask(self, state):
        return np.array([False, True, self.is_open])

    def step(self, state, action, rng):
        assert self.get_action_mask(state)[action]
        self.is_open = rng.random() < 0.7
        return outcome(int(rng.random() < 0.5), -3.0 + action, rng.random() < 0.2)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("QLearning", {"temperature": 1.0}),
        ("Sarsa", {"noise": 1.0}),
        ("ExpectedSarsa", {}),
        ("DoubleQ", {}),
        ("MonteCarlo", {}),
        ("NStepSarsa", {"n": 3}),
        ("SarsaLambda", {"trace_decay": 0.5}),
        ("DynaQ", {"planning_steps": 2}),
    ],
)
def test_no_table_takes_or_bootstraps_from_a_masked_action(name, options):
    def create_agent(task):
        table = {"step_size": 0.1, "discount": 1.0, "epsilon": 0.3, "initial_value": 0}
        return getattr(agents, name)(task, **table, **options)

    block = run_plan(Masked, create_agent, Budget("episodes", 300), points=3)[1]
    values = block.values[0, -1]
    assert np.isneginf(values[:, 0]).all() and block.visits[0, :, 0].sum() == 0
    assert (values[:, 1] < -3).all()  # bootstrapping from action 0's value of 0 would give -2


def test_evaluation_points_change_no_training_number():
    def create_agent(task):
        return agents.QLearning(task, step_size=0.1, discount=1.0, epsilon=0.3, initial_value=0)

    one, many = (run_plan(Masked, create_agent, Budget("steps", 100), n)[1] for n in (1, 7))
    np.testing.assert_array_equal(one.curves, many.curves)
    np.testing.assert_array_equal(one.returns[:, -1], many.returns[:, -1])


def test_initialize_replicate_draws_from_the_replicate_s_stream():
    class Initialized(Idle):
        def __init__(self, task):
            self.weights = np.zeros(2)

        def initialize_replicate(self, rng):
            self.weights[:] = rng.random(2)

        def export_arrays(self):
            return {"weights": self.weights}

    first, second, again = (
        run_plan(Scripted, Initialized, Budget("steps", 1), seed=seed)[1].exports.tolist()
        for seed in (0, 1, 0)
    )
    assert first == again != second


@pytest.mark.parametrize(
    ("budget", "unit", "over", "expected"),
    [
        (Budget("steps", 5), "steps", 4, [1, 0.75, 0.5, 0.25, 0]),
        (Budget("steps", 5), "fraction", 0.4, [1, 0.5, 0, 0, 0]),
        (Budget("steps", 5), "episodes", 4, [1, 1, 0.75, 0.75, 0.75]),
        (Budget("episodes", 2), "fraction", 1, [1, 1, 0.5, 0.5, 0.5]),
        (Budget("episodes", 2), "steps", 4, [1, 0.75, 0.5, 0.25, 0]),
    ],
)
def test_schedule_units(budget, unit, over, expected):
    values = []

    class Scheduled(Idle):
        def __init__(self, task):
            option = {"decay": "linear", "start": 1, "end": 0, "over": over, "unit": unit}
            self.schedule = create_schedule(resolve_schedule_unit(option, task), task)

        def act(self, state, episode, rng):
            values.append(self.schedule.get_value(episode))
            return 0

    run_plan(Scripted, Scheduled, budget)
    assert values == expected


def test_per_episode_refuses_a_schedule_over_steps():
    with pytest.raises(InputError, match="create_schedule"):
        per_episode({"decay": "linear", "start": 1, "end": 0, "over": 4, "unit": "steps"}, 9)


@pytest.mark.parametrize(
    ("step_reward", "final_reward", "expected"),
    [(1, 1, "maximize"), (-1, -1, "minimize"), (0, -1, "maximize"), (0, 1, "minimize")],
)
def test_the_direction_of_length_follows_the_rewards(step_reward, final_reward, expected):
    class Surviving(Scripted):
        has_goal = False

        def step(self, state, action, rng):
            terminated = super().step(state, action, rng).terminated
            return outcome(0, final_reward if terminated else step_reward, terminated)

    plan = run_plan(Surviving, Idle, Budget("episodes", 1))[2]
    assert plan.schema.get_scalar("final_length").direction == expected


def test_a_step_that_returns_a_tuple_is_told_about_outcome():
    class GymnasiumStyle(Scripted):
        def step(self, state, action, rng):
            return 0, 1.0, True, False, {}

    with pytest.raises(RunError, match=r"GymnasiumStyle.step .* must return outcome"):
        run_plan(GymnasiumStyle, Idle, Budget("episodes", 1))
