import numpy as np

from pipeline.plugin import Environment, compiled, outcome


@compiled
class Docking(Environment):
    """Thrust left or right, to stop near position 0."""

    actions = 2
    observation_size = 2
    observation_low = np.array([-2.0, -1.0])
    observation_high = np.array([2.0, 1.0])
    max_episode_steps = 200
    has_goal = True

    def reset(self, rng):
        return rng.uniform(-2.0, 2.0), 0.0

    def step(self, state, action, rng):
        speed = min(max(state[1] + 0.1 * (2 * action - 1), -1.0), 1.0)
        position = min(max(state[0] + 0.1 * speed, -2.0), 2.0)
        docked = abs(position) < 0.1 and abs(speed) < 0.2
        return outcome((position, speed), reward=-1.0, terminated=docked, success=docked)
