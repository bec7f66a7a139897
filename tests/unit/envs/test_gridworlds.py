from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.config.schema.run_config import RunConfig
from pipeline.core.capabilities import count_steps_to_goal
from pipeline.core.errors import InputError
from pipeline.core.metric_recorder import pop_episode_value
from pipeline.envs import MaximizationBias, WindyGridworld
from pipeline.envs.maps import read_map
from pipeline.envs.maze import MAZE_FORMAT
from tests.helpers import compose_config, plan_jobs

LEFT, DOWN, RIGHT, UP = range(4)


def create_maze(options=""):
    return compose_config(f"env=maze {options}").make_env()


@pytest.mark.parametrize(
    ("tile", "action", "expected"),
    [((3, 2), RIGHT, (3, 3)), ((3, 8), LEFT, (2, 7)), ((1, 6), UP, (0, 6)), ((6, 7), DOWN, (5, 7))],
)
def test_the_wind_of_the_starting_column_applies(tile, action, expected):
    result = WindyGridworld(False, 100).step(10 * tile[0] + tile[1], action, None)
    assert (divmod(result.next_state, 10), result.reward) == (expected, -1)


@pytest.mark.parametrize("actions", [1, 2, 10])
def test_maximization_bias_masks(actions):
    env = MaximizationBias(actions)
    assert [env.get_action_mask(state).sum() for state in (0, 1)] == [2, actions]


@pytest.mark.parametrize(
    ("options", "tile_count", "path_length"),
    [("", 47, 14), ("env.resolution=2", 188, 27), ("env.resolution=[1,2]", 94, 22)],
)
def test_maze_sizes(options, tile_count, path_length):
    env = create_maze(options)
    assert (env.get_grid_layout().tiles != "W").sum() == tile_count
    assert count_steps_to_goal(env.get_transition_model()) == path_length


@pytest.mark.parametrize(
    ("name", "step", "expected"), [("blocking", 1000, [35, 44]), ("shortcut", 3000, [44, 35])]
)
def test_the_map_changes_after_exactly_change_step_steps(name, step, expected):
    env = create_maze(f"env.map={name}")
    frozen = env.create_evaluation_copy()
    states = [env.step(44, UP, None).next_state for _ in range(step + 1)]
    assert states == [expected[0]] * step + [expected[1]]
    assert {frozen.step(44, UP, None).next_state for _ in states} == {expected[0]}
    assert env.create_evaluation_copy().step(44, UP, None).next_state == expected[1]
    assert env.get_transition_model() is None


def test_a_named_map_can_be_kept_unchanged():
    env = create_maze("env.map=blocking env.changed_map=null")
    assert count_steps_to_goal(env.get_transition_model()) == 10


@pytest.mark.parametrize(
    "text", ["SFW\nWFG", "s.#\r\n#.g\r\n", "\ufeff# my maze\nS . #\n# . G", '["S.#", "#.G"]']
)
def test_map_notations(tmp_path, text):
    (tmp_path / "maze.txt").write_bytes(text.encode())
    assert read_map("maze.txt", MAZE_FORMAT) == ["SFW", "WFG"]


def test_the_stored_config_needs_no_file(tmp_path):
    files = {tmp_path / "a.txt": "SFG\nFFF", tmp_path / "b.txt": "SWG\nFFF"}
    for path, text in files.items():
        path.write_text(text)
    (job,) = plan_jobs("env=maze env.map=a.txt env.changed_map=b.txt env.change_step=1")
    for path in files:
        path.unlink()
    env = RunConfig.from_dict(job.config).make_env()
    assert [env.step(0, RIGHT, None).next_state for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("env.map=[SWG]", "walls block every path"),
        ("env.map=[SHG]", "has the tile 'H'"),
        ("env.map=[SSG]", "one start"),
        ("env.map=blockng", "blocking"),
        ("env.change_step=5", "set both"),
        ("env.changed_map=dyna", "set both"),
        ("env.changed_map=blocking env.change_step=5", "only walls"),
        ("env.changed_map=missing.txt env.change_step=5", "env.changed_map=missing.txt"),
        ("env.map=shortcut env.path_tolerance=0", "as the map changes"),
        ("env.resolution=30", "at most 200 tiles"),
    ],
)
def test_invalid_mazes_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        create_maze(options)


@pytest.mark.parametrize(
    ("policy", "tolerance", "expected"),
    [
        ({0: [RIGHT], 1: [RIGHT]}, 0, True),
        ({0: [RIGHT], 1: [RIGHT, LEFT]}, 9, False),
        ({0: [RIGHT]}, 9, False),
        ({0: [RIGHT, DOWN], 1: [RIGHT], 3: [RIGHT], 4: [RIGHT], 5: [UP]}, 0.9, False),
        ({0: [RIGHT, DOWN], 1: [RIGHT], 3: [RIGHT], 4: [RIGHT], 5: [UP]}, 1, True),
    ],
)
def test_updates_are_counted_until_every_greedy_path_is_short(policy, tolerance, expected):
    env = create_maze(f"env.map=[SFG,FFF] env.path_tolerance={tolerance}")
    values = np.zeros((6, 4))
    for state, actions in policy.items():
        values[state, actions] = 1
    for count in 7, 12:
        env.measure_agent(SimpleNamespace(values=values, backup_count=[count]))
    metrics = env.path_monitor.solved, env.path_monitor.updates_until_solved
    results = [pop_episode_value(m.accumulators, 0, m.reduction_code) for m in metrics]
    assert results == [expected, 7 if expected else 12]
