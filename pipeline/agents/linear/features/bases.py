"""The polynomial and Fourier bases (sections 9.5.1 and 9.5.2).

Each has a feature for every vector c of integers from 0 to `order`. The digits of a feature's
index in base `order + 1` are its c, with the first dimension as the lowest digit.
"""

import math
from typing import Annotated

from pydantic import Field

from pipeline.agents.linear.features.interface import check_size
from pipeline.agents.linear.features.scaling import Bound, ScaledFeatures
from pipeline.core.arrays import Floats, Integers
from pipeline.core.decorators import compiled
from pipeline.core.environment import Observation
from pipeline.core.task import Task

_MAX_DENSE_SIZE = 100_000  # every step computes all of them


class ProductBasis(ScaledFeatures):
    def __init__(
        self, task: Task, order: Annotated[int, Field(ge=0)], low: Bound = None, high: Bound = None
    ) -> None:
        super().__init__(task, low, high)
        dimensions = self.scaler.dimensions
        self.order, self.size = order, (order + 1) ** dimensions
        self.active_count = self.size
        subject = f"features.order={order} in {dimensions} dimensions gives {{}} features"
        check_size(self.size, subject, "use a lower order", _MAX_DENSE_SIZE)


@compiled
class PolynomialBasis(ProductBasis):
    """The products of s[i] ** c[i] over the coordinates s[i] in [0, 1]."""

    def encode_state(self, state: Observation, indices: Integers, values: Floats) -> None:
        point, stride = self.scaler.refresh_point(state), 1
        indices[0], values[0] = 0, 1.0
        for dimension in range(len(point)):
            for index in range(stride, stride * (self.order + 1)):
                indices[index], values[index] = index, values[index - stride] * point[dimension]
            stride *= self.order + 1


@compiled
class FourierBasis(ProductBasis):
    """cos(pi * c . s), for the coordinates s in [0, 1]."""

    def encode_state(self, state: Observation, indices: Integers, values: Floats) -> None:
        point, stride = self.scaler.refresh_point(state), 1
        values[0] = 0.0
        for dimension in range(len(point)):
            for index in range(stride, stride * (self.order + 1)):
                values[index] = values[index - stride] + point[dimension]
            stride *= self.order + 1
        for index in range(self.size):
            indices[index], values[index] = index, math.cos(math.pi * values[index])
