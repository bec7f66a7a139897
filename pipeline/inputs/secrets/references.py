"""Options whose text is never stored: those from environment variables, and typed secrets.

A config holds `{reference, fingerprint}` in place of such a value. The value stays in this
process, and only the constructor gets it. Nothing here reads a variable that a config names.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from pipeline.core.errors import InputError
from pipeline.inputs.secrets.redaction import REDACTED, record_option_value

VARIABLE_PATTERN = re.compile(r"\$\{oc\.env:([^${},]+)\}")
_WORKER_VARIABLE = "TESTBED_SECRET_OPTIONS"

type Reference = dict[str, str]


class _Secret(NamedTuple):
    value: Any
    parts: dict[str, str]  # each text to redact, with its replacement


_secrets: dict[str, _Secret] = {}  # by fingerprint


def format_variable(name: str) -> str:
    return f"${{oc.env:{name}}}"


def is_reference(value: Any) -> bool:
    is_mapping = isinstance(value, dict) and value.keys() == {"reference", "fingerprint"}
    return is_mapping and all(isinstance(text, str) for text in value.values())


@cache
def _hash_slowly(text: str) -> bytes:
    """Takes about 50 ms, so that guesses are costly to test against a stored fingerprint."""
    data = text.encode(errors="surrogateescape")
    return hashlib.scrypt(data, salt=b"rl-testbed", n=2**14, r=8, p=1)


def _register_secret(text: str, secret: _Secret) -> Reference:
    hashes = b"".join(map(_hash_slowly, secret.parts))
    fingerprint = hashlib.sha256(json.dumps([text, *secret.parts.values()]).encode() + hashes)
    _secrets[fingerprint.hexdigest()[:10]] = secret
    return {"reference": text, "fingerprint": fingerprint.hexdigest()[:10]}


def bind_variables(template: str, variables: Mapping[str, str]) -> Reference:
    """Return the reference to `template`, with each `${oc.env:NAME}` in `variables` filled in."""
    value = VARIABLE_PATTERN.sub(lambda match: variables.get(match[1], match[0]), template)
    names = (name for name in VARIABLE_PATTERN.findall(template) if name in variables)
    parts = {variables[name]: format_variable(name) for name in names}
    return _register_secret(template, _Secret(value, parts))


def bind_literal(value: Any) -> Reference:
    """Return the reference to a secret that was written in a file or an override."""
    text = value if isinstance(value, str) else json.dumps(value)
    record_option_value(text, REDACTED)
    return _register_secret(REDACTED, _Secret(value, {text: REDACTED}))


def is_bound(reference: Reference) -> bool:
    return reference["fingerprint"] in _secrets


def export_secrets(configs: Any) -> dict[str, str]:
    """Return the environment variables that give a worker the values of these configs."""
    used = {own["fingerprint"]: _get_secret(own) for _, own in iterate_references(configs)}
    # In hexadecimal, as launchers interpolate the values of variables.
    return {_WORKER_VARIABLE: json.dumps(used).encode().hex()} if used else {}


def _get_secret(reference: Reference) -> _Secret:
    if not is_bound(reference) and _WORKER_VARIABLE in os.environ:
        inherited = json.loads(bytes.fromhex(os.environ[_WORKER_VARIABLE]))
        _secrets.update({key: _Secret(*fields) for key, fields in inherited.items()})
    if not is_bound(reference):
        raise InputError(f"The value of {reference['reference']} is not stored, and was not read.")
    return _secrets[reference["fingerprint"]]


def iterate_references(value: Any, key: str = "") -> Iterator[tuple[str, Reference]]:
    """Yield each reference in plain data, with its dotted key. List indices are left out."""
    if is_reference(value):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from iterate_references(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from iterate_references(item, key)


def has_references(value: Any) -> bool:
    return any(iterate_references(value))


def list_changed_secrets(old: Any, new: Any) -> list[str]:
    """Return the keys whose references differ between two forms of one config."""
    pairs = zip(iterate_references(old), iterate_references(new), strict=False)
    return list(dict.fromkeys(first[0] for first, second in pairs if first != second))


def _replace_references(value: Any, replace: Callable[[Reference], Any]) -> Any:
    if is_reference(value):
        return replace(value)
    if isinstance(value, dict):
        return {key: _replace_references(item, replace) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_references(item, replace) for item in value]
    return value


def reveal_values(value: Any) -> Any:
    """Return plain data with each reference replaced by its value."""
    return _replace_references(value, lambda reference: _get_secret(reference).value)


def format_references(value: Any) -> Any:
    """Return plain data with each reference replaced by its text, for display."""
    return _replace_references(value, lambda reference: reference["reference"])


def record_values(value: Any) -> None:
    """Make `redact_secrets` erase the values of the references in plain data."""
    for _, reference in iterate_references(value):
        for text, replacement in _get_secret(reference).parts.items():
            record_option_value(text, replacement)
