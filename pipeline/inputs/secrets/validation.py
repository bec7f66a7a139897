"""Puts references back into an option's value after Pydantic has validated the values."""

from functools import cache
from typing import Any

from pydantic import Secret, SecretBytes, SecretStr, TypeAdapter

from pipeline.core.errors import InputError
from pipeline.inputs.input_files import create_file_reference, is_file_reference, require_snapshot
from pipeline.inputs.option_messages import get_schema, list_choices
from pipeline.inputs.secrets.redaction import REDACTED, record_secret_key
from pipeline.inputs.secrets.references import (
    bind_literal,
    has_references,
    is_reference,
    record_values,
    reveal_values,
)

_SECRET_TYPES = Secret, SecretBytes, SecretStr


@cache
def has_secret_type(adapter: TypeAdapter[Any]) -> bool:
    """Whether the annotation is a secret type of Pydantic, or contains one."""
    return "Secret" in repr(adapter.core_schema)


def mask_values(value: Any) -> Any:
    """Return plain data of the same shape, with `***` for each value."""
    if isinstance(value, dict):
        return {key: mask_values(item) for key, item in value.items()}
    return list(map(mask_values, value)) if isinstance(value, list) else REDACTED


def conceal_values(key: str, value: Any, adapter: TypeAdapter[Any], validated: Any) -> Any | None:
    """Return the stored form of `value`, or None if nothing in it needs to be concealed.

    A variable that became a number, a boolean or one of the option's choices is no secret. Text is
    taken only from `value`, as a validator may have moved or changed it.
    """
    choices = _collect_choices(get_schema(adapter))
    is_concealed = False

    def conceal(key: str, raw: Any, typed: Any, dumped: Any) -> Any:
        nonlocal is_concealed
        if isinstance(typed, _SECRET_TYPES):
            is_concealed = True
            return _conceal_secret(key, raw)
        if is_file_reference(dumped):
            is_concealed |= is_reference(raw)
            return _rename_file(dumped, raw["reference"]) if is_reference(raw) else dumped
        if is_reference(raw):
            if isinstance(dumped, int | float) or (isinstance(dumped, str) and dumped in choices):
                return dumped
            is_concealed = True
            return raw
        if isinstance(raw, dict):
            typed, dumped = (item if isinstance(item, dict) else {} for item in (typed, dumped))
            return {
                name: conceal(f"{key}.{name}", item, typed.get(name), dumped.get(name))
                for name, item in raw.items()
            }
        if isinstance(raw, list):
            columns = (_align_items(items, len(raw)) for items in (typed, dumped))
            return [conceal(key, *row) for row in zip(raw, *columns, strict=True)]
        return raw

    typed, dumped = (
        adapter.dump_python(validated, mode=mode, warnings=False, by_alias=True)
        for mode in ("python", "json")
    )
    concealed = conceal(key, value, typed, dumped)
    record_values(concealed)
    return concealed if is_concealed else None


def _align_items(items: Any, count: int) -> list[Any]:
    """A set has no order, but all its items have one type."""
    if isinstance(items, list | tuple) and len(items) == count:
        return list(items)
    is_secret_set = isinstance(items, set | frozenset) and items
    return [next(iter(items)) if is_secret_set else None] * count


def _conceal_secret(key: str, value: Any) -> Any:
    if isinstance(value, float | bool):  # YAML reads 12e3 as a number, and its spelling is lost
        raise InputError(f"{key} is a secret, which must be text: put it in quotes.")
    if is_reference(value):
        return value
    record_secret_key(key)
    return bind_literal(reveal_values(value) if has_references(value) else value)


def _rename_file(file: dict[str, str], template: str) -> dict[str, str]:
    """Name an input file by the reference to its path. Readers may depend on its suffix."""
    snapshot = require_snapshot(file)
    name = template.removesuffix(snapshot.suffix) + snapshot.suffix
    return create_file_reference(name, snapshot.read_bytes())


def _collect_choices(schema: Any) -> set[str]:
    if isinstance(schema, list):
        return set().union(*map(_collect_choices, schema))
    if isinstance(schema, dict):
        own = list_choices(schema) if schema.get("type") == "string" else []
        return {*own, *_collect_choices(list(schema.values()))}
    return set()
