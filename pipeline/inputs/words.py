"""Splits a string of overrides into words, and refuses an override that is split at a space."""

import re
import shlex
from collections.abc import Sequence
from itertools import pairwise

from pipeline.core.errors import InputError

_QUOTED_OR_ESCAPED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\[\s'",]|\\""", re.DOTALL)


def split_words(line: str) -> list[str]:
    """Split as a POSIX shell does, but keep the backslashes of a Windows path.

    A backslash escapes only white space, a quotation mark or a comma. Raise ValueError if a
    quotation mark is not closed.
    """

    def protect_backslashes(match: re.Match[str]) -> str:
        if match[0].startswith('"'):
            return re.sub(r'\\(?!")', r"\\\\", match[0])
        return "\\\\" if match[0] == "\\" else match[0]

    return shlex.split(_QUOTED_OR_ESCAPED.sub(protect_backslashes, line))


def check_spacing(words: Sequence[str]) -> None:
    """Refuse `a=1, 2`, `a=1 ,2`, `a=[1, 2]`, `a={b: 1}` and `a = 1` among a command's words."""
    for word, following in pairwise([*words, ""]):
        key, equals, value = word.partition("=")
        if not key or word.startswith("-") or value.startswith(("'", '"')):
            continue
        is_open = value.startswith(("[", "{")) and value.endswith(":")
        if not equals and following.startswith("="):
            position = "before the equals sign"
        elif equals and (value.endswith(",") or is_open):
            position = "after the colon" if is_open else "after the comma"
        elif equals and following.startswith(","):
            position = "before the comma"
        else:
            continue
        raise InputError(
            f"The override of {key} is incomplete: remove the space {position}, or put the whole"
            " override in quotes."
        )
