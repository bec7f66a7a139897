"""Reads a user's CSV file, also after a spreadsheet has saved it."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.core.errors import InputError
from pipeline.inputs.csv.numbers import is_missing, is_number
from pipeline.inputs.csv.tables import Column, CsvTable, normalize_header

_SEPARATORS = "\t;|,"  # the first wins a tie, as a comma may also be a decimal mark
_SAMPLE_ROW_COUNT = 200
_TOTAL_LABEL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_END_MARKER = "\0"  # follows the text as a row of its own, unless a quote is still open


class _Row(NamedTuple):
    line_number: int  # of its last line, as a quoted cell may span several
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and not any(self.cells[1:])


def read_csv_table(
    path: Path,
    expected_columns: Collection[str] = (),
    name: str | None = None,
    has_header: bool = True,
) -> CsvTable:
    """Read a UTF-8 file. Raise InputError if it has no data row.

    Blank rows and empty columns are skipped. Titles, comments and a final row of totals are left
    out, and listed in `omitted_lines`.

    Args:
        expected_columns: Names that identify the header among title rows.
        name: Identifies the file in error messages; by default, `path`.
        has_header: If false, the columns are named by their numbers, from 1.
    """
    name = name or str(path)
    text = _read_text(path, name)
    csv.field_size_limit(max(csv.field_size_limit(), len(text) + 2))
    separator = _detect_separator(text)
    *rows, end = _iterate_rows(f"{text}\n{_END_MARKER}", separator)
    if end.cells != [_END_MARKER]:
        line_number = rows[-1].line_number + 1 if rows else 1
        raise InputError(f"{name}, from line {line_number}: a quotation mark is never closed.")
    if has_header and rows:
        index = _find_header([row.cells for row in rows[:_SAMPLE_ROW_COUNT]], expected_columns)
        titles, header, rows = rows[:index], rows[index], rows[index + 1 :]
    else:
        width = max((len(row.cells) for row in rows), default=0)
        titles, header = [], _Row(0, [str(number + 1) for number in range(width)])
    omitted = [*titles, *(row for row in rows if row.is_comment)]
    rows = [row for row in rows if not row.is_comment]
    if not rows:
        raise InputError(f"{name} has no data row below a header.")
    if _has_total_label(rows) and _is_totals_row(_create_table(name, header, rows, separator)):
        omitted.append(rows.pop())
    return replace(
        _create_table(name, header, rows, separator),
        preamble="\n".join(",".join(row.cells) for row in titles),
        omitted_lines=tuple(row.line_number for row in omitted),
    )


def _read_text(path: Path, name: str) -> str:
    remedy = "save it with the encoding UTF-8, which Excel calls CSV UTF-8."
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name} is not UTF-8 text, in line {line_number}: {remedy}") from None
    if _END_MARKER in text:
        raise InputError(f"{name} is not UTF-8 text, as it has NUL bytes: {remedy}")
    return text


def _iterate_rows(text: str, separator: str) -> Iterator[_Row]:
    """Yield the rows that are not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := list(map(str.strip, row))):
            yield _Row(reader.line_num, cells)


def _detect_separator(text: str) -> str:
    if declared := re.match(r'"?sep=([^\n" ])"?\s*\n', text):  # Excel's convention
        return declared[1]

    def count_regular_rows(separator: str) -> int:
        rows = islice(_iterate_rows(text[:100_000], separator), _SAMPLE_ROW_COUNT)
        widths = Counter(len(cells) for _, cells in rows if not cells[0].startswith("#"))
        return max((count for width, count in widths.items() if width > 1), default=0)

    return max(_SEPARATORS, key=count_regular_rows)


def _find_header(rows: Sequence[list[str]], expected_columns: Collection[str]) -> int:
    """Return the index of the first row with the most expected names, or else of full width."""
    expected = set(map(normalize_header, expected_columns))
    match_counts = [len(expected.intersection(map(normalize_header, row))) for row in rows]
    if any(match_counts):
        # A title can be a column's name, so the widest of the matching rows is the header.
        return max(
            range(len(rows)), key=lambda i: (match_counts[i], len(rows[i]), any(rows[i][1:]))
        )
    widths = [sum(map(bool, row)) for row in rows]
    counts = Counter(width for width in widths if width > 1)
    data_width = max(counts, key=lambda width: (counts[width], width), default=1)
    for index, row in enumerate(rows):
        has_index_column = not row[0] and widths[index] > 1  # pandas leaves its name empty
        if widths[index] + has_index_column >= data_width and not row[0].startswith("sep="):
            return index
    return 0


def _create_table(name: str, header: _Row, rows: Sequence[_Row], separator: str) -> CsvTable:
    width = len(header.cells)
    for line_number, cells in rows:
        if len(cells) > width and any(cells[width:]):
            raise InputError(
                f"{name}, line {line_number}: the row has {len(cells)} cells, and the header has"
                f" {width}."
            )
    columns = islice(zip_longest(header.cells, *(row.cells for row in rows), fillvalue=""), width)
    first_named_row = 0 if header.line_number else 1  # a generated name keeps no empty column
    kept = [column for column in columns if any(column[first_named_row:])]
    return CsvTable(
        name,
        [column[0] for column in kept],
        [_factorize_texts(column[1:]) for column in kept],
        np.array([row.line_number for row in rows]),
        separator,
        header_line=header.line_number,
    )


def _factorize_texts(texts: Sequence[str]) -> Column:
    codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    return Column(np.fromiter(map(codes.__getitem__, texts), np.int64, len(texts)), list(codes))


def _has_total_label(rows: Sequence[_Row]) -> bool:
    """Whether the last row, and no other, starts with a word such as Total."""
    label = rows[-1].cells[0]
    is_candidate = len(rows) > 1 and _TOTAL_LABEL.fullmatch(label)
    return bool(is_candidate) and all(row.cells[0] != label for row in rows[:-1])


def _is_totals_row(table: CsvTable) -> bool:
    """Whether the last row is no data, as it holds sums, or a word in a column of numbers."""
    *first_texts, _ = table.cells[0].texts
    if all(is_number(text) or is_missing(text) for text in first_texts):
        return True
    filled = [i for i, text in enumerate(table.get_row(-1)) if i and not is_missing(text)]
    sum_count, has_text = 0, False
    for index in filled:
        try:
            numbers = table.parse_numbers(index)
        except InputError:
            has_text = True
            continue
        # A spreadsheet saves rounded cells. A value that also occurs above proves nothing.
        is_sum = math.isclose(numbers[-1], np.nansum(numbers[:-1]), rel_tol=1e-3)
        sum_count += is_sum and numbers[-1] not in numbers[:-1]
    if sum_count and has_text:
        reason = "starts a row with both totals and text: delete or rename that row"
        raise table.create_error(-1, 0, reason)
    return sum_count > 0 or not filled
