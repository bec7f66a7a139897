"""Finds and replaces values in plain data: nested dicts and lists, as YAML and JSON give them."""

from collections.abc import Callable, Iterator
from typing import Any, TypeGuard


def find_values[T](
    data: object, matches: Callable[[object], TypeGuard[T]], key: str = ""
) -> Iterator[tuple[str, T]]:
    """Yield each matching value with its dotted key. List indices are left out of the key."""
    if matches(data):
        yield key, data
    elif isinstance(data, dict):
        for name, item in data.items():
            yield from find_values(item, matches, f"{key}.{name}".lstrip("."))
    elif isinstance(data, list):
        for item in data:
            yield from find_values(item, matches, key)


def replace_values[T](
    data: object, matches: Callable[[object], TypeGuard[T]], convert: Callable[[T], object]
) -> Any:
    """Return a copy of `data` with each matching value converted."""
    if matches(data):
        return convert(data)
    if isinstance(data, dict):
        return {key: replace_values(item, matches, convert) for key, item in data.items()}
    if isinstance(data, list):
        return [replace_values(item, matches, convert) for item in data]
    return data
