"""The cells of a user's CSV file, and the numbers that they spell."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.core.errors import InputError
from pipeline.core.protocols import Floats, Integers

_MISSING_VALUES = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})
# Spaces and apostrophes only ever group digits.
_NORMALIZATION = str.maketrans("\N{MINUS SIGN}", "-", " '\N{NO-BREAK SPACE}\u202f")
_NUMBER_PATTERNS = {
    decimal_mark: re.compile(
        rf"[-+]?(?=[.,]?\d)(\d*|[1-9]\d?\d?([{group_mark}]\d\d\d)+)([{decimal_mark}]\d*)?"
        r"(e[-+]?\d+)?|[-+]?inf(inity)?",
        re.IGNORECASE,
    )
    for decimal_mark, group_mark in (".,", ",.")
}


def normalize_header(name: str) -> str:
    """Return a key that ignores letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


class Column(NamedTuple):
    """Row r holds texts[codes[r]], so that a repeated text is interpreted once."""

    codes: Integers
    texts: list[str]  # in the order of their first rows

    def get_text(self, row_index: int) -> str:
        return str(self.texts[self.codes[row_index]])

    def count_rows(self) -> Integers:
        """Return the number of rows [text]."""
        return np.bincount(self.codes)

    def find_rows(self, text: str) -> Integers:
        return np.flatnonzero(np.array([own == text for own in self.texts])[self.codes])


@dataclass(frozen=True)
class CsvTable:
    """The cells of a file, without surrounding whitespace.

    Attributes:
        name: Identifies the file in error messages.
        cells: The cells below the header, for each of `columns`.
        line_numbers: Of each row in the file, from 1.
        preamble: The text of the rows above the header.
    """

    name: str
    columns: list[str]
    cells: list[Column]
    line_numbers: Integers
    separator: str = ","
    preamble: str = ""

    def find_column(self, name: str) -> int | None:
        """Return the index of the column `name`, which may differ in case and spacing."""
        key = normalize_header(name)
        indices = [index for index, text in enumerate(self.columns) if text == name]
        indices = indices or [i for i, c in enumerate(self.columns) if normalize_header(c) == key]
        if len(indices) > 1:
            raise InputError(f"{self.name} has {len(indices)} columns named {name!r}.")
        return next(iter(indices), None)

    def get_texts(self, index: int) -> list[str]:
        codes, texts = self.cells[index]
        return [texts[code] for code in codes.tolist()]

    def get_row(self, row_index: int) -> list[str]:
        return [column.get_text(row_index) for column in self.cells]

    def parse_numbers(self, index: int) -> Floats:
        """Return the column as float64 [row], with NaN for a missing value."""
        codes, texts = self.cells[index]
        numbers = {text: np.nan for text in texts if is_missing(text)}
        marks = {text: _find_decimal_marks(text) for text in texts}
        evident = {mark for mark in marks.values() if len(mark) == 1}
        for text, candidates in marks.items():
            if text in numbers:
                continue
            if not candidates:
                raise self.create_text_error(text, index, "is not a number")
            if len(candidates) == 1:
                mark = candidates
            elif "." in text or "," in text:
                mark = self._resolve_decimal_mark(text, evident or self._evident_marks)
            else:
                mark = "."
            if not mark:
                reason = "is ambiguous: save the numbers with a decimal point and no digit groups"
                raise self.create_text_error(text, index, reason)
            digits = text.translate(_NORMALIZATION).replace("," if mark == "." else ".", "")
            numbers[text] = float(digits.replace(",", "."))
        return np.array([numbers[text] for text in texts], np.float64)[codes]

    def create_error(self, row_index: int, column_index: int, reason: str) -> InputError:
        """Return an error that names a cell. `reason` completes the sentence."""
        return InputError(
            f"{self.name}, line {self.line_numbers[row_index]}:"
            f" {self.cells[column_index].get_text(row_index)[:50]!r} in the column"
            f" {self.columns[column_index]!r} {reason}."
        )

    def create_text_error(self, text: str, column_index: int, reason: str) -> InputError:
        """Return an error that names the column's first cell with `text`."""
        return self.create_error(self.cells[column_index].find_rows(text)[0], column_index, reason)

    @cached_property
    def _evident_marks(self) -> set[str]:
        """The decimal marks of the table's unambiguous numbers."""
        cells = {text for column in self.cells for text in column.texts}
        return {mark for mark in map(_find_decimal_marks, cells) if len(mark) == 1}

    def _resolve_decimal_mark(self, text: str, evident: set[str]) -> str:
        """Return the decimal mark of a number such as 1,234, or "" if it is unknown."""
        if len(evident) == 1:
            return next(iter(evident))
        return "." if "." in text and self.separator != ";" else ""


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING_VALUES


def is_number(text: str) -> bool:
    return bool(_find_decimal_marks(text))


def _find_decimal_marks(text: str) -> str:
    """Return the decimal marks under which `text` is a number."""
    text = text.translate(_NORMALIZATION)
    return "".join(mark for mark, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(text))
