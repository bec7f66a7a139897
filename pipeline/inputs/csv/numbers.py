"""The spellings of a number in a CSV cell: signs, digit groups, decimal marks and units."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_MISSING_VALUES = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})
# Between digits, a space or an apostrophe must separate thousands: 5'11 is not 511.
_IRREGULAR_GROUP = re.compile(r"\d[ '\u2019]+(?!\d{3}(?!\d))\d")
_NORMALIZATION = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\u2010", "---", " '\u2019")
_CELL = re.compile(
    r"(?P<prefix>(?:\D{0,7}[^\W\d_]\.(?=\d+[.,]\d)|[^\d\\]{0,8}?))"
    r"(?P<digits>[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?$))(?P<suffix>\D{0,12}[23]??)"
)
_DIGITS = {
    decimal_mark: re.compile(
        # The second kind of groups is the Indian one, as in 1,23,456.
        rf"(\d*|[1-9]\d?\d?([{group_mark}]\d\d\d)+|[1-9]\d?([{group_mark}]\d\d)+[{group_mark}]\d{{3}})"
        rf"([{decimal_mark}]\d*)?(e[-+]?\d+)?|inf(inity)?",
        re.IGNORECASE,
    )
    for decimal_mark, group_mark in (".,", ",.")
}
_SIGNS = {"#": 1, "+#": 1, "-#": -1, "#-": -1, "(#)": -1}
_CURRENCY_OR_PERCENT = re.compile(
    r"|[%‰]|[A-Z]{0,3}[$¢£¥\u20a0-\u20c0฿]|kr\.?|zł|Kč|Rs\.?"
    r"|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR|KRW|RUB|HKD|SGD"
)
_DECIMAL_POINT_CURRENCIES = "$", "£", "¥", "₹"


class NumberText(NamedTuple):
    """The parts of a cell such as `-$1,200.50` or `12 kg`."""

    sign: int
    digits: str
    prefix: str
    suffix: str
    has_known_unit: bool  # a currency, a percent sign or none; `A12` may be a code
    decimal_marks: str  # those under which `digits` is valid

    @property
    def unit(self) -> str:
        return self.prefix + self.suffix

    def convert_to_float(self, decimal_mark: str) -> float:
        digits = self.digits.replace("," if decimal_mark == "." else ".", "")
        return self.sign * float(digits.replace(",", "."))


def split_number(text: str) -> NumberText | None:
    """Return None unless `text` is one number, with at most a short text on either side."""
    text = unicodedata.normalize("NFKC", text)
    match = _CELL.fullmatch(text.translate(_NORMALIZATION))
    if not match or _IRREGULAR_GROUP.search(text):
        return None
    prefix, digits, suffix = match.groups()
    sign, prefix, suffix, has_known_unit = _parse_affixes(prefix, suffix)
    marks = "".join([mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits)])
    if len(marks) == 2 and "," in digits and prefix in _DECIMAL_POINT_CURRENCIES:
        marks = "."
    return NumberText(sign, digits, prefix, suffix, has_known_unit, marks) if marks else None


@lru_cache(maxsize=1024)
def _parse_affixes(prefix: str, suffix: str) -> tuple[int, str, str, bool]:
    """Take the sign out of the text around the digits. Every other `-+()` belongs to the unit."""
    signs = "#".join(re.sub(r"[^-+()]", "", affix) for affix in (prefix, suffix))
    if signs in _SIGNS:
        prefix, suffix = (re.sub(r"[-+()]", "", affix) for affix in (prefix, suffix))
    return (
        _SIGNS.get(signs, 1),
        prefix,
        suffix,
        bool(_CURRENCY_OR_PERCENT.fullmatch(prefix + suffix)),
    )


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING_VALUES


def is_number(text: str) -> bool:
    number = split_number(text)
    return number is not None and number.has_known_unit
