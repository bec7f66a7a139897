"""Groups logs into settings, and refuses logs that may not be replicates of one setting."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import takewhile
from pathlib import Path

from pipeline.core.errors import InputError
from pipeline.execution.external.logs import EVALUATION_WORD, Log
from pipeline.execution.external.workers import merge_workers

_SEED_IN_PATH = re.compile(r"(?<![a-z])seed[_=-]?(\d+)", re.IGNORECASE)
# A fraction, or a number after `=`, is the value of an option. Any other number is an index.
_INDEX_IN_PATH = re.compile(r"(?:seed|run)=\d+|(=[\d.e-]+|\d+(?:\.|e-)\d+)|\d+")


def group_environments(logs: Sequence[Log]) -> dict[str | None, list[Log]]:
    """Return the logs of each environment that the files name."""
    if len({log.is_monitor for log in logs}) > 1:
        raise InputError("Monitor files and tidy tables cannot be imported together.")
    names = list(dict.fromkeys(log.env for log in logs if log.env))
    if len(names) <= 1:
        return {next(iter(names), None): list(logs)}
    if logs[0].is_monitor or not all(log.env for log in logs):
        raise InputError(
            f"The files are from different environments, {', '.join(names)[:200]}: import those of"
            " each separately."
        )
    return {name: [log for log in logs if log.env == name] for name in names}


def group_replicates(
    logs: Sequence[Log], label: str | None, env_count: int | None
) -> dict[str, list[Log]]:
    """Return the replicates of each label. `label` and `env_count` are overrides."""
    groups: dict[str, list[Log]] = defaultdict(list)
    for log in logs:
        groups[log.label or "imported"].append(log)
    if label and len(groups) > 1:
        raise InputError(f"label names one setting, and the table has: {', '.join(groups)[:200]}.")
    settings = {}
    for own_label, group in groups.items():
        _refuse_evaluation_files(group)
        replicates = settings[label or own_label] = merge_workers(group, env_count)
        _refuse_repeated_runs(replicates)
        _refuse_separating_columns(replicates)
        if not label and not group[0].label:
            _refuse_distinct_paths(replicates)
    return settings


def _get_relative_paths(logs: Sequence[Log]) -> list[Path]:
    """Return each log's path without the leading directories that all share."""
    parts = [log.path.absolute().parts for log in logs]
    levels = zip(*(own[:-1] for own in parts), strict=False)
    shared_count = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    return [Path(*own[shared_count:]) for own in parts]


def _refuse_evaluation_files(logs: Sequence[Log]) -> None:
    words = [
        {match[0].casefold() for match in EVALUATION_WORD.finditer(str(path))}
        for path in _get_relative_paths(logs)
    ]
    shared_words = set.intersection(*words)
    for log, own_words in zip(logs, words, strict=True):
        if own_words != shared_words:
            raise InputError(
                f"{log.name} is named like an evaluation log, which is no replicate of training:"
                " give only the paths of the training logs, or rename it."
            )


def _refuse_repeated_runs(logs: Sequence[Log]) -> None:
    seen: dict[Hashable, Log] = {}
    for log, path in zip(logs, _get_relative_paths(logs), strict=True):
        seed = log.replicate or ", ".join(_SEED_IN_PATH.findall(str(path)))
        if seed and (other := seen.setdefault(seed, log)) is not log:
            raise InputError(
                f"{other.name} and {log.name} have the same seed or replicate number, {seed}. If"
                " they are different settings, import each with its own label=NAME. If they are"
                " parts of one run, join them, and if they are independent, renumber them."
            )
        content = log.start_time, *(values.tobytes() for values in log.values.values())
        if log.start_time and (other := seen.setdefault(content, log)) is not log:
            raise InputError(f"{log.name} is a copy of {other.name}: leave one of them out.")


def _refuse_separating_columns(logs: Sequence[Log]) -> None:
    """A column that is constant in each replicate, and differs among them, may be an option."""
    for name, first_text in logs[0].constants.items():
        if all(name in log.constants for log in logs):
            for log in logs:
                if log.constants[name] != first_text:
                    raise InputError(
                        f"The column {name!r} is {first_text[:50]!r} in {logs[0].name}, and"
                        f" {log.constants[name][:50]!r} in {log.name}. Set columns.label={name} if"
                        f" it tells settings apart, or else columns.ignore={name}."
                    )


def _refuse_distinct_paths(logs: Sequence[Log]) -> None:
    """Replicates differ only in an index, and not in one that groups them, as in a1/1 and a2/1."""
    paths = _get_relative_paths(logs)
    patterns = [_INDEX_IN_PATH.sub(lambda m: m[1] or "#", str(p).casefold()) for p in paths]
    has_groups = len({path.parts[0] for path in paths}) < len(set(paths))
    for log, path, pattern in zip(logs, paths, patterns, strict=True):
        if pattern != patterns[0] or (has_groups and path.parts[0] != paths[0].parts[0]):
            raise InputError(
                f"{logs[0].name} and {log.name} may be different settings, as their paths differ in"
                " more than a run's number. Import each setting with its own label=NAME, or set"
                " label=NAME to pool them all."
            )
