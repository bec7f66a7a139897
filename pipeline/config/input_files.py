"""Moves the files of `InputFile` options between this process and a sweep's artifacts."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pipeline.inputs.code.digests import hash_file
from pipeline.inputs.input_files import (
    create_snapshot,
    find_snapshot,
    is_file_reference,
    require_snapshot,
)
from pipeline.inputs.secrets.references import is_reference, reveal_values


def list_file_references(configs: Any) -> dict[str, list[dict[str, str]]]:
    """The `{path, sha256}` values in a config or a list of configs, by artifact name."""
    references: dict[str, list[dict[str, str]]] = {}
    for reference in _iterate_references(configs):
        aliases = references.setdefault(f"inputs/{reference['sha256']}", [])
        if reference not in aliases:
            aliases.append(reference)
    return references


def _iterate_references(value: Any) -> Iterator[dict[str, str]]:
    if is_file_reference(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_references(item)


def collect_input_files(configs: Any) -> dict[str, Path]:
    """The files to store with a sweep of these validated configs, by artifact name."""
    return {
        name: require_snapshot(references[0])
        for name, references in list_file_references(configs).items()
    }


def restore_input_files(configs: Any, read_artifact: Callable[[str], bytes]) -> None:
    """Load the files that these stored configs need and this process does not have.

    Call it before validating or building them. `read_artifact` takes an artifact name of
    `collect_input_files`.
    """
    for name, references in list_file_references(configs).items():
        for reference in references:
            if not find_snapshot(reference):
                create_snapshot(reference["path"], read_artifact(name))
                require_snapshot(reference)


def hash_named_files(options: Any) -> dict[str, str]:
    """Hash the files that plain text options name, so that runs on other data are not pooled."""
    if is_reference(options):  # named by the reference, as the path is not stored
        digest = next(iter(hash_named_files(reveal_values(options)).values()), None)
        return {options["reference"]: digest} if digest else {}
    if isinstance(options, dict | list) and not is_file_reference(options):
        items = options.values() if isinstance(options, dict) else options
        return {path: sha for item in items for path, sha in hash_named_files(item).items()}
    if not (isinstance(options, str) and os.path.isfile(options)):  # noqa: PTH113 (never raises)
        return {}
    with contextlib.suppress(OSError):
        return {options: hash_file(Path(options))}
    return {}


def drop_file_hashes(value: Any) -> Any:
    """Return a config with each `{path, sha256}` replaced by its path."""
    if is_file_reference(value):
        return value["path"]
    if isinstance(value, dict):
        return {key: drop_file_hashes(item) for key, item in value.items()}
    return list(map(drop_file_hashes, value)) if isinstance(value, list) else value
