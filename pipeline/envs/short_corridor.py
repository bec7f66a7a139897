"""The short corridor with switched actions (example 13.1)."""

import numpy as np

from pipeline.core.arrays import Floats, Random
from pipeline.core.decorators import compiled
from pipeline.core.environment import Environment, Outcome, outcome
from pipeline.inputs.options import TimeLimit

_SWITCHED_POSITION, _GOAL_POSITION = 1, 3


@compiled
class ShortCorridor(Environment):
    """Three positions that all appear as state 0. In the second, the two actions are switched."""

    states, actions = 1, 2
    action_names = "left", "right"
    has_goal = True
    reward_range = -1.0, -1.0
    evaluation_episodes = 0  # neither deterministic policy reaches the goal

    def __init__(self, max_episode_steps: TimeLimit) -> None:
        self.max_episode_steps = max_episode_steps
        self.position = np.zeros(1, np.int64)
        returns = _compute_returns(np.linspace(0, 1, 1001), max_episode_steps)
        self.optimal_value, self.random_value = float(returns.max()), float(returns[500])

    def compute_policy_returns(self, probabilities: Floats) -> Floats:
        """Return the expected return for each of `probabilities` [policy] of the last action."""
        return _compute_returns(probabilities, self.max_episode_steps)

    def reset(self, rng: Random) -> int:
        self.position[0] = 0
        return 0

    def step(self, state: int, action: int, rng: Random) -> Outcome:
        moves_right = (action == 1) != (self.position[0] == _SWITCHED_POSITION)
        self.position[0] = max(self.position[0] + (1 if moves_right else -1), 0)
        is_at_goal = self.position[0] == _GOAL_POSITION
        return outcome(0, -1.0, is_at_goal, is_at_goal)


def _compute_returns(right: Floats, time_limit: int) -> Floats:
    """Power the policy's transition matrix, whose last column accumulates the rewards."""
    matrices = np.zeros((len(right), 4, 4))
    matrices[:, 0, 0] = matrices[:, 1, 2] = matrices[:, 2, 1] = 1 - right
    matrices[:, 0, 1] = matrices[:, 1, 0] = right
    matrices[:, :, 3] = -1, -1, -1, 1
    returns: Floats = np.linalg.matrix_power(matrices, time_limit)[:, 0, 3]
    return returns
