"""A binary max-heap whose priorities can be raised. `heapq` cannot do that, and it allocates."""

import numpy as np

from pipeline.core.decorators import compiled


@compiled
class PriorityQueue:
    """Holds each integer below `capacity` at most once.

    Attributes:
        items: The heap, in its first `size` entries; `priorities` is in the same order.
        positions: Each item's index in the heap, or -1.
    """

    def __init__(self, capacity: int) -> None:
        self.items = np.zeros(capacity, np.int64)
        self.priorities = np.zeros(capacity)
        self.positions = np.full(capacity, -1)
        self.size = np.zeros(1, np.int64)

    def push_item(self, item: int, priority: float) -> None:
        """Insert `item`. If it is queued already, it keeps the higher priority."""
        position = self.positions[item]
        if position < 0:
            position = self.size[0]
            self.size[0] += 1
        elif priority <= self.priorities[position]:
            return
        while position > 0 and self.priorities[(position - 1) // 2] < priority:
            parent = (position - 1) // 2
            self.write_entry(position, self.items[parent], self.priorities[parent])
            position = parent
        self.write_entry(position, item, priority)

    def pop_item(self) -> int:
        """Remove and return the item of the highest priority. The queue must not be empty."""
        first_item = int(self.items[0])
        self.size[0] -= 1
        size, position = self.size[0], 0
        item, priority = self.items[size], self.priorities[size]
        while 2 * position + 1 < size:
            child = 2 * position + 1
            if child + 1 < size and self.priorities[child + 1] > self.priorities[child]:
                child += 1
            if self.priorities[child] <= priority:
                break
            self.write_entry(position, self.items[child], self.priorities[child])
            position = child
        self.write_entry(position, item, priority)
        self.positions[first_item] = -1
        return first_item

    def write_entry(self, position: int, item: int, priority: float) -> None:
        self.items[position], self.priorities[position] = item, priority
        self.positions[item] = position
