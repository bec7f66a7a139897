"""Interprets one column of a CSV table as numbers, categories or identifiers."""

import re
import unicodedata
from typing import Literal, NamedTuple

import numpy as np

from pipeline.core.arrays import Floats, Integers
from pipeline.core.errors import InputError
from pipeline.inputs.csv.numbers import is_missing, split_number
from pipeline.inputs.csv.tables import Column, CsvTable

MISSING_CODE = -1
MAX_FEW_VALUES = 12  # more suggests measurements, dates or free text
_MISSING_NUMBERS = frozenset("?-.\N{EN DASH}\N{EM DASH}")
_ACCOUNTING_ZERO = re.compile(r"[$€£¥]\s*-|-\s*[$€£¥]")
_CODE_PREFIX = re.compile(r"[^\W\d]$|^#")
_MAX_SAMPLED_TEXTS = 10_000
_MAX_STRAY_TEXTS = 5  # distinct ones, such as `unknown`, among many distinct numbers
_MIN_NUMERIC_SHARE = 0.8  # from this share of numbers on, any other cell is an error
_ID_WORDS = frozenset({"id", "idx", "index", "key", "no", "nr", "num", "number", "row", "unnamed"})


class Categories(NamedTuple):
    codes: Integers  # [row]: an index of `names`, or MISSING_CODE
    names: list[str]
    merged_count: int  # spellings that were merged into another


def parse_numeric_column(table: CsvTable, index: int) -> Floats | None:
    """Return the column as [row], with NaN for a missing value, or None if it holds text."""
    codes, texts = table.cells[index]
    table.cells[index] = Column(codes, list(map(_replace_dash, texts)))
    try:
        numbers = table.parse_numbers(index)
    except InputError:
        kind = _classify_column(table.cells[index])
        if kind == "text":
            table.cells[index] = Column(codes, texts)
            return None
        try:
            numbers = table.parse_numbers(index, allow_any_unit=kind == "quantities")
        except InputError as error:
            remedy = "Correct it, or list the column in env.text_columns."
            raise InputError(f"{error} {remedy}") from None
    for row_index in np.flatnonzero(np.isinf(numbers)).tolist():
        raise table.create_error(row_index, index, "is not finite")
    return numbers


def _replace_dash(text: str) -> str:
    """A dash is a missing value. Beside a currency sign, it is the accounting format's zero."""
    if text in _MISSING_NUMBERS:
        return ""
    return text.replace("-", "0") if len(text) < 20 and _ACCOUNTING_ZERO.fullmatch(text) else text


def _classify_column(column: Column) -> Literal["numbers", "quantities", "text"]:
    """Quantities are numbers with any unit, as in `1.5 kg`. They differ from codes such as `4WD`
    and `A17` by a fractional part, or by having too many values for categories.
    """
    sampled_codes = column.codes[:: 1 + len(column.texts) // _MAX_SAMPLED_TEXTS]
    codes, row_counts = np.unique(sampled_codes, return_counts=True)
    texts = [column.texts[code] for code in codes.tolist()]
    is_present = np.array([not is_missing(text) for text in texts])
    row_counts *= is_present
    parts = list(map(split_number, texts))

    def is_dominant(is_member: list[bool]) -> bool:
        other_count = np.count_nonzero(is_present) - sum(is_member)
        has_few_other_values = other_count <= _MAX_STRAY_TEXTS and sum(is_member) > MAX_FEW_VALUES
        share = row_counts[is_member].sum() / max(int(row_counts.sum()), 1)
        return bool(has_few_other_values or share >= _MIN_NUMERIC_SHARE)

    if is_dominant([bool(part and part.has_known_unit) for part in parts]):
        return "numbers"
    if not is_dominant(list(map(bool, parts))):
        return "text"
    numbers = list(filter(None, parts))
    has_fraction = any(not number.digits.isdigit() for number in numbers)
    has_many_values = len(numbers) > MAX_FEW_VALUES or len(numbers) == row_counts.sum()
    is_code = any(
        not number.has_known_unit and _CODE_PREFIX.search(number.prefix) for number in numbers
    )
    has_one_unit = len({number.unit for number in numbers}) == 1
    has_unit_words = all(len(n.suffix) != 1 or n.suffix in "kKmMbB" for n in numbers)
    if is_code or not has_many_values:
        return "quantities" if has_fraction and has_one_unit else "text"
    return "quantities" if has_fraction or has_one_unit or has_unit_words else "text"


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


def classify_identifier(name: str, numbers: Floats) -> Literal["certain", "possible"] | None:
    """Whether a column of unique integers holds identifiers, by its name and its sequence."""
    present = np.sort(numbers[~np.isnan(numbers)])
    if len(present) < len(numbers) / 2 or (present % 1).any() or not np.diff(present).all():
        return None
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]
    is_named = name in ("", "#") or bool({"id", "idx", "unnamed"}.intersection(words))
    is_named |= bool(words) and _ID_WORDS.issuperset(words)
    # Also in `num_visits` and `bid`.
    has_hint = _ID_WORDS.intersection(words) or re.search("(?<!pa)(?<!ac)id$", name.lower())
    is_dense = len(present) >= 10 and np.ptp(present) < 1.1 * len(numbers)
    counts_rows = numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    if is_named or (is_dense and (has_hint or counts_rows)):
        return "certain"
    return "possible" if has_hint or is_dense else None
