"""The interface between a linear agent and its feature map."""

from typing import Any, Protocol

from pipeline.core.arrays import Floats, Integers
from pipeline.core.environment import ObservationType
from pipeline.core.errors import InputError
from pipeline.core.task import Task

MAX_ARRAY_SIZE = 20_000_000


class Features(Protocol):
    """Built as `Features(task, **options)`.

    Attributes:
        size: The length of the feature vector.

    Optional members:
        active_count: How many features can be nonzero at once; the default is `size`.
        step_size_scale: Multiplies the agent's step sizes; the default is 1.
        observation_type: "discrete" or "vector"; the default is `select_observation_type(task)`.
    """

    size: int

    def encode_state(self, state: Any, indices: Integers, values: Floats) -> None:
        """Write the features of `state`: feature `indices[i]` has the value `values[i]`.

        Both arrays are [active_count]. A plug-in receives the indices 0, 1, 2, ... and zeros.
        The result must depend on `state` alone.
        """


def select_observation_type(task: Task) -> ObservationType:
    """Return "vector" if the task has coordinates, and not just one-hot codes of its states."""
    is_one_hot = (task.observation_low == 0).all() and (task.observation_high == 1).all()
    return "discrete" if task.states and is_one_hot else "vector"


def get_observation_type(features: Features, task: Task) -> ObservationType:
    return getattr(features, "observation_type", None) or select_observation_type(task)


def get_active_count(features: Features) -> int:
    return int(getattr(features, "active_count", features.size))


def check_size(size: int, subject: str, advice: str, limit: int = MAX_ARRAY_SIZE) -> None:
    """Refuse `size` above `limit`. `subject` is a format string for the size."""
    if size > limit:
        shown = f"{size:,}" if size < 10**15 else "more than 1e15"
        raise InputError(f"{subject.format(shown)}, but at most {limit:,} are allowed: {advice}.")
