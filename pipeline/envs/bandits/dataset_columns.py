"""Interprets one column of a CSV table as numbers, categories or identifiers."""

import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pipeline.core.csv_tables import Column, CsvTable, is_missing, is_number
from pipeline.core.protocols import Floats, Integers

MISSING_CODE = -1
_MISSING_NUMBERS = frozenset("?-.\N{EN DASH}\N{EM DASH}")
_UNIT_SIGNS = "$€£¥% "
_MIN_NUMERIC_SHARE = 0.8  # from this share of numbers on, any other cell is an error
_ID_WORDS = frozenset({"id", "idx", "index", "key", "no", "nr", "num", "number", "row", "unnamed"})


class Categories(NamedTuple):
    codes: Integers  # [row]: an index of `names`, or MISSING_CODE
    names: list[str]
    merged_count: int  # spellings that were merged into another


def parse_numeric_column(table: CsvTable, index: int) -> Floats | None:
    """Return the column as [row], with NaN for a missing value, or None if it holds text."""
    codes, texts = table.cells[index]
    numbers = None
    if table.separator != ";":  # with semicolons, a point can group digits
        with suppress(ValueError):
            numbers = np.array([np.nan if is_missing(t) else float(t) for t in texts])[codes]
    if numbers is None:
        cleaned = [_clean_number(text) for text in texts]
        counts = table.cells[index].count_rows() * [not is_missing(text) for text in cleaned]
        text_counts = counts * [not is_number(text) for text in cleaned]
        if counts.sum() - text_counts.sum() < _MIN_NUMERIC_SHARE * counts.sum():
            return None
        for code in np.flatnonzero(text_counts):
            reason = "is not a number: correct it, or list the column in env.text_columns"
            raise table.create_text_error(texts[code], index, reason)
        table.cells[index] = Column(codes, cleaned)
        numbers = table.parse_numbers(index)
    for row_index in np.flatnonzero(np.isinf(numbers)).tolist():
        raise table.create_error(row_index, index, "is not finite")
    return numbers


def _clean_number(text: str) -> str:
    return "" if text in _MISSING_NUMBERS else _normalize_text(text).strip(_UNIT_SIGNS)


def _normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def parse_categories(column: Column) -> Categories:
    """Return sorted categories, each named by its most frequent spelling."""
    spellings: dict[tuple[float, str], list[str]] = {}
    for code in np.argsort(-column.count_rows(), kind="stable").tolist():
        text = column.texts[code]
        # "None" is a common category, as in a column of diagnoses.
        if text.casefold() == "none" or not (is_missing(text) or text == "?"):
            spellings.setdefault(_get_category_key(text), []).append(text)
    groups = [spellings[key] for key in sorted(spellings)]
    codes = {text: code for code, group in enumerate(groups) for text in group}
    return Categories(
        np.array([codes.get(text, MISSING_CODE) for text in column.texts])[column.codes],
        [_normalize_text(group[0]) for group in groups],
        len(codes) - len(groups),
    )


def _get_category_key(text: str) -> tuple[float, str]:
    text = _normalize_text(text)
    if re.fullmatch(r"-?(0|[1-9]\d{0,14})([.,]0+)?", text):  # spreadsheets save 1 as 1.0
        return int(re.split("[.,]", text)[0]), ""
    # Single letters can be classes that differ only in case.
    return np.inf, text if len(text) == 1 else text.casefold().removesuffix(".")


def is_numeric_id(name: str, numbers: Floats) -> bool:
    """Whether unique integers are identifiers: consecutive, or in a column that is named so."""
    present = np.sort(numbers[~np.isnan(numbers)])
    if len(present) < len(numbers) / 2 or (present % 1).any() or not np.diff(present).all():
        return False
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    is_named = not name or name == "#" or any(word.lower() in _ID_WORDS for word in words)
    is_consecutive = len(present) >= 10 and np.ptp(present) < 1.1 * len(numbers)
    has_suffix = re.search("(?<!pa)(?<!ac)id$", name.lower())  # userid, but not paid or acid
    return bool(is_named or has_suffix or is_consecutive)
