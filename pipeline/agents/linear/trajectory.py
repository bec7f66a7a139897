"""The feature vectors of the current state, and of the steps that wait for their update."""

import math

import numpy as np

from pipeline.agents.linear.features.interface import Features, check_size, get_active_count
from pipeline.agents.linear.features.table import compute_sparse_dot
from pipeline.core.agent import Transition
from pipeline.core.arrays import Floats
from pipeline.core.components import is_plugin
from pipeline.core.decorators import compiled
from pipeline.core.environment import Observation
from pipeline.core.errors import RunError

# Entries of FeatureTrajectory.cursor.
_OLDEST, _CURRENT, _COUNT, _IS_ENCODED = range(4)


@compiled
class FeatureTrajectory:
    """A ring buffer of up to `capacity` steps and the state after them, each encoded once."""

    def __init__(self, features: Features, capacity: int) -> None:
        self.capacity, self.checks_features = capacity, is_plugin(features)
        shape = capacity + 1, get_active_count(features)
        subject = f"The features of {capacity:,} steps have {{}} values"
        advice = "lower env.max_episode_steps or agent.n, or use fewer active features"
        check_size(capacity * shape[1], subject, advice)
        self.indices, self.values = np.zeros(shape, np.int64), np.zeros(shape)
        self.actions = np.zeros(capacity + 1, np.int64)
        self.rewards, self.returns = np.zeros(capacity + 1), np.zeros(capacity + 1)
        self.cursor = np.zeros(4, np.int64)

    def get_count(self) -> int:
        return int(self.cursor[_COUNT])

    def get_current_slot(self) -> int:
        return int(self.cursor[_CURRENT])

    def get_next_slot(self, slot: int) -> int:
        return slot + 1 if slot < self.capacity else 0

    def fill_slot(self, features: Features, state: Observation, slot: int) -> None:
        indices, values = self.indices[slot], self.values[slot]
        for entry in range(len(indices) if self.checks_features else 0):
            indices[entry], values[entry] = entry, 0.0
        features.encode_state(state, indices, values)
        # The built-in compiled code checks no index.
        for entry in range(len(indices) if self.checks_features else 0):
            if not 0 <= indices[entry] < features.size:
                raise RunError("features.encode_state wrote an index outside 0 to size - 1.")
            if not abs(values[entry]) < math.inf:
                raise RunError("features.encode_state wrote a value that is NaN or infinite.")

    def encode_current(self, features: Features, state: Observation) -> int:
        """Return the slot of the current state. Only an episode's first state is not yet in it."""
        slot = self.get_current_slot()
        if not self.cursor[_IS_ENCODED]:
            self.fill_slot(features, state, slot)
            self.cursor[_IS_ENCODED] = 1
        return slot

    def encode_temporarily(self, features: Features, state: Observation) -> int:
        """Encode a state outside the trajectory, and return its slot, which is otherwise free."""
        slot = self.get_next_slot(self.get_current_slot())
        self.fill_slot(features, state, slot)
        return slot

    def append_step(self, features: Features, step: Transition) -> None:
        """Store `step`. Unless it is terminal, the current slot then holds its next state."""
        slot = self.encode_current(features, step.state)
        self.actions[slot], self.rewards[slot] = step.action, step.reward
        next_slot = self.get_next_slot(slot)
        if not step.terminated:
            self.fill_slot(features, step.next_state, next_slot)
        self.cursor[_CURRENT] = next_slot
        self.cursor[_COUNT] += 1
        self.cursor[_IS_ENCODED] = 0 if step.terminated or step.truncated else 1

    def pop_oldest(self) -> int:
        """Remove the oldest step. Its slot, the result, stays valid until the next append."""
        slot = int(self.cursor[_OLDEST])
        self.cursor[_OLDEST] = self.get_next_slot(slot)
        self.cursor[_COUNT] -= 1
        return slot

    def compute_returns(self, final_value: float, discount: float) -> None:
        """Fill `returns` for the stored steps, bootstrapping from the current state's value."""
        slot, total = self.get_current_slot(), final_value
        for _ in range(self.get_count()):
            slot = slot - 1 if slot > 0 else self.capacity
            total = self.rewards[slot] + discount * total
            self.returns[slot] = total

    def compute_dot(self, slot: int, weights: Floats, column: int) -> float:
        return compute_sparse_dot(self.indices[slot], self.values[slot], weights, column)

    def add_features(self, slot: int, weights: Floats, column: int, factor: float) -> None:
        """Add `factor` times the feature vector in `slot` to a column of `weights`."""
        for entry in range(self.indices.shape[1]):
            weights[self.indices[slot, entry], column] += factor * self.values[slot, entry]
