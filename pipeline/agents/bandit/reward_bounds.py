"""For agents whose formulas depend on the interval or the scale of the rewards."""

import math

from pipeline.core.environment import Environment
from pipeline.core.task import Task


def get_reward_width(task: Task) -> float:
    """Return the length of the rewards' interval, which is inf if they are unbounded."""
    low, high = task.reward_range
    return high - low


def get_exploration_scale(task: Task) -> float:
    """Return the rewards' noise, up to the spread of the arms' values.

    A bonus beyond that spread only delays the choice among arms that differ by less.
    """
    return min(task.reward_scale.noise, task.reward_scale.spread)


def select_bonus_weight(task: Task, c: float | None, factor: float) -> float:
    """Return `c`, or else half of the rewards' interval, or else `factor` times their scale."""
    if c is not None:
        return c
    width = get_reward_width(task)
    return width / 2 if math.isfinite(width) else factor * get_exploration_scale(task)


def find_unbounded_rewards(env: Environment) -> str | None:
    if env.binary_rewards or all(map(math.isfinite, env.reward_range)):
        return None
    return (
        "it needs bounded rewards, as env=bernoulli has, and this task's reward_range is"
        f" {tuple(env.reward_range)}"
    )
