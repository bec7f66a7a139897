"""Digests of built state."""

import copy
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.inputs.code import digests
from pipeline.inputs.code.object_hashing import ObjectHasher

LEAVES = st.none() | st.integers(max_value=0) | st.floats(max_value=1e9) | st.text("ab", max_size=3)
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text("ab"), inner))


def hash_value(value, **options):
    return ObjectHasher(**options).hash_value(value)


@given(VALUES, VALUES)
def test_digests_are_equal_for_copies_and_differ_for_unequal_values(first, second):
    assert hash_value(first) == hash_value(copy.deepcopy(first)) is not None
    assert first == second or hash_value(first) != hash_value(second)


@pytest.mark.parametrize(
    "create",
    [
        lambda number: pd.DataFrame({"name": ["a"], "payout": [number]}),
        lambda number: np.array([[0, number]]).T,
        lambda number: {frozenset({"a", "b", number})},
        np.random.default_rng,
    ],
)
def test_library_objects_are_hashed_by_value(create):
    assert None is not hash_value(create(1)) == hash_value(create(1)) != hash_value(create(2))


def test_a_cycle_has_a_digest_and_a_lock_has_none():
    cycle = []
    cycle.append(cycle)
    assert hash_value(cycle) and hash_value([threading.Lock()]) is None


@pytest.mark.parametrize("convert", [str, lambda path: path])
def test_a_path_has_no_digest_that_creating_its_file_would_change(tmp_path, convert):
    first, second = tmp_path / "first", tmp_path / "second"
    assert hash_value(convert(first)) is None
    first.touch()
    second.touch()
    assert None is not hash_value(convert(first)) != hash_value(convert(second))


def test_no_digest_depends_on_a_secret(monkeypatch):
    monkeypatch.setenv("SERVICE_KEY", "correct-horse")
    assert hash_value({"header": "Bearer correct-horse"}) is None
    for derived in "Y29ycmVjdA==", b"key", 1234, np.array([99, 111]):
        assert hash_value(derived, floats_only=True) is None
    assert hash_value(np.ones(2), floats_only=True)


@given(st.lists(st.binary(max_size=5).filter(lambda line: b"\r" not in line)))
def test_line_ends_do_not_count(tmp_path, lines):
    (path := tmp_path / "data").write_bytes(b"\r\n".join(lines))
    assert digests.hash_file(path) == digests.hash_content(b"\n".join(lines))


def test_line_ends_do_not_count_wherever_a_read_ends(tmp_path):
    """Any read of up to 20 MB ends inside a CRLF in one of these files."""
    for prefix in b"", b"a":
        (path := tmp_path / "data").write_bytes(prefix + b"\r\n" * 10**7)
        assert digests.hash_file(path) == digests.hash_content(prefix + b"\n" * 10**7)
