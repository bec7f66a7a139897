"""One-hot features, with which a linear agent is a table."""

from pipeline.core.arrays import Floats, Integers
from pipeline.core.decorators import compiled
from pipeline.core.errors import InputError
from pipeline.core.task import Task


@compiled
class TabularFeatures:
    """One feature for each numbered state."""

    observation_type = "discrete"
    active_count = 1

    def __init__(self, task: Task) -> None:
        if not task.states:
            raise InputError(
                "features=tabular needs numbered states, but the observations are"
                f" {task.observation_size} real numbers: set features=tiles, aggregation, fourier"
                " or polynomial."
            )
        self.size = task.states
        self.unused_options: dict[str, str] = {}

    def encode_state(self, state: int, indices: Integers, values: Floats) -> None:
        indices[0], values[0] = state, 1.0
