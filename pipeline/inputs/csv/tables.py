"""The cells of a user's CSV file, and the numbers that they spell."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats, Integers
from pipeline.core.errors import InputError
from pipeline.inputs.csv.numbers import NumberText, is_missing, split_number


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
        return np.flatnonzero(np.array([item == text for item in self.texts])[self.codes])


@dataclass(frozen=True)
class CsvTable:
    """The cells of a file, without surrounding whitespace.

    Attributes:
        name: Identifies the file in error messages.
        cells: The cells below the header, for each of `columns`.
        line_numbers: Of each row in the file, from 1.
        preamble: The text of the rows above the header.
        header_line: The header's line number; 0 if there is no header.
        omitted_lines: The line numbers of the titles, comments and totals that were left out.
    """

    name: str
    columns: list[str]
    cells: list[Column]
    line_numbers: Integers
    separator: str = ","
    preamble: str = ""
    header_line: int = 1
    omitted_lines: tuple[int, ...] = ()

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

    def parse_numbers(self, index: int, allow_any_unit: bool = False) -> Floats:
        """Return the column as float64 [row], with NaN for a missing value.

        A unit is dropped, so the column may have only one: by default, a currency or percent.
        """
        codes, texts = self.cells[index]
        # With another separator, a point may group digits. `float` would read 5_11 as 511.
        if self.separator == "," and "_" not in "".join(texts):
            with suppress(ValueError):
                return np.array([np.nan if is_missing(t) else float(t) for t in texts])[codes]
        numbers = {}
        for text in filterfalse(is_missing, texts):
            number = split_number(text)
            if not (number and (allow_any_unit or number.has_known_unit)):
                raise self.create_text_error(text, index, "is not a number")
            numbers[text] = number
        self._check_units(numbers, index)
        evident = {n.decimal_marks for n in numbers.values() if len(n.decimal_marks) == 1}
        values = {}
        for text, number in numbers.items():
            mark = number.decimal_marks
            if len(mark) > 1:
                mark = self._resolve_decimal_mark(number.digits, evident)
            if not mark:
                reason = "is ambiguous: save the numbers with a decimal point and no digit groups"
                raise self.create_text_error(text, index, reason)
            values[text] = number.convert_to_float(mark)
        return np.array([values.get(text, np.nan) for text in texts], np.float64)[codes]

    def _check_units(self, numbers: dict[str, NumberText], index: int) -> None:
        """A currency may be left out of some cells, and zero needs no unit."""
        first = next((text for text, number in numbers.items() if number.unit), None)
        if first is None:
            return
        unit = numbers[first].unit
        is_optional = numbers[first].has_known_unit and unit not in "%‰"
        for text, number in numbers.items():
            is_bare = not number.unit and (is_optional or not number.digits.strip("0.,"))
            if number.unit != unit and not is_bare:
                reason = f"has another unit than {first[:50]!r}: convert them to one unit"
                raise self.create_text_error(text, index, reason)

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
        texts = {text for column in self.cells for text in column.texts}
        numbers = filter(None, map(split_number, texts))
        return {n.decimal_marks for n in numbers if n.has_known_unit and len(n.decimal_marks) == 1}

    def _resolve_decimal_mark(self, digits: str, column_marks: set[str]) -> str:
        """Return the decimal mark of digits such as 1,234, or "" if it is unknown."""
        if "." not in digits and "," not in digits:
            return "."
        if len(evident := column_marks or self._evident_marks) == 1:
            return next(iter(evident))
        return "." if "." in digits and self.separator != ";" else ""
