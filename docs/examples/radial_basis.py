import itertools
import math

import numpy as np

from pipeline.plugin import Bound, Positive, compiled, create_scaler, shared


@compiled
class RadialBasis:
    """Gaussians around the points of a regular grid (Sutton & Barto, section 9.5.5)."""

    def __init__(self, task, points: int, width: Positive, low: Bound, high: Bound):
        self.scaler = create_scaler(task, low, high)
        grid = itertools.product(np.linspace(0, 1, points), repeat=self.scaler.dimensions)
        self.centers = shared(np.array(list(grid)))
        self.size = len(self.centers)
        self.width = width

    def encode_state(self, state, indices, values):
        point = self.scaler.scale_state(state)
        for feature in range(self.size):
            squared_distance = 0.0
            for dimension in range(len(point)):
                squared_distance += (point[dimension] - self.centers[feature, dimension]) ** 2
            values[feature] = math.exp(-squared_distance / (2 * self.width**2))
