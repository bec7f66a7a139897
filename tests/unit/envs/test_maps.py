from functools import partial

import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.errors import InputError
from pipeline.envs import maps
from pipeline.envs.frozenlake import LAKE_FORMAT, generate_map

ROWS = ["SFFF", "FHFH", "FFFG"]
read_map = partial(maps.read_map, map_format=LAKE_FORMAT)


@given(st.integers(2, 12), st.sampled_from([0.7, 0.9]), st.integers(0, 1000))
def test_random_maps_match_gymnasium(size, frozen_probability, seed):
    expected = generate_random_map(size, frozen_probability, seed)
    assert generate_map(size, frozen_probability, seed) == expected


@given(
    st.sampled_from(["\n", "\r\n", "\r", " \n\n", "\t\r\n"]),
    st.sampled_from(["", " ", ",", ", ", "\t", ";", "|", "\xa0"]),
    st.sampled_from([str.upper, str.lower]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_file_formatting_does_not_change_the_map(tmp_path, line_ending, separator, case, encoding):
    text = line_ending.join(separator.join(row) for row in ROWS) + line_ending
    (tmp_path / "map.txt").write_bytes(case(text).encode(encoding))
    assert read_map(str(tmp_path / "map.txt")) == ROWS


@pytest.mark.parametrize(
    "text",
    [
        '["SFFF", "FHFH", "FFFG"]',
        '[\n  "SFFF", "FHFH",\n  "FFFG",\n]',
        "desc = ('SFFF', 'FHFH', 'FFFG')  # 3x4",
        "[\u201cSFFF\u201d, \u201cFHFH\u201d, \u201cFFFG\u201d]",
        "map:\n- SFFF\n- FHFH\n- FFFG",
        "SFFF\nFHFH\nFFFG\n",
        "```text\n// my lake\nSFFF\nFHFH\nFFFG\n```",
        "SF FF\nFH FH\nFF FG",
        "SFFF FHFH FFFG",
        "SFFF,FHFH,FFFG",
        "SFFF/FHFH/FFFG",
        str([list(row) for row in ROWS]),
        str(np.asarray(ROWS, dtype="c")),
    ],
)
def test_list_and_block_notations_give_the_same_rows(tmp_path, text):
    (tmp_path / "map.txt").write_text(text, encoding="utf-8")
    assert read_map("map.txt") == ROWS
    assert read_map(text + "\n") == ROWS


def test_option_values_that_hold_the_map():
    assert read_map("SFFF FHFH FFFG") == read_map([list(row) for row in ROWS]) == ROWS
    assert read_map("S,F,G") == ["SFG"]
    assert read_map(["S", "F", "G"]) == ["S", "F", "G"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("SFF\nFXG", "line 2 has the tile 'X'"),
        ("SFF\n\nFG", "line 3 has 2 tiles, but the first row has 3"),
        ("SFF\n#FF\nFFG", "line 2 has the tile '#'"),
        (["SH", "HG"], "unsolvable"),
        (["FG"], "no start"),
        ("missing.txt", "cannot be read"),
        (4, "a list of rows"),
    ],
)
def test_invalid_maps_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        read_map(source)
