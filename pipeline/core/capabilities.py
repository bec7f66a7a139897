"""What an environment may offer besides `reset` and `step`."""

from typing import NamedTuple

import numpy as np

from pipeline.core.protocols import Array, Booleans, Floats, Integers


class TransitionModel(NamedTuple):
    """A task's complete dynamics. Branches that pad a row have probability 0."""

    probabilities: Floats  # [state, action, branch]
    next_states: Integers  # [state, action, branch]
    rewards: Floats  # [state, action, branch]; the expected reward if it is random
    terminal: Booleans  # [state, action, branch]
    goal: Booleans  # [state, action, branch]
    start_probabilities: Floats  # [state]
    horizon: int  # the time limit, in steps
    action_masks: Booleans | None = None  # [state, action]; None allows every action


class GridLayout(NamedTuple):
    """States as squares of a grid, numbered row by row."""

    tiles: Array  # [row, column]: S (start), F (free), H (hole), G (goal) or W (wall)
    moves: list[tuple[int, int]]  # (right, down) for each action


def count_steps_to_goal(model: TransitionModel) -> int | None:
    """Return the length of the shortest possible path to a goal, or None if there is none."""
    is_possible = model.probabilities > 0
    is_visited = model.start_probabilities > 0
    frontier, steps = np.flatnonzero(is_visited), 1
    while len(frontier):
        if (model.goal[frontier] & is_possible[frontier]).any():
            return steps
        continues = is_possible[frontier] & ~model.terminal[frontier]
        reached = np.unique(model.next_states[frontier][continues])
        frontier, steps = reached[~is_visited[reached]], steps + 1
        is_visited[frontier] = True
    return None
