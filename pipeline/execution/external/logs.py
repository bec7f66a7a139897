"""Reads Stable-Baselines3 monitor files and tidy tables as the logs of replicates."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.core.budget import Unit
from pipeline.core.csv_reading import read_csv_table
from pipeline.core.csv_tables import CsvTable
from pipeline.core.errors import InputError
from pipeline.core.protocols import Floats, Integers

# The accepted names of a tidy table's columns, in order of precedence.
_REPLICATE_NAMES = "replicate", "seed", "run"
_STEP_NAMES = "step", "steps", "timestep", "timesteps", "episode", "episodes"
_VALUE_NAMES = "value", "reward", "return"
_SETTING_NAMES = "label", "setting", "algorithm", "agent"
_HEADER_NAMES = "r", "l", "t", *_REPLICATE_NAMES, *_STEP_NAMES, *_VALUE_NAMES, *_SETTING_NAMES
_SUCCESS_VALUES = {"true": 1.0, "1": 1.0, "1.0": 1.0, "false": 0.0, "0": 0.0, "0.0": 0.0}
_MAX_COUNT = 10**15


@dataclass(frozen=True)
class MonitorLog:
    """One replicate's finished episodes. Each array is [episode]; `successes` is optional."""

    name: str
    returns: Floats
    lengths: Integers
    successes: Floats | None
    env_id: str | None


@dataclass(frozen=True)
class TidyLog:
    """One replicate's `values` [point] at ascending `steps`. `unit` is None if it is unknown."""

    name: str
    steps: Integers
    values: Floats
    setting: str | None
    unit: Unit | None


type Log = MonitorLog | TidyLog


def list_files(paths: Sequence[str | Path]) -> list[Path]:
    """Return the files among `paths`, and the monitor files below its directories."""
    if not paths:
        raise InputError("There is no file to import.")
    files: list[Path] = []
    for path in (Path(path).expanduser() for path in paths):
        found = (
            sorted(path.rglob("*monitor.csv", case_sensitive=False)) if path.is_dir() else [path]
        )
        if not found:
            raise InputError(f"The directory {path} has no file named *monitor.csv.")
        files += found
    resolved = [file.resolve() for file in files]
    for index, file in enumerate(files):
        if resolved[index] in resolved[:index]:
            raise InputError(f"{file} is given twice, and would count as two replicates.")
    return files


def read_logs(path: Path, name: str | None = None) -> list[Log]:
    """Return the replicates of one file. `name` replaces `path` in error messages."""
    table = read_csv_table(path, _HEADER_NAMES, name)
    return_index, length_index = table.find_column("r"), table.find_column("l")
    if return_index is None or length_index is None:
        return list(_read_tidy_logs(table))
    # The JSON header may have been split into cells and quoted again.
    env_id = re.search(r'env_id"*:\s*"*([\w./-]+)', table.preamble)
    log = MonitorLog(
        table.name,
        _parse_values(table, return_index),
        _parse_counts(table, length_index, 1),
        _parse_successes(table),
        env_id[1] if env_id and env_id[1] not in ("null", "None") else None,
    )
    return [log]


def _parse_values(table: CsvTable, index: int) -> Floats:
    values = table.parse_numbers(index)
    for row_index in np.flatnonzero(~np.isfinite(values)):
        raise table.create_error(int(row_index), index, "is not a finite number")
    return values


def _parse_counts(table: CsvTable, index: int, minimum: int) -> Integers:
    values = _parse_values(table, index)
    for row_index in np.flatnonzero((values % 1 != 0) | (values < minimum) | (values > _MAX_COUNT)):
        raise table.create_error(int(row_index), index, f"is not a whole number from {minimum}")
    return values.astype(np.int64)


def _parse_successes(table: CsvTable) -> Floats | None:
    if (index := table.find_column("is_success")) is None:
        return None
    texts = [text.casefold().replace(",", ".") for text in table.get_texts(index)]
    for row_index, text in enumerate(texts):
        if text not in _SUCCESS_VALUES:
            raise table.create_error(row_index, index, "is not True, False, 1 or 0")
    return np.array([_SUCCESS_VALUES[text] for text in texts])


def _find_first_column(table: CsvTable, names: Collection[str]) -> int | None:
    return next((index for index in map(table.find_column, names) if index is not None), None)


def _parse_keys(table: CsvTable, index: int | None) -> list[str]:
    if index is None:
        return [""] * len(table.line_numbers)
    texts = table.get_texts(index)
    if "" in texts:
        raise table.create_error(texts.index(""), index, "is empty")
    return texts


def _read_tidy_logs(table: CsvTable) -> list[TidyLog]:
    step_index = _find_first_column(table, _STEP_NAMES)
    value_index = _find_first_column(table, _VALUE_NAMES)
    if step_index is None or value_index is None:
        raise InputError(
            f"{table.name} needs the columns replicate, step and value, or the columns r and l of"
            f" a monitor file. It has: {', '.join(table.columns)[:200]}."
        )
    steps, values = _parse_counts(table, step_index, 0), _parse_values(table, value_index)
    unit: Unit | None = "episodes" if "episode" in table.columns[step_index].casefold() else None
    settings = _parse_keys(table, _find_first_column(table, _SETTING_NAMES))
    replicates = _parse_keys(table, _find_first_column(table, _REPLICATE_NAMES))
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row_index, (setting, replicate) in enumerate(zip(settings, replicates, strict=True)):
        groups[setting][replicate].append(row_index)
    logs = []
    for setting, by_replicate in groups.items():
        # Shorter keys come first, which orders whole numbers by value.
        for replicate in sorted(by_replicate, key=lambda key: (len(key), key)):
            rows = np.array(by_replicate[replicate])
            rows = rows[np.argsort(steps[rows], kind="stable")]
            for row_index in rows[1:][np.diff(steps[rows]) == 0]:
                reason = "is repeated: tell the rows apart with a column replicate or label"
                raise table.create_error(int(row_index), step_index, reason)
            parts = table.name, setting, replicate and f"replicate {replicate}"
            name = ", ".join(filter(None, parts))
            logs.append(TidyLog(name, steps[rows], values[rows], setting or None, unit))
    return logs
