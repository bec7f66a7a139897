"""Reads the transition table of a toy-text task, where it defines the whole environment."""

import math
import pickle
import shlex
from contextlib import closing
from functools import lru_cache
from typing import Any

import gymnasium
import numpy as np
import yaml
from gymnasium import wrappers
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from pipeline.core.arrays import shared
from pipeline.core.capabilities import GridLayout, TransitionModel
from pipeline.core.components import Options
from pipeline.core.errors import InputError
from pipeline.envs.gym import factory
from pipeline.envs.gym.factory import GymnasiumEnv
from pipeline.inputs.options import Probability, parse_value

# Their `reset` samples `initial_state_distrib`, and their `step` samples `P`.
_TABLE_CLASSES = FrozenLakeEnv, CliffWalkingEnv, TaxiEnv
# They change no observation, reward or termination flag. Time limits are checked separately.
_NEUTRAL_WRAPPERS = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
)
# Each probability argument, and the flag without which Gymnasium ignores it.
_PROBABILITY_FLAGS = {
    "success_rate": "is_slippery",
    "rainy_probability": "is_rainy",
    "fickle_probability": "fickle_passenger",
}

type Table = tuple[TransitionModel, GridLayout | None, dict[str, str]]


def check_kwargs(env: GymnasiumEnv, kwargs: Options) -> dict[str, str]:
    """Refuse invalid kwargs of any environment, and return its `unused_options`."""
    factory.check_kwarg_types(env, kwargs)
    base = env.unwrapped
    if type(base) not in _TABLE_CLASSES or base.spec is None:
        return {}
    arguments = {"is_slippery": True, **base.spec.kwargs}
    unused = {}
    for name, flag in _PROBABILITY_FLAGS.items():
        if name in kwargs:
            parse_value(f"env.kwargs.{name}", Probability, kwargs[name])
            if not arguments.get(flag):
                unused["kwargs"] = f"{name} needs +env.kwargs.{flag}=true"
    if kwargs.get("map_name") and arguments.get("desc") is not None:
        unused["kwargs"] = "desc replaces map_name"
    return unused


def read_table(env_id: str, kwargs: Options, time_limit: int) -> Table:
    """Return the model with any action masks, the grid layout, and the `unused_options`."""
    if "max_episode_steps" in kwargs:
        raise InputError("env.kwargs.max_episode_steps is not allowed: set env.max_episode_steps.")
    spec = gymnasium.registry.get(env_id)
    # Each interpreted replicate builds an environment. The user's code may change, so it is reread.
    if spec and str(spec.entry_point).startswith("gymnasium."):
        return _read_cached_table(env_id, pickle.dumps(kwargs), time_limit, repr(spec))
    return _read_table(env_id, kwargs, time_limit)


@lru_cache(maxsize=4)
def _read_cached_table(env_id: str, kwargs: bytes, time_limit: int, spec_key: str) -> Table:
    return _read_table(env_id, pickle.loads(kwargs), time_limit)


def _read_table(env_id: str, kwargs: Options, time_limit: int) -> Table:
    with closing(factory.make_env(env_id, {**kwargs, "max_episode_steps": time_limit})) as env:
        unused = check_kwargs(env, kwargs)
        reason = _find_difference(env, kwargs, time_limit) or _find_randomness(env, env_id, kwargs)
        if reason:
            raise InputError(
                f"The transition table of env.id={env_id} does not describe this environment:"
                f" {reason}. Step it live instead: {_format_command(env_id, kwargs, time_limit)}"
            )
        layout = _read_layout(env.unwrapped)
        return _read_model(env.unwrapped, layout, time_limit), layout, unused


def _find_difference(env: GymnasiumEnv, kwargs: Options, time_limit: int) -> str | None:
    """Return why `env` does more than sample its table, if it does."""
    base: Any = env.unwrapped
    parent = next((cls for cls in _TABLE_CLASSES if isinstance(base, cls)), None)
    if parent is None:
        return f"{type(base).__name__} is not Gymnasium's FrozenLake, CliffWalking or Taxi"
    for method in "reset", "step":
        if getattr(getattr(base, method), "__func__", None) is not getattr(parent, method):
            return f"{type(base).__name__} overrides {method}"
    for wrapper in factory.iterate_wrappers(env):
        if type(wrapper) not in _NEUTRAL_WRAPPERS:
            return f"it has the wrapper {type(wrapper).__name__}"
    if (inner_limit := factory.get_time_limit(env)) != time_limit:
        return f"its entry point adds a time limit of {inner_limit} steps"
    if getattr(base, "fickle_passenger", False) and base.fickle_probability > 0:
        return "fickle_passenger changes the destination inside step"
    if kwargs.get("render_mode"):
        return "render_mode acts inside step"
    return None


def _find_randomness(env: Any, env_id: str, kwargs: Options) -> str | None:
    base, spec = env.unwrapped, env.unwrapped.spec
    if type(base) is FrozenLakeEnv and spec.kwargs.get("desc") is not None:
        return None
    if type(base) in (CliffWalkingEnv, TaxiEnv) and isinstance(spec.entry_point, str):
        return None
    with closing(factory.make_env(env_id, kwargs)) as second_env:
        second: Any = second_env.unwrapped
        has_same_starts = np.array_equal(base.initial_state_distrib, second.initial_state_distrib)
        return None if has_same_starts and base.P == second.P else "each instance has another table"


def _format_command(env_id: str, kwargs: Options, time_limit: int) -> str:
    words = ["testbed", "run", "env=gym", f"env.id={env_id}", "agent=q_learning"]
    for name, value in kwargs.items():
        flow_list = yaml.safe_dump([value], default_flow_style=True, width=math.inf)
        words.append(f"+env.kwargs.{name}={flow_list.strip()[1:-1]}")
    return shlex.join([*words, f"env.max_episode_steps={time_limit}"])


def _read_model(base: Any, layout: GridLayout | None, time_limit: int) -> TransitionModel:
    state_count, action_count = len(base.P), len(base.P[0])
    branch_count = max(len(branches) for row in base.P.values() for branches in row.values())
    table = np.zeros((state_count, action_count, branch_count, 4))
    for state, row in base.P.items():
        for action, branches in row.items():
            table[state, action, : len(branches)] = branches
    next_states, terminal = table[..., 1].astype(np.int64), table[..., 3].astype(np.bool_)
    holes = np.flatnonzero(layout.tiles == "H" if layout else [])
    masks = None
    if isinstance(base, TaxiEnv):
        masks = shared(np.array([base.action_mask(state) for state in range(state_count)], bool))
    return TransitionModel(
        probabilities=shared(table[..., 0]),
        next_states=shared(next_states),
        rewards=shared(table[..., 2]),
        terminal=shared(terminal),
        goal=shared(terminal & ~np.isin(next_states, holes)),
        start_probabilities=shared(np.array(base.initial_state_distrib, np.float64)),
        horizon=time_limit,
        action_masks=masks,
    )


def _read_layout(base: GymnasiumEnv) -> GridLayout | None:
    if isinstance(base, FrozenLakeEnv):
        return GridLayout(
            shared(np.asarray(base.desc).astype(str)), [(-1, 0), (0, 1), (1, 0), (0, -1)]
        )
    if isinstance(base, CliffWalkingEnv):
        tiles = np.full(base.shape, "F")
        tiles[-1] = ["S", *"H" * (base.shape[1] - 2), "G"]
        return GridLayout(shared(tiles), [(0, -1), (1, 0), (0, 1), (-1, 0)])
    return None
