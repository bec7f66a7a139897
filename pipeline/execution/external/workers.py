"""Merges the monitor files of one vectorized training run into one replicate."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.core.errors import InputError
from pipeline.execution.external.logs import Log

_WORKER_FILE = re.compile(r"((env|worker|rank)[_-]?)?[\d.]+monitor\.csv", re.IGNORECASE)
# `make_vec_env` opens one file after another, a few milliseconds apart.
_MAX_START_GAP_SECONDS = 0.05


def merge_workers(logs: Sequence[Log], env_count: int | None) -> list[Log]:
    """Return one log for each training run. `env_count` is the override `num_envs`."""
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
