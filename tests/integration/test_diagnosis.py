"""A run beats the random policy, or says why not. The change that it names helps."""

import re
from functools import partial
from pathlib import Path

import pytest

from tests import default_matrix

PYTHON = "compile=false replicates=6"
BANDIT = "compile=false replicates=20 steps=100"
PLUGINS = """
from pipeline.plugin import Bandit


class Stubborn:
    def __init__(self, task, action: int):
        self.action = action

    def act(self, state, episode, rng):
        return self.action

    def learn(self, step, rng):
        pass


class LargePayouts(Bandit):
    def __init__(self):
        super().__init__(arms=3)

    def draw_means(self, rng):
        self.means[:] = 40, 49, 50

    def pull(self, arm, rng):
        return self.means[arm] + rng.standard_normal()
"""

run_cell = partial(default_matrix.run_cell, directory="conf")


@pytest.fixture(autouse=True)
def plugins():
    for name, text in {
        "diagnosed.py": PLUGINS,
        "conf/agent/stubborn.yaml": "_target_: diagnosed.Stubborn\naction: 0",
        "conf/env/payouts.yaml": "_target_: diagnosed.LargePayouts",
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize(
    "line",
    [
        *(f"agent={agent} {BANDIT}" for agent in ("epsilon_greedy", "softmax", "ucb", "thompson")),
        f"env=penguins agent=lin_ucb {PYTHON} steps=50",
        f"env=maze agent=dyna_q {PYTHON} replicates=2",
        f"env=random_walk agent=td env.states=5 {PYTHON}",
        # These do not try to beat the random policy, or cannot.
        f"env=frozenlake env.map=[SFG] agent=td episodes=20 {PYTHON}",
        f"agent=random {BANDIT}",
        f"env.means=[1,1] {BANDIT} env.reward_std=0",
    ],
)
def test_a_sound_run_has_no_diagnosis(line):
    assert run_cell(line).diagnosis is None


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"env.means=[50,49,40] agent=thompson agent.prior_mean=0 {BANDIT}", "prior_mean=4"),
        (f"env=payouts agent=thompson {BANDIT}", "far outside the prior.*agent.prior_mean=4"),
        (f"env=payouts agent=optimistic {BANDIT}", "first arm.*agent.initial_value="),
        (f"agent.epsilon=1 {BANDIT}", "not clearly better than 0 for.*agent.epsilon is 1"),
        (f"env=linear_bandit env.dimensions=2 agent=ucb {BANDIT}", "ignores the context"),
        (f"env=maze agent.epsilon=1 episodes=3 {PYTHON}", "final_length.* 868.*agent.epsilon"),
    ],
)
def test_the_suggested_overrides_remove_the_diagnosis(line, expected):
    cell = run_cell(line)
    assert re.search(expected, cell.diagnosis)
    assert not run_cell(f"{line} {cell.suggestion}").has_shortfall


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            f"env=payouts agent=stubborn {BANDIT}",
            "optimal_action is 0, which is worse.*agent.action",
        ),
        (f"env=cliffwalking agent=stubborn agent.action=2 episodes=1 {PYTHON}", "timed out"),
        (f"env=short_corridor agent=q_learning episodes=100 {PYTHON}", "worse.*agent=reinforce"),
        (f"env=random_walk agent.step_size=1e-12 episodes=3 {PYTHON}", "value_error.*step_size"),
    ],
)
def test_a_failure_is_explained(line, expected):
    assert re.search(expected, run_cell(line).diagnosis)


def test_the_step_size_that_reinforce_is_given_suits_the_returns():
    line = "env=taxi agent=reinforce replicates=8"
    cell = run_cell(line)
    assert re.search("worse than -771.*is large for returns", cell.diagnosis)
    assert cell.score < -771 < -400 < run_cell(f"{line} {cell.suggestion}").score


def test_a_step_size_that_is_too_large_without_a_baseline_is_not_called_small():
    line = "env=short_corridor agent.baseline=false agent.initial_preferences=[1.47,-1.47]"
    cell = run_cell(f"{line} agent.step_size=0.001 replicates=20 episodes=200")
    assert cell.score < -100
    assert "small" not in cell.diagnosis and "tune agent.step_size" in cell.diagnosis


def test_a_warmup_is_diagnosed_exactly_where_it_prevents_every_update():
    line = "env=cartpole agent=dqn agent.hidden=[8] replicates=3 env.evaluation_episodes=1"
    for options, is_untrained in {
        "agent.warmup_steps=1000 steps=400": True,
        "agent.warmup_steps=1000 episodes=5": True,
        "agent.warmup_steps=401 steps=403": True,
        "agent.warmup_steps=400 steps=400": False,
    }.items():
        diagnosis = str(run_cell(f"{line} {options}").diagnosis)
        assert bool(re.search("never updated.*agent.warmup_steps", diagnosis)) == is_untrained
