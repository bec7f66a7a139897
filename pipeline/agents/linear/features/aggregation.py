"""State aggregation (section 9.3)."""

from typing import Annotated

from pydantic import Field

from pipeline.agents.linear.features.interface import check_size
from pipeline.agents.linear.features.scaling import EDGE_TOLERANCE, Bound, ScaledFeatures
from pipeline.core.arrays import Floats, Integers
from pipeline.core.decorators import compiled
from pipeline.core.environment import Observation
from pipeline.core.task import Task


@compiled
class StateAggregation(ScaledFeatures):
    """One feature for each cell of a grid with `groups` equal intervals in each dimension."""

    active_count = 1

    def __init__(
        self, task: Task, groups: Annotated[int, Field(ge=1)], low: Bound = None, high: Bound = None
    ) -> None:
        super().__init__(task, low, high)
        dimensions = self.scaler.dimensions
        self.groups, self.size = groups, groups**dimensions
        subject = f"features.groups={groups} in {dimensions} dimensions gives {{}} features"
        check_size(self.size, subject, "use fewer groups")

    def encode_state(self, state: Observation, indices: Integers, values: Floats) -> None:
        point, cell = self.scaler.refresh_point(state), 0
        for dimension in range(len(point)):
            group = int(point[dimension] * self.groups + EDGE_TOLERANCE)
            cell = cell * self.groups + min(group, self.groups - 1)
        indices[0], values[0] = cell, 1.0
