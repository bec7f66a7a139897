"""Cart-pole balancing (Barto, Sutton and Anderson, 1983), with the constants of CartPole-v1.

The state is (position [m], velocity [m/s], angle [rad], angular velocity [rad/s]).
"""

import math
from collections.abc import Sequence

import numpy as np

from pipeline.core.arrays import Random
from pipeline.core.capabilities import ArrayNamespace, Component, Dynamics, State
from pipeline.core.decorators import compiled
from pipeline.core.environment import Outcome, outcome
from pipeline.envs.classic_control.base import ClassicControl, observe_state

GRAVITY = 9.8
POLE_MASS, TOTAL_MASS = 0.1, 1.1
HALF_LENGTH = 0.5
POLE_MOMENT = POLE_MASS * HALF_LENGTH
FORCE = 10.0
TIME_STEP = 0.02
MAX_POSITION, MAX_ANGLE = 2.4, 12 * 2 * math.pi / 360


def initialize_state(uniforms: Sequence[Component]) -> State:
    """Each component is uniform on [-0.05, 0.05)."""
    a, b, c, d = uniforms
    return 0.1 * a - 0.05, 0.1 * b - 0.05, 0.1 * c - 0.05, 0.1 * d - 0.05


def advance_state(
    state: State, action: Component, xp: ArrayNamespace
) -> tuple[State, Component, Component]:
    """One Euler step. Action 0 pushes left, and 1 pushes right."""
    position, velocity, angle, angular_velocity = state
    cosine, sine = xp.cos(angle), xp.sin(angle)
    force = (2.0 * action - 1.0) * FORCE
    drive = (force + POLE_MOMENT * (angular_velocity * angular_velocity) * sine) / TOTAL_MASS
    angular_acceleration = (GRAVITY * sine - cosine * drive) / (
        HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * (cosine * cosine) / TOTAL_MASS)
    )
    acceleration = drive - POLE_MOMENT * angular_acceleration * cosine / TOTAL_MASS
    next_state = (
        position + TIME_STEP * velocity,
        velocity + TIME_STEP * acceleration,
        angle + TIME_STEP * angular_velocity,
        angular_velocity + TIME_STEP * angular_acceleration,
    )
    terminated = (abs(next_state[0]) > MAX_POSITION) | (abs(next_state[2]) > MAX_ANGLE)
    return next_state, 1.0, terminated


@compiled
class CartPole(ClassicControl):
    gymnasium_id = "CartPole-v1"
    gymnasium_time_limit = 500
    reward_threshold = 475.0
    actions = 2
    reward_range = (1.0, 1.0)
    state_size = 4
    # Features need finite bounds, and Gymnasium's velocities have none. Termination limits them.
    observation_bounds = ((-2.6, 2.6), (-7.0, 7.0), (-0.3, 0.3), (-4.5, 4.5))

    def get_dynamics(self) -> Dynamics:
        return Dynamics(4, initialize_state, advance_state, observe_state)

    def reset(self, rng: Random) -> State:
        state = initialize_state((rng.random(), rng.random(), rng.random(), rng.random()))
        self.store_state(state)
        return state

    def step(self, state: object, action: int, rng: Random) -> Outcome:
        stored = self.physical_state
        current = stored[0], stored[1], stored[2], stored[3]
        next_state, reward, terminated = advance_state(current, float(action), np)
        self.store_state(next_state)
        return outcome(next_state, reward, terminated)
