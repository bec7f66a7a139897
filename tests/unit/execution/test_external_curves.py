from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.budget import Budget
from pipeline.core.errors import InputError
from pipeline.execution.external import curves
from pipeline.execution.external.logs import read_logs


def read_curves(text, budget):
    Path("a.csv").write_text(text)
    logs = curves.renumber_steps(read_logs(Path("a.csv")), budget.count)
    curves.check_coverage(logs, budget, lambda: 0)
    return curves.create_curves(logs[0], budget, curves.declare_schema(logs)).tolist()


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 6)), min_size=1), st.data())
def test_a_step_carries_its_episode_or_the_last_finished_one(episodes, data):
    lengths = [length for _, length in episodes]
    step_count = data.draw(st.integers(lengths[0], sum(lengths) + max(lengths) - 1))
    expected = []
    for reward, length in episodes:
        if len(expected) + length > step_count:
            break
        expected += [reward] * length
    expected += expected[-1:] * (step_count - len(expected))
    text = "r,l,t\n" + "".join(f"{reward},{length},0\n" for reward, length in episodes)
    assert read_curves(text, Budget("steps", step_count))[0] == expected


def test_an_episode_budget_keeps_the_first_episodes():
    text = "r,l,t,is_success\n1,4,0,FALSE\n2,5,0,True\n3,6,0,True\n"
    assert read_curves(text, Budget("episodes", 2)) == [[1, 2], [0, 1], [4, 5]]


@pytest.mark.parametrize(
    ("steps", "row_count", "expected"),
    [
        ([1, 2, 3], 3, [7, 8, 9]),
        ([0, 1, 2], 3, [7, 8, 9]),
        ([0, 1, 2], 2, [8, 9]),
        ([0, 2, 5], 6, [8, 8, 9, 9, 9, 9]),
    ],
)
def test_a_value_holds_since_the_previous_point(steps, row_count, expected):
    text = "step,value\n" + "".join(f"{s},{v}\n" for v, s in enumerate(steps, 7))
    assert read_curves(text, Budget("steps", row_count)) == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step,value\n1,1\n1,2\n", "line 3: '1' .* is repeated"),
        ("step,value\n1,1\n2,\n", "line 3: .* not a finite number"),
        ("step,value\n1.5,1\n", "not a whole number"),
        ("step,value\n1,1\n", "has only 1 steps"),
        ("x,y\n1,1\n", "needs the columns"),
        ("r,l,t\n1,0,0\n", "not a whole number from 1"),
    ],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_curves(text, Budget("steps", 2))
