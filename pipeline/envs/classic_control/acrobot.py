"""Acrobot swing-up (Sutton, 1996), with the constants of Acrobot-v1.

The state is (angle 1, angle 2 [rad], angular velocity 1, angular velocity 2 [rad/s]). Angle 1 is
measured from the downward vertical, and angle 2 from the first link.
"""

import math
from collections.abc import Sequence

import numpy as np

from pipeline.core.arrays import Random
from pipeline.core.capabilities import ArrayNamespace, Component, Dynamics, State
from pipeline.core.decorators import compiled
from pipeline.core.environment import Outcome, outcome
from pipeline.envs.classic_control.base import ClassicControl, clip_value

GRAVITY = 9.8
TIME_STEP = 0.2
MAX_SPEED_1, MAX_SPEED_2 = 4 * math.pi, 9 * math.pi
GOAL_HEIGHT = 1.0


def initialize_state(uniforms: Sequence[Component]) -> State:
    """Each component is uniform on [-0.1, 0.1)."""
    a, b, c, d = uniforms
    return 0.2 * a - 0.1, 0.2 * b - 0.1, 0.2 * c - 0.1, 0.2 * d - 0.1


def compute_derivative(state: State, torque: Component, xp: ArrayNamespace) -> State:
    """The equations of motion, for links of unit mass, length and moment of inertia."""
    angle_1, angle_2, velocity_1, velocity_2 = state
    cosine, sine = xp.cos(angle_2), xp.sin(angle_2)
    # The mass matrix is [[inertia, coupling], [coupling, 1.25]].
    inertia, coupling = 3.5 + cosine, 1.25 + 0.5 * cosine
    gravity_2 = 0.5 * GRAVITY * xp.sin(angle_1 + angle_2)
    gravity_1 = 1.5 * GRAVITY * xp.sin(angle_1) + gravity_2
    bias_1 = gravity_1 - sine * velocity_2 * (0.5 * velocity_2 + velocity_1)
    bias_2 = gravity_2 + 0.5 * sine * velocity_1 * velocity_1
    ratio = coupling / inertia
    acceleration_2 = (torque + ratio * bias_1 - bias_2) / (1.25 - ratio * coupling)
    acceleration_1 = -(coupling * acceleration_2 + bias_1) / inertia
    return velocity_1, velocity_2, acceleration_1, acceleration_2


def add_scaled(state: State, scale: float, derivative: State) -> State:
    """Return `state + scale * derivative`."""
    return (
        state[0] + scale * derivative[0],
        state[1] + scale * derivative[1],
        state[2] + scale * derivative[2],
        state[3] + scale * derivative[3],
    )


def wrap_angle(angle: Component, xp: ArrayNamespace) -> Component:
    """Return the equivalent angle in [-pi, pi)."""
    return angle - math.tau * xp.floor(angle / math.tau + 0.5)


def advance_state(
    state: State, action: Component, xp: ArrayNamespace
) -> tuple[State, Component, Component]:
    """One fourth-order Runge-Kutta step. Actions 0, 1 and 2 apply the torques -1, 0 and 1."""
    torque = action - 1.0
    k1 = compute_derivative(state, torque, xp)
    k2 = compute_derivative(add_scaled(state, TIME_STEP / 2, k1), torque, xp)
    k3 = compute_derivative(add_scaled(state, TIME_STEP / 2, k2), torque, xp)
    k4 = compute_derivative(add_scaled(state, TIME_STEP, k3), torque, xp)
    slope = add_scaled(add_scaled(add_scaled(k1, 2.0, k2), 2.0, k3), 1.0, k4)
    angle_1, angle_2, velocity_1, velocity_2 = add_scaled(state, TIME_STEP / 6, slope)
    next_state = (
        wrap_angle(angle_1, xp),
        wrap_angle(angle_2, xp),
        clip_value(velocity_1, -MAX_SPEED_1, MAX_SPEED_1, xp),
        clip_value(velocity_2, -MAX_SPEED_2, MAX_SPEED_2, xp),
    )
    clearance = -xp.cos(next_state[0]) - xp.cos(next_state[0] + next_state[1]) - GOAL_HEIGHT
    # The reward is 0 on the step that reaches the goal, and -1 otherwise.
    return next_state, xp.maximum(xp.sign(clearance), 0.0) - 1.0, clearance > 0.0


def compute_observation(state: State, xp: ArrayNamespace) -> State:
    """The cosine and sine of each angle, then both angular velocities."""
    first, second, velocity_1, velocity_2 = state
    return xp.cos(first), xp.sin(first), xp.cos(second), xp.sin(second), velocity_1, velocity_2


@compiled
class Acrobot(ClassicControl):
    gymnasium_id = "Acrobot-v1"
    gymnasium_time_limit = 500
    reward_threshold = -100.0
    actions = 3
    has_goal = True
    reward_range = (-1.0, 0.0)
    state_size = 4
    observation_bounds = (
        *[(-1.0, 1.0)] * 4,
        (-MAX_SPEED_1, MAX_SPEED_1),
        (-MAX_SPEED_2, MAX_SPEED_2),
    )

    def get_dynamics(self) -> Dynamics:
        return Dynamics(4, initialize_state, advance_state, compute_observation)

    def reset(self, rng: Random) -> State:
        state = initialize_state((rng.random(), rng.random(), rng.random(), rng.random()))
        self.store_state(state)
        return compute_observation(state, np)

    def step(self, state: object, action: int, rng: Random) -> Outcome:
        stored = self.physical_state
        current = stored[0], stored[1], stored[2], stored[3]
        next_state, reward, terminated = advance_state(current, float(action), np)
        self.store_state(next_state)
        return outcome(compute_observation(next_state, np), reward, terminated, terminated)
