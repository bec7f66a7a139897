"""Turns a labelled CSV file into contexts and arms."""

from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.core.csv_reading import read_csv_table
from pipeline.core.csv_tables import CsvTable, normalize_header
from pipeline.core.errors import InputError, format_suggestion
from pipeline.core.protocols import Booleans, Floats, Integers, shared
from pipeline.envs.bandits.dataset_columns import (
    MISSING_CODE,
    Categories,
    is_numeric_id,
    parse_categories,
    parse_numeric_column,
)

MAX_FILE_BYTES, MAX_CONTEXT_VALUES = 50_000_000, 50_000_000
MAX_LABELS, MAX_FEATURES, MAX_CATEGORIES = 200, 1000, 50
_MAX_LISTED_NAMES = 5
_MAX_UNREPORTED_CATEGORIES = 12  # more suggests dates or free text


class Dataset(NamedTuple):
    contexts: Floats  # [row, feature]; the first feature is the constant 1
    labels: Integers  # [row]: an index of `arm_names`
    arm_names: list[str]
    feature_names: list[str]
    summary: str  # one line: the size, and all that was imputed or left out


@lru_cache(maxsize=4)
def load_dataset(
    path: Path, label: str, ignore_columns: tuple[str, ...] = (), text_columns: tuple[str, ...] = ()
) -> Dataset:
    """`path` is the cache key of its content, so it must be a file that never changes."""
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path.name} has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
    table = read_csv_table(path, [label], path.name)
    label_index = _require_column(table, "env.label", label)
    ignored = {_require_column(table, "env.ignore_columns", name) for name in ignore_columns}
    text_indices = {_require_column(table, "env.text_columns", name) for name in text_columns}
    if label_index in ignored:
        raise InputError(f"env.ignore_columns cannot include the label column {label!r}.")
    labels = _parse_labels(table, label_index)
    has_label = labels.codes != MISSING_CODE
    encoder = _FeatureEncoder(table, has_label)
    encoder.merged_count = labels.merged_count
    # Sorted, so that the order of the file's columns changes no result.
    for index in sorted(
        set(range(len(table.columns))) - {label_index, *ignored},
        key=lambda index: (normalize_header(table.columns[index]), index),
    ):
        encoder.add_column(index, index in text_indices)
    size_text = (
        f"{_format_count(has_label.sum(), 'row')}, {len(labels.names)} labels,"
        f" {_format_count(len(encoder.features), 'feature')}"
    )
    return Dataset(
        shared(np.column_stack(encoder.features)),
        shared(labels.codes[has_label]),
        labels.names,
        encoder.feature_names,
        f"{table.name}: {'; '.join([size_text, *encoder.list_changes()])}.",
    )


def _require_column(table: CsvTable, key: str, name: str) -> int:
    if (index := table.find_column(name)) is None:
        suggestion = format_suggestion(name, [column[:50] for column in table.columns[:100]])
        raise InputError(f"{key}: {table.name} has no column {name!r}. {suggestion}")
    return index


def _parse_labels(table: CsvTable, index: int) -> Categories:
    column, name = table.cells[index], table.columns[index]
    for row_index in column.find_rows(name):
        if table.get_row(row_index) == table.columns:
            raise table.create_error(row_index, index, "repeats the header: delete that line")
    row_count, last_row, last_label = len(column.codes), table.get_row(-1), column.get_text(-1)
    is_last_label_unique = last_label and len(column.find_rows(last_label)) == 1
    if len(last_row) > 2 and not any(last_row[1:]) and is_last_label_unique:
        raise table.create_error(-1, index, "looks like a footer: delete that line")
    labels = parse_categories(column)
    count, limit = len(labels.names), min(MAX_LABELS, max(row_count // 2, 10))
    if not 2 <= count <= limit:
        raise InputError(
            f"env.label: the column {name!r} of {table.name} has"
            f" {_format_count(count, 'distinct value')} in {_format_count(row_count, 'row')}."
            f" Each value becomes an arm, so name a column of 2 to {limit} classes."
        )
    return labels


class _FeatureEncoder:
    """Collects the features [labelled row] of columns, and what it changed in them."""

    def __init__(self, table: CsvTable, has_label: Booleans) -> None:
        self._table, self._has_label = table, has_label
        self.features: list[Floats] = [np.ones(has_label.sum())]
        self.feature_names = ["(constant)"]
        self.missing_count = self.merged_count = 0
        self._columns_by_change: dict[str, list[str]] = defaultdict(list)

    def add_column(self, index: int, is_text: bool) -> None:
        name = self._table.columns[index]
        numbers = None if is_text else parse_numeric_column(self._table, index)
        if numbers is None:
            change = self._add_categories(name, parse_categories(self._table.cells[index]))
        else:
            change = self._add_numbers(name, numbers)
        if change:
            self._columns_by_change[change].append(name or f"column {index + 1}")

    def _add_numbers(self, name: str, numbers: Floats) -> str | None:
        if is_numeric_id(name, numbers):
            return "left out as unique ids"
        numbers = numbers[self._has_label]
        present = numbers[~np.isnan(numbers)]
        if not len(present) or present.min() == present.max():
            return "left out as constant"
        scale = np.abs(present).max()  # keeps the squares in `std` finite
        scores = (numbers / scale - (present / scale).mean()) / (present / scale).std()
        self._add_feature(name, np.nan_to_num(scores))
        self.missing_count += len(numbers) - len(present)
        return None

    def _add_categories(self, name: str, categories: Categories) -> str | None:
        present_count = np.count_nonzero(categories.codes != MISSING_CODE)
        if len(categories.names) == present_count > len(categories.codes) / 2:
            return "left out as unique ids"
        codes = categories.codes[self._has_label]
        values, counts = np.unique(codes, return_counts=True)
        if len(values) == 1:
            return "left out as constant"
        self.missing_count += int((codes == MISSING_CODE).sum())
        self.merged_count += categories.merged_count
        kept = values
        if len(values) > MAX_CATEGORIES:
            ranks = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
            kept = np.sort(values[ranks[counts[ranks] > 1]])
        for code in kept.tolist():
            value = "(missing)" if code == MISSING_CODE else categories.names[code]
            self._add_feature(f"{name}={value}", (codes == code).astype(np.float64))
        if len(kept) == len(values):
            return (
                "a feature for each value of" if len(values) > _MAX_UNREPORTED_CATEGORIES else None
            )
        self._add_feature(f"{name}=(other)", (~np.isin(codes, kept)).astype(np.float64))
        return "rare values pooled in"

    def _add_feature(self, name: str, values: Floats) -> None:
        limit = min(MAX_FEATURES, MAX_CONTEXT_VALUES // len(values))
        if len(self.features) == limit:
            raise InputError(
                f"{self._table.name} encodes to over {limit:,} features, the limit for"
                f" {len(values):,} rows: list some columns in env.ignore_columns."
            )
        self.features.append(values)
        self.feature_names.append(name)

    def list_changes(self) -> list[str]:
        counted = (
            ("imputed {}", self.missing_count, "missing value"),
            ("left out {} without a label", int((~self._has_label).sum()), "row"),
            ("merged {}", self.merged_count, "variant spelling"),
        )
        return [
            *(text.format(_format_count(count, noun)) for text, count, noun in counted if count),
            *(f"{text}: {_format_names(names)}" for text, names in self._columns_by_change.items()),
        ]


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def _format_names(names: Collection[str]) -> str:
    listed = ", ".join(repr(name[:50]) for name in list(names)[:_MAX_LISTED_NAMES])
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{listed} and {omitted_count} more" if omitted_count > 0 else listed
