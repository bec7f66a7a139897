"""The windy gridworld (example 6.5 and exercise 6.9)."""

import numpy as np

from pipeline.core.capabilities import GridLayout
from pipeline.core.decorators import compiled
from pipeline.envs.grid_env import DIAGONAL_MOVES, MOVES, GridEnv, compute_successors
from pipeline.inputs.options import TimeLimit

_WIND = np.array([0, 0, 0, 1, 1, 1, 2, 2, 1, 0])


@compiled
class WindyGridworld(GridEnv):
    """A 7x10 grid whose middle columns shift each move upward. Every step has the reward -1."""

    def __init__(self, king_moves: bool, max_episode_steps: TimeLimit) -> None:
        tiles = np.full((7, len(_WIND)), "F")
        tiles[3, 0], tiles[3, 7] = "S", "G"
        layout = GridLayout(tiles, MOVES + DIAGONAL_MOVES if king_moves else MOVES)
        super().__init__(layout, compute_successors(layout, _WIND), (-1, -1), max_episode_steps)
