"""Prioritized sweeping (section 8.4)."""

import math
from typing import Annotated, Unpack

import numpy as np
from pydantic import Field

from pipeline.agents.tabular.dyna import MAX_PLANNING_STEPS, PlanningAgent, PlanningOptions
from pipeline.agents.tabular.priority_queue import PriorityQueue
from pipeline.core.agent import Transition
from pipeline.core.arrays import Random
from pipeline.core.decorators import compiled
from pipeline.core.task import Task
from pipeline.inputs.options import NonNegative


@compiled
class PrioritizedSweeping(PlanningAgent):
    """Updates the pairs with the largest errors first, and then queues their predecessors.

    An update is the expectation over the model's outcomes. The outcomes that lead to one state
    form a linked list, whose nodes are `slot * pair_count + pair` and whose end is -1.

    Attributes:
        first_nodes: The head of each list [state].
        next_nodes: Each node's successor in its list.
        node_states: The state whose list holds each node, or -1.
    """

    def __init__(
        self,
        task: Task,
        planning_steps: Annotated[int, Field(ge=1, le=MAX_PLANNING_STEPS)],
        threshold: NonNegative,
        **options: Unpack[PlanningOptions],
    ) -> None:
        super().__init__(task, **options)
        self.planning_steps, self.threshold = planning_steps, threshold
        self.pair_count = task.states * task.actions
        self.queue = PriorityQueue(self.pair_count)
        self.first_nodes = np.full(task.states, -1, np.int32)
        self.next_nodes = np.full(self.model.counts.size, -1, np.int32)
        self.node_states = np.full(self.model.counts.size, -1, np.int32)

    def learn(self, step: Transition, rng: Random) -> None:
        pair = step.state * self.model.action_count + step.action
        slot = self.model.record_transition(step, rng)
        self.link_node(slot * self.pair_count + pair, self.model.next_states[slot, pair])
        self.queue_pair(pair)
        self.backup_count[0] += 1
        for _ in range(self.planning_steps):
            if self.queue.size[0] == 0:
                break
            pair = self.queue.pop_item()
            state, action = self.model.split_pair(pair)
            self.apply_target(state, action, self.compute_expected_target(pair), step.episode)
            self.backup_count[0] += 1
            node = self.first_nodes[state]
            while node >= 0:
                self.queue_pair(int(node) % self.pair_count)
                node = self.next_nodes[node]

    def compute_expected_target(self, pair: int) -> float:
        target = 0.0
        for slot in range(self.model.outcome_counts[pair]):
            probability = self.model.counts[slot, pair] / self.model.visit_counts[pair]
            target += probability * self.compute_outcome_target(slot, pair)
        return target

    def queue_pair(self, pair: int) -> None:
        value = self.values[self.model.split_pair(pair)]
        priority = abs(self.compute_expected_target(pair) - value)
        if priority > self.threshold and value != -math.inf:
            self.queue.push_item(pair, priority)

    def link_node(self, node: int, state: int) -> None:
        """Move `node` to the list of `state`."""
        old_state = self.node_states[node]
        if old_state == state:
            return
        if old_state >= 0:
            previous = self.first_nodes[old_state]
            if previous == node:
                self.first_nodes[old_state] = self.next_nodes[node]
            else:
                while self.next_nodes[previous] != node:
                    previous = self.next_nodes[previous]
                self.next_nodes[previous] = self.next_nodes[node]
        self.next_nodes[node], self.node_states[node] = self.first_nodes[state], state
        self.first_nodes[state] = node
