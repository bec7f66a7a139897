"""Gymnasium's FrozenLake on any map."""

from typing import Annotated

from gymnasium.envs.toy_text.frozen_lake import MAPS
from gymnasium.utils.seeding import np_random
from pydantic import Field

from pipeline.core.components import Options
from pipeline.core.decorators import compiled
from pipeline.core.errors import InputError
from pipeline.envs.maps import MAX_SIDE, MapFormat, is_solvable, parse_rows, read_map
from pipeline.envs.tabular import TabularEnv
from pipeline.inputs.options import Probability, Seed, TimeLimit

LAKE_FORMAT = MapFormat(
    {"S": "start", "F": "frozen", "H": "hole", "G": "goal"}, "H", MAPS, generated_names=("random",)
)
_MAX_SAMPLED_TILES = 3_000_000


@compiled
class FrozenLake(TabularEnv):
    """`rows` is the map in use. `resolve_options` derives it from the first four options."""

    def __init__(
        self,
        map: object,
        size: Annotated[int, Field(ge=2, le=MAX_SIDE)],
        frozen_probability: Annotated[float, Field(gt=0, le=1)],
        map_seed: Seed,
        slippery: bool,
        success_rate: Probability,
        goal_reward: float,
        hole_reward: float,
        step_reward: float,
        max_episode_steps: TimeLimit | None,
        rows: Annotated[list[str], Field(min_length=1, max_length=MAX_SIDE)] | None = None,
    ) -> None:
        rows = rows or _resolve_map(map, size, frozen_probability, map_seed)
        kwargs = {
            # Gymnasium reads one-letter rows as a flat array unless each is a list.
            "desc": [list(row) for row in rows],
            "is_slippery": slippery,
            "success_rate": success_rate,
            "reward_schedule": (goal_reward, hole_reward, step_reward),
        }
        super().__init__("FrozenLake-v1", max_episode_steps or _compute_time_limit(rows), kwargs)
        self.unused_options = {}
        if map != "random":
            for name in "size", "frozen_probability", "map_seed":
                self.unused_options[name] = "it applies only with env.map=random"
        if not slippery:
            self.unused_options["success_rate"] = "it applies only with env.slippery=true"

    @staticmethod
    def resolve_options(options: Options, explicit_keys: set[str]) -> Options:
        """Resolve the map and the time limit, so that the stored config needs no file."""
        if explicit_keys >= {"map", "rows"}:
            raise InputError("env.rows replaces env.map: set only env.map.")
        if options["rows"]:
            rows = parse_rows(options["rows"], "env.rows", LAKE_FORMAT)
        else:
            names = "map", "size", "frozen_probability", "map_seed"
            rows = _resolve_map(*(options[name] for name in names))
        limit = options["max_episode_steps"] or _compute_time_limit(rows)
        return {**options, "rows": rows, "max_episode_steps": limit}


def _resolve_map(source: object, size: int, frozen_probability: float, seed: int) -> list[str]:
    if source == "random":
        return generate_map(size, frozen_probability, seed)
    return read_map(source, LAKE_FORMAT)


def generate_map(size: int, frozen_probability: float, seed: int) -> list[str]:
    """Return the map of Gymnasium's `generate_random_map`, with a bound on the attempts."""
    rng, _ = np_random(seed)
    attempt_count = min(10_000, _MAX_SAMPLED_TILES // size**2)
    for _ in range(attempt_count):
        board = rng.choice(["F", "H"], (size, size), p=[frozen_probability, 1 - frozen_probability])
        board[0, 0], board[-1, -1] = "S", "G"
        rows: list[str] = board.view(f"U{size}").ravel().tolist()
        if is_solvable(rows, LAKE_FORMAT.obstacle):
            return rows
    raise InputError(
        f"env.frozen_probability={frozen_probability} gave no solvable map of env.size={size} in"
        f" {attempt_count:,} attempts. Raise it (0.65 or more suits any size), or lower the size."
    )


def _compute_time_limit(rows: list[str]) -> int:
    """Gymnasium's limits for its two maps; beyond them, the same steps per tile as at 8x8."""
    tile_count = len(rows) * len(rows[0])
    return 100 if tile_count < 64 else 200 * tile_count // 64
