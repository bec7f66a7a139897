"""For agents whose formulas assume rewards within a known interval."""

import math

from pipeline.core.environment import Environment
from pipeline.core.task import Task


def get_reward_width(task: Task) -> float:
    """Return the length of the rewards' interval, which is inf if they are unbounded."""
    low, high = task.reward_range
    return high - low


def find_unbounded_rewards(env: Environment) -> str | None:
    if env.binary_rewards or all(map(math.isfinite, env.reward_range)):
        return None
    return (
        "it needs bounded rewards, as env=bernoulli has, and this task's reward_range is"
        f" {tuple(env.reward_range)}"
    )
