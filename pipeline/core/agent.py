"""The interface between the interaction loop and an agent."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from pipeline.core.protocols import Random


class Transition(NamedTuple):
    """One step of experience. A truncated step ends the episode but is not terminal.

    `state` and `next_state` are integers, or read-only float arrays [observation_size].
    """

    state: Any
    action: int
    reward: float
    next_state: Any
    terminated: bool
    truncated: bool
    episode: int


class Agent(Protocol):
    """Built as `Agent(task, **options)`. A bandit's step is a one-step episode.

    Optional members:
        fits: "bandit" or "episodic"; the other kind of task is refused.
        observation_type: "discrete" (the default), "vector", or "any" for the environment's own.
        values: A table [state, action], whose greedy policy is evaluated and drawn.
        backup_count: An integer array [1] of the value updates so far, if not one for each step.
        update_values(): Fills `values` before each evaluation, where learning does not.
        select_greedy_action(state, rng): The policy to evaluate where there is no table.
        initialize_replicate(rng): Draws a replicate's initial state.
        find_incompatibility(env): Returns why the agent cannot run on `env`, or None.
        export_arrays(): Returns arrays of `self` by name, whose final contents are averaged over
            replicates into learned.npz as `mean_NAME`.
    """

    def act(self, state: Any, episode: int, rng: Random) -> int: ...

    def learn(self, step: Transition, rng: Random) -> None: ...


def is_neural(agent: object) -> bool:
    return getattr(agent, "backend", None) == "tensorflow"


def has_value_table(agent: object, state_count: int, action_count: int) -> bool:
    """Return whether `agent.values` holds a value for each state and action."""
    values = getattr(agent, "values", None)
    shape = values.shape if isinstance(values, np.ndarray) else None
    return state_count > 0 and shape == (state_count, action_count)
