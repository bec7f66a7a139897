"""Shell completion. It reads YAML files only: importing Hydra or a plug-in would be too slow."""

import argparse
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from argcomplete.finders import CompletionFinder
from argcomplete.lexers import split_line

from pipeline.cli.dispatch import create_parser
from pipeline.config.config_files import COMPONENT_GROUPS, GROUPS, find_group_files
from pipeline.config.targets import CONF

_HYDRA_CHOICES = {
    "hydra/launcher": ["basic", "joblib", "ray", "submitit_local", "submitit_slurm"],
    "hydra/sweeper": ["basic", "optuna"],
}


class OverrideFinder(CompletionFinder):
    """Adds KEY=VALUE words, which argparse never sees, to the commands and flags."""

    def collect_completions(
        self,
        active_parsers: list[argparse.ArgumentParser],
        parsed_args: argparse.Namespace,
        cword_prefix: str,
    ) -> list[str]:
        words = split_line(os.environ["COMP_LINE"], int(os.environ["COMP_POINT"]))[3][1:]
        completions = super().collect_completions(active_parsers, parsed_args, cword_prefix)
        takes_overrides = words[:1] in (["run"], ["check"], ["describe"])
        is_flag_value = completions and words and words[-1].startswith("-")
        if not takes_overrides or cword_prefix.startswith("-") or is_flag_value:
            return completions
        directory = Path(getattr(parsed_args, "config_dir", None) or "conf").expanduser()
        return complete_override(cword_prefix, words, [str(directory)])


def complete_command_line() -> None:
    """Answer the shell's completion request, and exit."""
    OverrideFinder()(create_parser()[0], always_complete_options=False)


def complete_override(prefix: str, words: Sequence[str], directories: Sequence[str]) -> list[str]:
    """The overrides that start with `prefix`, after `words`, which begin with the command."""
    key, separator, value = prefix.partition("=")
    if key in GROUPS and separator:
        candidates = list(find_group_files(key, directories))
    elif words[0] == "describe":
        return [f"{group}=" for group in GROUPS if group.startswith(prefix)]
    else:
        options = _load_options(words, directories)
        if not separator:
            # A section is offered as `report.` until that much is explicit_values.
            keys = [f"{name}=" for name in (*GROUPS, *_HYDRA_CHOICES, *options)]
            matches = (name for name in keys if name.startswith(prefix))
            ends = ((name, name.find(".", len(prefix)) + 1) for name in matches)
            return sorted({name[:end] if end else name for name, end in ends})
        is_flag = isinstance(options.get(key), bool)
        candidates = ["true", "false"] if is_flag else _HYDRA_CHOICES.get(key, [])
    partial = value.rpartition(",")[2]
    start = prefix.removesuffix(partial)
    return [start + name for name in candidates if name.startswith(partial)]


def _load_options(words: Sequence[str], directories: Sequence[str]) -> dict[str, object]:
    """The dotted keys and values of config.yaml and of the selected components."""
    explicit_values = dict(word.partition("=")[::2] for word in words)
    primary = _load_file(CONF / "config.yaml")
    options = dict(_flatten_section({**primary, "hydra": {}}, ""))
    packaged, implied = _read_choices(primary), dict[str, str]()
    for group in "experiment", *COMPONENT_GROUPS:
        files = find_group_files(group, directories)
        names = explicit_values.get(group) or implied.get(group) or packaged.get(group) or ""
        for path in filter(None, map(files.get, names.split(","))):
            data = _load_file(path)
            implied = _read_choices(data) | implied
            if group != "experiment" and isinstance(section := data.get(group, data), dict):
                options |= _flatten_section(section, f"{group}.")
    return options


def _load_file(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError, yaml.YAMLError):  # `run` reports a broken file
        return dict(yaml.load(path.read_bytes(), yaml.CSafeLoader))
    return {}


def _read_choices(data: dict[str, Any]) -> dict[str, str]:
    entries = [entry for entry in data.get("defaults") or () if isinstance(entry, dict)]
    return {
        str(key).removeprefix("override ").lstrip("/"): name
        for entry in entries
        for key, name in entry.items()
        if isinstance(name, str)
    }


def _flatten_section(section: dict[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    for name, value in section.items():
        if isinstance(value, dict) and not prefix:
            yield from _flatten_section(value, f"{name}.")
        elif name not in ("defaults", "_target_"):
            yield f"{prefix}{name}", value
