"""Reads a data set's table and its labels, and makes the copy of the file that is stored."""

import csv
import io
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pipeline.core.errors import InputError, format_suggestion
from pipeline.envs.bandits.dataset_columns import Categories, parse_categories
from pipeline.inputs.csv.numbers import is_missing, is_number
from pipeline.inputs.csv.reading import read_csv_table
from pipeline.inputs.csv.tables import CsvTable, normalize_header

MAX_FILE_BYTES, MAX_LABELS = 50_000_000, 200
_DEFAULT_LABEL = "label"


class AmbiguousHeaderError(InputError):
    """The row that would be the header may be data."""


@dataclass(frozen=True)
class LabelledTable:
    table: CsvTable
    label_index: int
    labels: Categories
    ignored_indices: frozenset[int]


def read_labelled_table(
    path: Path, label: str, ignore_columns: Collection[str], header: bool | None
) -> LabelledTable:
    """With `header` None, the file must have a header that cannot be a row of data."""
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path.name} has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
    table = read_csv_table(path, [label], path.name, has_header=header is not False)
    if header is False and label == _DEFAULT_LABEL:
        label_index = _find_unnamed_label_column(table)
    else:
        label_index = require_column(table, "env.label", label)
    if header is None:
        _check_header(table, label_index)
    _refuse_repeated_header(table, label_index)
    ignored = {require_column(table, "env.ignore_columns", name) for name in ignore_columns}
    if label_index in ignored:
        raise InputError(f"env.ignore_columns cannot include the label column {label!r}.")
    return LabelledTable(table, label_index, _parse_labels(table, label_index), frozenset(ignored))


def require_column(table: CsvTable, key: str, name: str) -> int:
    if (index := table.find_column(name)) is None:
        suggestion = format_suggestion(name, [column[:50] for column in table.columns[:100]])
        remedy = " If the file has no header row, set env.header=false." * bool(table.header_line)
        raise InputError(f"{key}: {table.name} has no column {name!r}. {suggestion}{remedy}")
    return index


def _holds_only_numbers(table: CsvTable, index: int) -> bool:
    """The column's name may recur, where files were concatenated."""
    texts = set(table.cells[index].texts[:1000]) - {table.columns[index], "?"}
    return all(is_number(text) or is_missing(text) for text in texts)


def _find_unnamed_label_column(table: CsvTable) -> int:
    """Numbers followed by one text can be read in only one way."""
    last_index = len(table.columns) - 1
    if [i for i in range(last_index + 1) if not _holds_only_numbers(table, i)] != [last_index]:
        raise InputError(
            f"env.label: with env.header=false, the columns of {table.name} have no names. Set"
            f" env.label to the number of the label column, from 1 to {table.columns[-1]}."
        )
    return last_index


def _check_header(table: CsvTable, label_index: int) -> None:
    label = table.columns[label_index]
    names = [name for i, name in enumerate(table.columns) if _holds_only_numbers(table, i)]
    has_text_above_numbers = not all(is_number(n) or is_missing(n) or n == "?" for n in names)
    if has_text_above_numbers or normalize_header(label) == _DEFAULT_LABEL:
        return
    if any(map(is_number, names)) or label in table.cells[label_index].texts:
        raise AmbiguousHeaderError(
            f"{table.name}, line {table.header_line}: this row looks like data, and would be used"
            " as the header. If the file has no header row, set env.header=false"
            f" env.label={label_index + 1}. Otherwise set env.header=true."
        )


def _refuse_repeated_header(table: CsvTable, index: int) -> None:
    rows = table.cells[index].find_rows(table.columns[index]) if table.header_line else ()
    for row_index in rows:
        if table.get_row(row_index) == table.columns:
            raise table.create_error(row_index, index, "repeats the header: delete that line")


def _parse_labels(table: CsvTable, index: int) -> Categories:
    column, name = table.cells[index], table.columns[index]
    row_count, last_row, last_label = len(column.codes), table.get_row(-1), column.get_text(-1)
    is_last_label_unique = last_label and len(column.find_rows(last_label)) == 1
    if len(last_row) > 2 and not any(last_row[1:]) and is_last_label_unique:
        raise table.create_error(-1, index, "looks like a footer: delete that line")
    labels = parse_categories(column)
    count, limit = len(labels.names), min(MAX_LABELS, max(row_count // 2, 10))
    if not 2 <= count <= limit:
        raise InputError(
            f"env.label: the column {name!r} of {table.name} has"
            f" {format_count(count, 'distinct value')} in {format_count(row_count, 'row')}."
            f" Each value becomes an arm, so name a column of 2 to {limit} classes."
        )
    return labels


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def format_without_columns(table: CsvTable, indices: Collection[int]) -> bytes:
    """Return a file that reads as `table`, with missing values in the columns `indices`.

    Each row keeps its line number, for error messages. An omitted line becomes an empty comment,
    as a row of totals or a row that was commented out can hold the columns' values too.
    """
    rows: dict[int, list[str]] = {number: ["#"] for number in table.omitted_lines}
    if table.header_line:
        rows[table.header_line] = table.columns
    columns = [
        ["NA"] * len(table.line_numbers) if index in indices else table.get_texts(index)
        for index in range(len(table.columns))
    ]
    if not table.header_line:  # an empty column still has a number
        by_number = dict(zip(map(int, table.columns), columns, strict=True))
        empty = [""] * len(table.line_numbers)
        columns = [by_number.get(number, empty) for number in range(1, max(by_number) + 1)]
    rows |= zip(table.line_numbers.tolist(), map(list, zip(*columns, strict=True)), strict=True)
    output, line_count = io.StringIO(), 0
    # With every cell quoted, no other separator can be detected.
    writer = csv.writer(
        output, delimiter=table.separator, lineterminator="\n", quoting=csv.QUOTE_ALL
    )
    for number, cells in sorted(rows.items()):
        output.write("\n" * (number - line_count - 1 - "".join(cells).count("\n")))
        writer.writerow(cells)
        line_count = number
    return output.getvalue().encode()
