"""Reads Stable-Baselines3 monitor files and tidy tables as the logs of replicates."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from pipeline.config.hydra.import_settings import ColumnNames
from pipeline.core.arrays import Floats, Integers
from pipeline.core.errors import InputError
from pipeline.core.task import Unit
from pipeline.execution.external.columns import USUAL_NAMES, Columns, select_columns
from pipeline.inputs.csv.reading import read_csv_table
from pipeline.inputs.csv.tables import CsvTable, normalize_header

EVALUATION_WORD = re.compile(r"(?<![a-z])(eval(uation)?s?|test(ing)?|validation)(?![a-z])", re.I)
_SUCCESS_VALUES = {"true": 1.0, "1": 1.0, "1.0": 1.0, "false": 0.0, "0": 0.0, "0.0": 0.0}
_MAX_COUNT = 10**15


@dataclass(frozen=True)
class Log:
    """One replicate's points: a monitor file's finished episodes, or a table's rows.

    Attributes:
        positions: For each unit that the file counts, the ascending count [point].
        unit: The file's own unit. None for a monitor file, which counts both alike.
        values: [point] for each curve.
        replicate: The text of the replicate column, if there is one.
        constants: The columns without a role that have one value in all rows.
        start_time: A monitor file's `t_start`, in seconds since the epoch.
        times: [point], the seconds from `start_time` to the end of each episode.
        worker_count: The monitor files that were merged into this log.
        assumed_step_count: The steps that `positions` includes, and the file does not hold.
    """

    name: str
    path: Path
    positions: dict[Unit, Integers]
    unit: Unit | None
    values: dict[str, Floats]
    env: str | None
    label: str | None
    replicate: str | None
    constants: dict[str, str]
    start_time: float | None
    times: Floats | None
    worker_count: int = 1
    assumed_step_count: int = 0

    @property
    def is_monitor(self) -> bool:
        return self.unit is None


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


def read_logs(path: Path, names: ColumnNames, name: str | None = None) -> list[Log]:
    """Return the replicates of one file. `name` replaces `path` in error messages."""
    expected_names = [*chain(*USUAL_NAMES.values()), *filter(None, (names.step, names.value))]
    table = read_csv_table(path, expected_names, name)
    # A monitor file's JSON header may have been split into cells and quoted again.
    env_id = re.search(r'env_id"*:\s*"*(?!null\b|None\b)([\w./-]+)', table.preamble)
    start_time = re.search(r't_start"*:\s*"*(\d+\.?\d*)', table.preamble)
    columns = select_columns(table, names, is_one_run=bool(start_time))
    values = {"reward": _parse_values(table, columns.value)}
    if columns.success is not None:
        values["success"] = _parse_successes(table, columns.success)
    if columns.length is not None:
        values["length"] = _parse_counts(table, columns.length, 1).astype(np.float64)
    counts = {unit: _parse_counts(table, index, 0) for unit, index in columns.axes.items()}
    times = None if columns.time is None else table.parse_numbers(columns.time)
    logs = []
    for (env, label, replicate), rows in _group_rows(table, columns).items():
        _refuse_evaluation_rows(table, columns, rows)
        if counts:
            rows = _sort_rows(table, columns, rows, next(iter(counts.values())))
            # A second axis that does not ascend holds something else, such as episode lengths.
            positions = {u: c[rows] for u, c in counts.items() if (np.diff(c[rows]) > 0).all()}
        else:
            _refuse_restarted_clock(table, columns, rows, times)
            steps = values["length"][rows].astype(np.int64).cumsum()
            positions = {"steps": steps, "episodes": np.arange(1, len(rows) + 1)}
        parts = table.name, env, label, replicate and f"replicate {replicate}"
        logs.append(
            Log(
                name=", ".join(filter(None, parts)),
                path=path,
                positions=positions,
                unit=next(iter(counts), None),
                values={curve: column[rows] for curve, column in values.items()},
                env=env or (env_id[1] if env_id else None),
                label=label or None,
                replicate=replicate or None,
                constants={
                    table.columns[index]: table.cells[index].get_text(rows[0])
                    for index in columns.unknown
                    if not np.ptp(table.cells[index].codes[rows])
                },
                start_time=float(start_time[1]) if start_time else None,
                times=None if times is None else times[rows],
            )
        )
    return logs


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


def _parse_successes(table: CsvTable, index: int) -> Floats:
    texts = [text.casefold().replace(",", ".") for text in table.get_texts(index)]
    for row_index, text in enumerate(texts):
        if text not in _SUCCESS_VALUES:
            raise table.create_error(row_index, index, "is not True, False, 1 or 0")
    return np.array([_SUCCESS_VALUES[text] for text in texts])


def _parse_keys(table: CsvTable, index: int | None) -> list[str]:
    if index is None:
        return [""] * len(table.line_numbers)
    codes, texts = table.cells[index]
    if "" in texts:
        raise table.create_text_error("", index, "is empty")
    keys = [unicodedata.normalize("NFC", text) for text in texts]
    spellings: dict[str, str] = {}
    for text, key in zip(texts, keys, strict=True):
        other = spellings.setdefault(unicodedata.normalize("NFKC", key).casefold().rstrip("."), key)
        if other != key:
            reason = f"may be another spelling of {other[:50]!r}: spell them alike, or rename one"
            raise table.create_text_error(text, index, reason)
    return [keys[code] for code in codes.tolist()]


def _group_rows(table: CsvTable, columns: Columns) -> dict[tuple[str, str, str], Integers]:
    """Return the rows of each environment, label and replicate."""
    labels = _parse_keys(table, None)
    for index in columns.labels:
        # A bare number would not say which option it sets.
        prefix = f"{table.columns[index]}="
        prefix *= normalize_header(table.columns[index]) not in USUAL_NAMES["label"]
        texts = zip(labels, _parse_keys(table, index), strict=True)
        labels = [f"{label} {prefix}{text}".lstrip() for label, text in texts]
    keys = _parse_keys(table, columns.env), labels, _parse_keys(table, columns.replicate)
    groups: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row_index, (env, label, replicate) in enumerate(zip(*keys, strict=True)):
        groups[env, label][replicate].append(row_index)
    return {
        (env, label, replicate): np.array(by_replicate[replicate])
        for (env, label), by_replicate in groups.items()
        # Shorter keys come first, which orders whole numbers by value.
        for replicate in sorted(by_replicate, key=lambda key: (len(key), key))
    }


def _sort_rows(table: CsvTable, columns: Columns, rows: Integers, counts: Integers) -> Integers:
    """Return one replicate's `rows` by ascending `counts`, if they are certainly one series."""
    axis = next(iter(columns.axes.values()))
    sorted_rows = rows[np.argsort(counts[rows], kind="stable")]
    gaps = np.diff(counts[sorted_rows])
    unknown = ", ".join(table.columns[index] for index in columns.unknown)[:200]
    remedy = "name the column that tells runs apart with columns.replicate or columns.label"
    remedy += f" (unused columns: {unknown})" if unknown else ", after adding one"
    if len(set(columns.axes.values())) > 1:
        remedy += ", or choose another axis with columns.step"
    for row_index in sorted_rows[1:][gaps == 0]:
        raise table.create_error(int(row_index), axis, f"is repeated: {remedy}")
    # Irregular counts in another order may be several runs, and `steps` may be episode lengths.
    is_one_series = len(set(gaps)) <= 1 or (columns.replicate is not None and not unknown)
    if not is_one_series or normalize_header(table.columns[axis]) == "steps":
        for row_index in rows[1:][np.diff(counts[rows]) < 0]:
            reason = (
                "is lower than in the row before. If the column holds episode lengths, add a column"
                f" episode. Otherwise sort the rows of one run, or {remedy}"
            )
            raise table.create_error(int(row_index), axis, reason)
    return sorted_rows


def _refuse_evaluation_rows(table: CsvTable, columns: Columns, rows: Integers) -> None:
    for index in columns.unknown:
        codes, texts = table.cells[index]
        row_codes = np.unique(codes[rows]).tolist()
        for code in row_codes if len(row_codes) > 1 else ():
            if EVALUATION_WORD.fullmatch(texts[code]):
                name = table.columns[index]
                reason = (
                    f"seems to mark evaluation among training rows: set columns.label={name} to"
                    f" separate them, or columns.ignore={name}"
                )
                raise table.create_text_error(texts[code], index, reason)


def _refuse_restarted_clock(
    table: CsvTable, columns: Columns, rows: Integers, times: Floats | None
) -> None:
    if times is None or columns.time is None:
        return
    # A correction of the system clock moves it back by far less than half.
    for row_index in rows[1:][times[rows[1:]] < times[rows[:-1]] / 2]:
        reason = (
            "is earlier than in the row before, as if another run followed: give each run its own"
            " file, or set columns.ignore=t if one run was continued"
        )
        raise table.create_error(int(row_index), columns.time, reason)
