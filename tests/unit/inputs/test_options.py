import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AfterValidator, Field

from pipeline.core.errors import InputError
from pipeline.inputs.options import Probability, call_constructor, parse_options, parse_value

if TYPE_CHECKING:
    from decimal import Decimal


class Decay(TypedDict):
    shape: Literal["linear", "inverse"]
    start: Probability


class Mode(enum.Enum):
    FAST = "fast"
    EXACT = "exact"


def require_even(number):
    if number % 2:
        raise ValueError("it must be even")
    return number


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (
            Probability | None,
            7,
            "x=7 is not allowed: it must be a finite number from 0 to 1, or null.",
        ),
        (Literal["greedy", "random"], "gredy", "x='gredy' is not known. Did you mean greedy?"),
        (Mode | None, "exakt", "Did you mean exact?"),
        (list[Probability], [0.5, 2], "x[1]=2 is not allowed: it must be a finite number from 0"),
        (dict[str, int], {"a": 1.5}, "x.a=1.5 is not allowed: it must be a whole number."),
        (tuple[int, int], [1], "a list of 2 items"),
        (Annotated[float, Field(gt=0, lt=1)], 1, "a finite number above 0 and below 1."),
        (Annotated[int, AfterValidator(require_even)], 3, "x=3 is not allowed: it must be even."),
        (Probability | Decay, "high", "from 0 to 1, or a mapping with the keys shape, start."),
        (Probability | Decay, {"shape": "lineer", "start": 1}, "x.shape='lineer' is not known."),
        (Probability | Decay, {"shape": "linear"}, "x.start is missing"),
        (Decay, {"shape": "linear", "start": 1, "stat": 1}, "x.stat: there is no such key. Did"),
        (float, float("nan"), "x=nan is not allowed: it must be a finite number."),
        (list[float], [1, True], "x[1]=True is not allowed"),
        (str, 3.10, "put it in quotes"),
        (bool, 2, "true or false"),
        (int, None, "x=null is not allowed"),
    ],
)
def test_an_invalid_value_is_refused_with_its_key_and_the_allowed_values(
    annotation, value, message
):
    with pytest.raises(InputError) as error:
        parse_value("x", annotation, value)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (int, 1e4, 10000),
        (int, "500", 500),
        (float, 1.0, 1),
        (float, 1e20, 1e20),
        (list[float] | None, [1.0, 0.5], [1, 0.5]),
        (str, 2026, "2026"),
        (bool, "no", False),
        (Mode, "fast", "fast"),
        (Probability | Decay, {"start": 1.0, "shape": "linear"}, {"shape": "linear", "start": 1}),
        # The constructor could tell 1.0 from 1 in these.
        (dict[str, Any] | None, {"a": {1: 2.0, 3: float("inf")}}, {"a": {1: 2.0, 3: float("inf")}}),
        (int | float, 1.0, 1.0),
        (np.ndarray | None, [1.0], [1.0]),
    ],
)
def test_a_valid_value_becomes_canonical_plain_data(annotation, value, expected):
    assert repr(parse_value("x", annotation, value)) == repr(expected)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_the_canonical_form_is_stable_and_keeps_the_value(numbers):
    canonical = parse_value("x", list[float], numbers)
    assert canonical == numbers
    assert repr(parse_value("x", list[float], canonical)) == repr(canonical)


def create_options(
    rate: Probability | None,
    weights: list[float],
    shape: tuple[int, int],
    mode: Mode,
    directory: Path,
    quoted: "Probability" = 0.5,  # noqa: UP037
    undefined: Decimal | None = None,
    limit: float = float("inf"),
):
    return locals()


def test_a_constructor_gets_its_annotated_types():
    values = {"rate": 1, "weights": [1.0], "shape": [2, 3], "mode": "fast", "directory": "out"}
    stored = parse_options("agent.", create_options, values)
    assert stored == values | {"quoted": 0.5, "undefined": None}
    expected = create_options(1.0, [1.0], (2, 3), Mode.FAST, Path("out"))
    assert repr(call_constructor(create_options, **stored)) == repr(expected)
    with pytest.raises(InputError, match=r"agent\.quoted=2"):
        parse_options("agent.", create_options, values | {"quoted": 2})
