"""Descriptions of config groups and options, as data, as terminal text and as Markdown."""

import re
import textwrap
from dataclasses import dataclass, field

from pipeline.config.names import format_value


@dataclass(frozen=True)
class OptionDescription:
    """`allowed` is the option's schema in words, and `meaning` its comment in the YAML file."""

    key: str
    default: object
    allowed: str
    meaning: str


@dataclass(frozen=True)
class Section:
    """One config group with its `choices` (name: summary), or one choice with its `options`."""

    title: str
    summary: str = ""
    options: list[OptionDescription] = field(default_factory=list)
    choices: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class Description:
    """The result of `describe`. It displays as text, or in a notebook as tables."""

    sections: list[Section]

    @property
    def options(self) -> dict[str, OptionDescription]:
        return {option.key: option for section in self.sections for option in section.options}

    def format_text(self, width: int = 100) -> str:
        return "\n\n".join(_format_section_text(section, width) for section in self.sections)

    def format_markdown(self, heading_level: int = 3) -> str:
        return "\n\n".join(_format_section_markdown(s, heading_level) for s in self.sections)

    def __repr__(self) -> str:
        return self.format_text()

    def _repr_markdown_(self) -> str:
        return self.format_markdown()


def _format_section_text(section: Section, width: int) -> str:
    def wrap_text(text: str, prefix: str, indent: int) -> str:
        wrapper = textwrap.TextWrapper(width, prefix, " " * indent, break_on_hyphens=False)
        return wrapper.fill(text) or prefix.rstrip()

    lines = [
        wrap_text(section.summary, f"{section.title}: " if section.summary else section.title, 2)
    ]
    column = max(map(len, section.choices), default=0) + 4
    lines += [
        wrap_text(text, f"  {name}".ljust(column), column) for name, text in section.choices.items()
    ]
    for option in section.options:
        lines.append(wrap_text(f"{option.key}={format_value(option.default)}", "  ", 4))
        details = option.meaning, option.allowed and f"allowed: {option.allowed}"
        lines += [wrap_text(text, " " * 6, 6) for text in details if text]
    return "\n".join([*lines, *(wrap_text(note, "  ", 4) for note in section.notes)])


def _format_section_markdown(section: Section, heading_level: int) -> str:
    blocks = [f"{'#' * heading_level} {_escape_markdown(section.title)}"]
    blocks.append(_escape_markdown(section.summary))
    choices = [(_format_code(n), _escape_markdown(text)) for n, text in section.choices.items()]
    options = [
        (
            *map(_format_code, (option.key, format_value(option.default))),
            *map(_escape_markdown, (option.meaning, option.allowed)),
        )
        for option in section.options
    ]
    tables = (("name", "summary"), choices), (("key", "default", "meaning", "allowed"), options)
    for header, rows in tables:
        lines = [header, ["---"] * len(header), *rows] if rows else []
        blocks.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
    return "\n\n".join(filter(None, [*blocks, *map(_escape_markdown, section.notes)]))


def _format_code(text: str) -> str:
    code = " ".join(text.split()).replace("|", r"\|")
    return f"`` {code} ``" if "`" in code or not code else f"`{code}`"


def _escape_markdown(text: str) -> str:
    """Escape markup outside of `code spans`."""
    parts = re.split(r"(`[^`|]+`)", text)
    parts[::2] = [re.sub(r"[\\|*<`$]|\](?=\()|\b_|_\b", r"\\\g<0>", part) for part in parts[::2]]
    return "".join(parts)
