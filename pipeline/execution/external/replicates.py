"""Groups logs into settings, and refuses logs that may not be replicates of one setting."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from pipeline.core.errors import InputError
from pipeline.execution.external.logs import EVALUATION_WORD, Log

_SEED_IN_PATH = re.compile(r"(?<![a-z])seed[_=-]?(\d+)", re.IGNORECASE)
# A fraction, or a number after `=`, is the value of an option. Other numbers are indices.
_INDEX_IN_PATH = re.compile(r"(?:seed|run)=\d+|(=[\d.e-]+|\d+(?:\.|e-)\d+)|\d+")
_WORKER_FILE = re.compile(r"((env|worker|rank)[_-]?)?[\d.]+monitor\.csv", re.IGNORECASE)
# `make_vec_env` opens one file after another, a few milliseconds apart.
_MAX_START_GAP_SECONDS = 0.05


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
    for file_label, group in groups.items():
        _refuse_evaluation_files(group)
        replicates = settings[label or file_label] = _merge_workers(group, env_count)
        _refuse_repeated_runs(replicates)
        _refuse_separating_columns(replicates)
        if not label and not group[0].label:
            _refuse_distinct_paths(replicates)
    return settings


def _merge_workers(logs: Sequence[Log], env_count: int | None) -> list[Log]:
    """Merge the files of each vectorized run. `env_count` is the override `num_envs`."""
    if env_count and not logs[0].is_monitor:
        raise InputError(f"num_envs applies to monitor files, and {logs[0].name} is a table.")
    candidates: dict[Path | int, list[Log]] = defaultdict(list)
    log_counts = Counter(log.path for log in logs)
    for index, log in enumerate(logs):
        is_eligible = env_count > 1 if env_count else _WORKER_FILE.fullmatch(log.path.name)
        is_candidate = is_eligible and log.is_monitor and log_counts[log.path] == 1
        candidates[log.path.resolve().parent if is_candidate else index].append(log)
    runs = [run for files in candidates.values() for run in _split_runs(files, env_count)]
    for run in runs:
        if env_count and len(run) not in (1, env_count):
            raise InputError(
                f"num_envs={env_count}, but {len(run)} files ran at the same time as {run[0].name}:"
                " give each run its own directory, with one file or one for each environment."
            )
    return [run[0] if len(run) == 1 else _interleave_episodes(run) for run in runs]


def _split_runs(files: list[Log], env_count: int | None) -> list[list[Log]]:
    """Divide the files of one directory by the times at which they started."""
    first, *others = sorted(files, key=lambda log: log.start_time or 0.0)
    runs = [[first]]
    for log in others:
        previous = runs[-1][-1]
        gap = np.nan
        if log.start_time is not None and previous.start_time is not None:
            gap = log.start_time - previous.start_time
        # A vectorized environment takes its first step after all its workers have started.
        is_later_run = previous.times is not None and gap > previous.times[0]
        if gap <= _MAX_START_GAP_SECONDS or (env_count and not is_later_run):
            runs[-1].append(log)
        elif is_later_run:
            runs.append([log])
        else:
            raise InputError(
                f"{previous.name} and {log.name} could be the workers of one run, or independent"
                f" runs. Set num_envs={len(files)} for workers, or num_envs=1 for replicates."
            )
    for run in runs:
        if len(run) != len(runs[0]):
            raise InputError(
                f"{runs[0][0].name} and {run[0].name} belong to runs of {len(runs[0])} and"
                f" {len(run)} workers, so one may be left over from an earlier run: give only the"
                " files of one run, or give each run its own directory."
            )
    return runs


def _interleave_episodes(workers: list[Log]) -> Log:
    """The workers step in lockstep, so a worker's own step count gives the run's."""
    workers = sorted(workers, key=lambda log: (len(log.path.name), log.path.name))
    ends = np.concatenate(
        [(log.positions["steps"] - 1) * len(workers) + rank for rank, log in enumerate(workers, 1)]
    )
    order, first = ends.argsort(), workers[0]
    return replace(
        first,
        name=f"{first.name} with {len(workers) - 1} more workers",
        positions={"steps": ends[order], "episodes": np.arange(1, len(ends) + 1)},
        values={
            name: np.concatenate([log.values[name] for log in workers])[order]
            for name in first.values
            if all(name in log.values for log in workers)
        },
        times=None,
        worker_count=len(workers),
    )


def _get_relative_paths(logs: Sequence[Log]) -> list[Path]:
    """Return each log's path without the leading directories that all share."""
    parts = [log.path.absolute().parts for log in logs]
    levels = zip(*(path[:-1] for path in parts), strict=False)
    shared_count = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    return [Path(*path[shared_count:]) for path in parts]


def _refuse_evaluation_files(logs: Sequence[Log]) -> None:
    words = [
        {match[0].casefold() for match in EVALUATION_WORD.finditer(str(path))}
        for path in _get_relative_paths(logs)
    ]
    shared_words = set.intersection(*words)
    for log, log_words in zip(logs, words, strict=True):
        if log_words != shared_words:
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
