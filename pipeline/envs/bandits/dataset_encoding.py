"""Turns a labelled CSV file into contexts and arms."""

from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Booleans, Floats, Integers, shared
from pipeline.core.errors import InputError
from pipeline.envs.bandits.dataset_columns import (
    MAX_FEW_VALUES,
    MISSING_CODE,
    Categories,
    classify_identifier,
    parse_categories,
    parse_numeric_column,
)
from pipeline.envs.bandits.dataset_table import format_count, read_labelled_table, require_column
from pipeline.inputs.csv.tables import CsvTable, normalize_header

MAX_CONTEXT_VALUES, MAX_FEATURES, MAX_CATEGORIES = 50_000_000, 1000, 50
_POSSIBLE_IDS = "used as numbers, although they may be ids"
_MAX_LISTED_NAMES = 5


class Dataset(NamedTuple):
    contexts: Floats  # [row, feature]; the first feature is the constant 1
    labels: Integers  # [row]: an index of `arm_names`
    arm_names: list[str]
    feature_names: list[str]
    summary: str  # one line: the size, and all that was imputed or left out
    possible_ids: list[str]  # columns that are features


@lru_cache(maxsize=4)
def load_dataset(
    path: Path,
    label: str,
    ignore_columns: tuple[str, ...] = (),
    text_columns: tuple[str, ...] = (),
    header: bool | None = None,
) -> Dataset:
    """`path` is the cache key of its content, so it must be a file that never changes."""
    source = read_labelled_table(path, label, ignore_columns, header)
    table, labels = source.table, source.labels
    text_indices = {require_column(table, "env.text_columns", name) for name in text_columns}
    has_label = labels.codes != MISSING_CODE
    encoder = _FeatureEncoder(table, has_label)
    encoder.merged_count = labels.merged_count
    # Sorted, so that the order of the file's columns changes no result.
    for index in sorted(
        set(range(len(table.columns))) - {source.label_index, *source.ignored_indices},
        key=lambda index: (normalize_header(table.columns[index]), index),
    ):
        encoder.add_column(index, index in text_indices)
    size_text = (
        f"{format_count(has_label.sum(), 'row')}, {len(labels.names)} labels,"
        f" {format_count(len(encoder.features), 'feature')}"
    )
    return Dataset(
        shared(np.column_stack(encoder.features)),
        shared(labels.codes[has_label]),
        labels.names,
        encoder.feature_names,
        f"{table.name}: {'; '.join([size_text, *encoder.list_changes()])}.",
        encoder.columns_by_change.get(_POSSIBLE_IDS, []),
    )


class _FeatureEncoder:
    """Collects the features [labelled row] of columns, and what it changed in them."""

    def __init__(self, table: CsvTable, has_label: Booleans) -> None:
        self._table, self._has_label = table, has_label
        self.features: list[Floats] = [np.ones(has_label.sum())]
        self.feature_names = ["(constant)"]
        self.missing_count = self.merged_count = 0
        self.columns_by_change: dict[str, list[str]] = defaultdict(list)

    def add_column(self, index: int, is_text: bool) -> None:
        name = self._table.columns[index]
        numbers = None if is_text else parse_numeric_column(self._table, index)
        if numbers is None:
            change = self._add_categories(name, parse_categories(self._table.cells[index]))
        else:
            change = self._add_numbers(name, numbers)
        if change:
            self.columns_by_change[change].append(name or f"column {index + 1}")

    def _add_numbers(self, name: str, numbers: Floats) -> str | None:
        identifier = classify_identifier(name, numbers)
        if identifier == "certain":
            return "left out as unique ids"
        numbers = numbers[self._has_label]
        present = numbers[~np.isnan(numbers)]
        if not len(present) or present.min() == present.max():
            return "left out as constant"
        scale = np.abs(present).max()  # keeps the squares in `std` finite
        scores = (numbers / scale - (present / scale).mean()) / (present / scale).std()
        self._add_feature(name, np.nan_to_num(scores))
        self.missing_count += len(numbers) - len(present)
        return _POSSIBLE_IDS if identifier else None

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
            return "a feature for each value of" if len(values) > MAX_FEW_VALUES else None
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
            ("left out {} of titles, comments or totals", len(self._table.omitted_lines), "line"),
            ("merged {}", self.merged_count, "variant spelling"),
        )
        return [
            *(text.format(format_count(count, noun)) for text, count, noun in counted if count),
            *(f"{text}: {_format_names(names)}" for text, names in self.columns_by_change.items()),
        ]


def _format_names(names: Collection[str]) -> str:
    listed = ", ".join(repr(name[:50]) for name in list(names)[:_MAX_LISTED_NAMES])
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{listed} and {omitted_count} more" if omitted_count > 0 else listed
