import textwrap

import pytest

PLUGINS = """
from typing import Literal
import numpy as np
from pipeline.plugin import Environment, Probability, outcome
from pipeline.inputs.options import InputFile

class Column(Environment):
    '''Climb to the top.'''
    actions, max_episode_steps, build_count = 2, 50, 0

    def __init__(self, rows: int, map: str = "a", source: InputFile | None = None):
        self.states, self.source = rows, source
        Column.build_count += 1

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        return outcome(state + action, -1.0, state + action == self.states - 1)

class Fixed:
    def __init__(self, task, epsilon: Probability | None, mode: Literal["greedy", "random"],
                 noise: float = 0.0):
        self.unused_options = {"noise": "it needs mode=random"} if mode == "greedy" else {}

    def act(self, state, episode, rng):
        return 0

    def learn(self, step, rng):
        pass

class Linear(Fixed):
    def __init__(self, task, features):
        self.features = features

class Powers:
    def __init__(self, task, degree: int):
        self.degree = degree
"""
FILES = {
    "config_plugins.py": PLUGINS,
    "conf/env/column.yaml": """\
        # @package _global_
        defaults:
          - override /agent: q_learning
        env:
          _target_: config_plugins.Column
          rows: 5 # the column's height
        episodes: 100
        """,
    "conf/agent/fixed.yaml": """\
        # Always takes action 0.
        _target_: config_plugins.Fixed
        # The probability of
        # a random action.
        epsilon: null
        mode: greedy # how | it acts
        """,
    "conf/agent/own_linear.yaml": """\
        defaults:
          - override /features: powers
          - _self_
        _target_: config_plugins.Linear
        """,
    "conf/features/powers.yaml": "_target_: config_plugins.Powers\ndegree: 2\n",
    "conf/features/cubes.yaml": "_target_: config_plugins.Powers\ndegree: 3\n",
}


@pytest.fixture
def write_file(tmp_path):
    def write_text(name, text, encoding="utf-8"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(textwrap.dedent(text).encode(encoding))

    return write_text


@pytest.fixture
def plugins(write_file):
    """A user's plug-ins, with their YAML files in ./conf."""
    for name, text in FILES.items():
        write_file(name, text)
