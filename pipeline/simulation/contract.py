"""Checks of what an agent or environment returns to the interaction loop.

Compiled code raises these errors without details; the runner then repeats the replicate in
Python, which supplies them.
"""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any, NoReturn

from pipeline.core.arrays import Floats
from pipeline.core.errors import RunError


class ContractError(ValueError):
    """`method` of the agent or environment returned an invalid value."""

    def __init__(self, method: str = "", detail: str = "") -> None:
        super().__init__(method, detail)
        self.method, self.detail = method, detail


def raise_contract_error(method: str, value: object, expectation: str, count: int) -> NoReturn:
    """`expectation` is a format string for `count`."""
    shown = " ".join(repr(value.tolist() if hasattr(value, "tolist") else value).split())
    raise ContractError(method, f"returned {shown[:200]}, but {expectation.format(count)}")


def check_action(action: int, action_count: int) -> None:
    # The built-in compiled code indexes with actions and states, and checks no bounds.
    if not 0 <= action < action_count:
        raise_contract_error("act", action, "an action must be from 0 to {}", action_count - 1)


def has_shape(values: Any, size: int) -> bool:
    """Return whether `values` is a flat sequence of `size` items."""
    return hasattr(values, "__len__") and getattr(values, "ndim", 1) == 1 and len(values) == size


def make_read_only(array: Floats) -> Floats:
    """Return a read-only copy, which an agent may keep. Compiled code gets a read-only view."""
    array = array.copy()
    array.flags.writeable = False
    return array


@contextlib.contextmanager
def name_faulty_method(env: object, agent: object) -> Iterator[None]:
    """The traceback of a ContractError ends in the loop, so add the method's own location."""
    try:
        yield
    except (ContractError, AttributeError) as error:
        if isinstance(error, AttributeError):
            if error.name != "next_state" or not isinstance(error.obj, tuple | None):
                raise
            detail = f"returned {error.obj!r:.200}, but it must return outcome(next_state, ...)"
            error = ContractError("step", detail)
        owner = agent if error.method == "act" else env
        code = inspect.unwrap(getattr(owner, error.method)).__code__
        raise RunError(
            f"{type(owner).__name__}.{error.method} ({code.co_filename}, line"
            f" {code.co_firstlineno}) {error.detail}."
        ) from None
