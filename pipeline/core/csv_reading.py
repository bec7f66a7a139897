"""Reads a user's CSV file, also after a spreadsheet has saved it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline.core.csv_tables import Column, CsvTable, normalize_header
from pipeline.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = "\t;|,"  # the first wins a tie, as a comma may also be a decimal mark
_SAMPLE_ROW_COUNT = 200
_SPARE_CELL_COUNT = 8  # a later row may exceed the sample's width by this many empty cells
_TOTAL_LABEL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def read_csv_table(
    path: Path, expected_columns: Collection[str] = (), name: str | None = None
) -> CsvTable:
    """Read a file that has a header row. Raise InputError if it has no data row.

    Title rows, blank rows, comment lines, empty columns and a final row of totals are omitted.

    Args:
        expected_columns: Names that identify the header among title rows.
        name: Identifies the file in error messages; by default, `path`.
    """
    name = name or str(path)
    try:
        # A byte of another encoding stays distinct, and cannot change a number.
        text = path.read_text(encoding="utf-8-sig", errors="backslashreplace")
        if "\0" in text:  # pandas would end a cell there
            raise InputError(f"{name} is not UTF-8 text: save it as CSV UTF-8.")
        separator = _detect_separator(text)
        sample = list(islice(_iterate_records(text, separator), _SAMPLE_ROW_COUNT))
        width = max((len(cells) for _, cells in sample), default=0) + _SPARE_CELL_COUNT
        frame = _read_frame(text, separator, width)
    except (OSError, ValueError, csv.Error) as error:
        reason = str(getattr(error, "strerror", error)).strip()
        raise InputError(f"{name} cannot be read: {reason}.") from None
    header_index = _find_header([cells for _, cells in sample], expected_columns)
    header_line, header = sample[header_index] if sample else (0, [])
    frame = _select_data_rows(frame[frame.index > header_line])
    if frame.empty:
        raise InputError(f"{name} has no data row below a header.")
    is_filled = frame.ne("").to_numpy()
    for row_index in np.flatnonzero(is_filled[:, len(header) :].any(axis=1)).tolist():
        raise InputError(
            f"{name}, line {frame.index[row_index]}: the row has"
            f" {np.flatnonzero(is_filled[row_index])[-1] + 1} cells, and the header has"
            f" {len(header)}."
        )
    indices = [index for index, column in enumerate(header) if column or is_filled[:, index].any()]
    factorized = (frame[index].factorize() for index in indices)
    return CsvTable(
        name,
        [header[index] for index in indices],
        [Column(codes, np.asarray(texts, object).tolist()) for codes, texts in factorized],
        frame.index.to_numpy(),
        separator,
        "\n".join(",".join(cells) for _, cells in sample[:header_index]),
    )


def _read_frame(text: str, separator: str, width: int) -> pd.DataFrame:
    """Return every row as `width` stripped texts, indexed by the number of its last line."""
    import pandas as pd  # takes 0.3 s, which commands without a CSV file should not pay

    frame = pd.read_csv(
        io.StringIO(text),
        sep=separator,
        names=range(width),
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    line_counts = np.ones(len(frame), np.int64)
    if text.count("\n", 0, -1) >= len(frame):  # a quoted cell spans lines
        line_counts += sum(frame[column].str.count("\n").to_numpy() for column in frame)
    return frame.transform(lambda column: column.str.strip()).set_axis(line_counts.cumsum())


def _select_data_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop blank rows, comments, and a final row of totals."""
    is_comment_or_empty = frame[0].eq("") | frame[0].str.startswith("#")
    frame = frame[~is_comment_or_empty | frame.iloc[:, 1:].ne("").any(axis=1)]
    labels = frame[0]
    if len(labels) > 1 and _TOTAL_LABEL.fullmatch(label := labels.iloc[-1]):
        return frame.iloc[:-1] if labels.eq(label).sum() == 1 else frame
    return frame


def _iterate_records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each row that is not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _detect_separator(text: str) -> str:
    if declared := re.match(r'"?sep=([^\n" ])"?\s*\n', text):  # Excel's convention
        return declared[1]

    def count_regular_rows(separator: str) -> int:
        records = islice(_iterate_records(text[:100_000], separator), _SAMPLE_ROW_COUNT)
        widths = Counter(len(cells) for _, cells in records if not cells[0].startswith("#"))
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
    data_width = Counter(reversed(widths)).most_common(1)[0][0] if rows else 0
    for index, row in enumerate(rows):
        has_index_column = not row[0] and widths[index] > 1  # pandas leaves its name empty
        if widths[index] + has_index_column >= data_width and not row[0].startswith("sep="):
            return index
    return 0
