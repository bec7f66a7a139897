"""Splits a string of overrides into words."""

import re
import shlex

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
