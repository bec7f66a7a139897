"""The interface between the interaction loop and an environment."""

import copy
import math
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from pipeline.core.capabilities import GridLayout, TransitionModel
from pipeline.core.protocols import Booleans, Floats, Random

type ObservationType = Literal["discrete", "vector"]


class Outcome(NamedTuple):
    """Result of Environment.step: next state, reward and termination flags. See `outcome`."""

    next_state: Any
    reward: float
    terminated: bool
    success: bool
    truncated: bool
    regret: float


class RewardScale(NamedTuple):
    """What a bandit's agents may assume, where an option that depends on the scale is null."""

    mean: float = 0.0  # of the arms' true values
    spread: float = 1.0  # of the arms' true values around `mean`
    noise: float = 1.0  # of a reward around a model of its arm's value


def convert_state(state: Any) -> Any:
    """Return a state number as an int, and a vector observation unchanged."""
    return state if isinstance(state, tuple | list) or np.ndim(state) else int(state)


def outcome(
    next_state: Any,
    reward: float,
    terminated: bool,
    success: bool = False,
    truncated: bool = False,
    regret: float = 0.0,
) -> Outcome:
    """Build an Outcome whose fields have the same types on every code path, as Numba requires."""
    return Outcome(
        convert_state(next_state), float(reward), bool(terminated), bool(success), truncated, regret
    )


class Environment:
    """An episodic task with numbered actions, built as `Environment(**options)`.

    A state is an integer below `states`, or, with `observation_size`, an array or tuple of that
    many floats.
    """

    states = 0  # 0 if the observations are not countable
    observation_size = 0  # 0 if there are no vector observations
    observation_low: Floats | None = None  # [observation_size]; None is unbounded
    observation_high: Floats | None = None
    actions: int
    max_episode_steps: int
    has_goal = False
    binary_rewards = False
    reward_range = -math.inf, math.inf  # of one step
    is_bandit = False
    masks_actions = False  # defining `get_action_mask` sets it
    is_reproducible = True  # False if code outside the provenance can change the results
    evaluation_episodes = 100  # for `greedy_return`; 0 if greedy policies are not to be scored
    default_steps: int | None = None  # the budget, if the config sets none
    data_note = ""  # one line on its input data, for the tag `env_note`, terminal and report

    def __init_subclass__(cls) -> None:
        if "get_action_mask" in vars(cls) and "masks_actions" not in vars(cls):
            cls.masks_actions = True

    def draw_problem(self, rng: Random) -> None:
        """Draw what stays fixed within a replicate. Every agent gets the same draws."""

    def reset(self, rng: Random) -> Any:
        """Begin an episode and return its first state."""
        raise NotImplementedError

    def step(self, state: Any, action: int, rng: Random) -> Outcome:
        raise NotImplementedError

    def get_action_mask(self, state: Any) -> Booleans:
        """Return which actions are available in `state`, the result of the latest reset or step."""
        raise NotImplementedError

    def measure_agent(self, agent: Any) -> None:
        """Record metrics that depend on the agent. Called at the end of each training episode."""

    def get_transition_model(self) -> TransitionModel | None:
        return None

    def get_grid_layout(self) -> GridLayout | None:
        return None

    def select_observation_type(self, observation_type: ObservationType) -> None:
        """Choose the form of the observations, in an environment that offers both."""

    def create_evaluation_copy(self) -> Self:
        """Return an instance on the same problem, whose steps do not affect this one."""
        instance = copy.deepcopy(self)
        instance.freeze_dynamics()
        return instance

    def get_reward_scale(self) -> RewardScale:
        """Return the scale that `reward_range` implies, or else that of a standard normal."""
        low, high = (0, 1) if self.binary_rewards else self.reward_range
        radius = (high - low) / 2
        return RewardScale(low + radius, radius, radius) if 0 < radius < math.inf else RewardScale()

    def freeze_dynamics(self) -> None:
        """Stop any change of the task over time. Called before evaluation, and undone after it."""

    def close(self) -> None:
        """Release external resources."""
