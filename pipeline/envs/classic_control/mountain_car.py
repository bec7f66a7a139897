"""Mountain car (Moore, 1990), with the constants of MountainCar-v0.

The state is (position, velocity), in Gymnasium's units.
"""

from collections.abc import Sequence

import numpy as np

from pipeline.core.arrays import Random
from pipeline.core.capabilities import ArrayNamespace, Component, Dynamics, State
from pipeline.core.decorators import compiled
from pipeline.core.environment import Outcome, outcome
from pipeline.envs.classic_control.base import ClassicControl, clip_value, observe_state

MIN_POSITION, MAX_POSITION, GOAL_POSITION = -1.2, 0.6, 0.5
MAX_SPEED = 0.07
FORCE, GRAVITY = 0.001, 0.0025


def initialize_state(uniforms: Sequence[Component]) -> State:
    """The car is at rest, at a position that is uniform on [-0.6, -0.4)."""
    return 0.2 * uniforms[0] - 0.6, 0.0 * uniforms[0]


def advance_state(
    state: State, action: Component, xp: ArrayNamespace
) -> tuple[State, Component, Component]:
    """Action 0 accelerates left, 1 coasts, and 2 accelerates right."""
    position, velocity = state
    acceleration = (action - 1.0) * FORCE - GRAVITY * xp.cos(3.0 * position)
    velocity = clip_value(velocity + acceleration, -MAX_SPEED, MAX_SPEED, xp)
    position = clip_value(position + velocity, MIN_POSITION, MAX_POSITION, xp)
    # The left wall is inelastic: the lower bound on the velocity is 0 there.
    velocity = xp.maximum(velocity, MAX_SPEED * xp.sign(MIN_POSITION - position))
    return (position, velocity), -1.0, (position >= GOAL_POSITION) & (velocity >= 0.0)


@compiled
class MountainCar(ClassicControl):
    gymnasium_id = "MountainCar-v0"
    gymnasium_time_limit = 200
    reward_threshold = -110.0
    actions = 3
    has_goal = True
    reward_range = (-1.0, -1.0)
    state_size = 2
    observation_names = "position", "velocity"
    observation_bounds = ((MIN_POSITION, MAX_POSITION), (-MAX_SPEED, MAX_SPEED))

    def get_dynamics(self) -> Dynamics:
        return Dynamics(1, initialize_state, advance_state, observe_state)

    def reset(self, rng: Random) -> State:
        state = initialize_state((rng.random(),))
        self.store_state(state)
        return state

    def step(self, state: object, action: int, rng: Random) -> Outcome:
        current = self.physical_state[0], self.physical_state[1]
        next_state, reward, terminated = advance_state(current, float(action), np)
        self.store_state(next_state)
        return outcome(next_state, reward, terminated, terminated)
