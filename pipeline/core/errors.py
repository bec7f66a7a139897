"""Failures that the user can act on. They are shown as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NoReturn


class TestbedError(Exception):
    """Base of every expected failure."""

    __test__ = False  # pytest would collect it by its name


class InputError(TestbedError):
    """The command, config or a file is wrong."""


class RunError(TestbedError):
    """A run could not produce a valid result."""


class DivergenceError(RunError):
    """Rewards, learned values or a metric became NaN or infinite."""


class StoreError(TestbedError):
    """The MLflow store cannot be reached, read or written."""


def raise_formatted_error(kind: type[Exception], message: str, first: int, second: int) -> NoReturn:
    """For code that is also compiled, where the error has no message until Python repeats it."""
    raise kind(message.format(first, second))


def format_suggestion(typed: object, known: Iterable[str]) -> str:
    """End an error message with the nearest known name and the full list."""
    names = sorted(known)
    nearest = get_close_matches(str(typed), names, n=1)
    hint = f"Did you mean {nearest[0]}? " if nearest else ""
    return f"{hint}Allowed: {', '.join(names) or 'none'}."


def format_install_hint(extra: str) -> str:
    return f'run `pip install ".[{extra}]"` in a clone of rl-testbed.'
