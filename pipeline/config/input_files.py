"""Moves the files of `InputFile` options between this process and a sweep's artifacts."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pipeline.inputs.code.digests import hash_file
from pipeline.inputs.input_files import (
    create_snapshot,
    find_snapshot,
    is_file_reference,
    require_snapshot,
)
from pipeline.inputs.plain_data import find_values, replace_values
from pipeline.inputs.secrets.references import is_reference, reveal_values


def list_file_references(configs: object) -> dict[str, list[dict[str, str]]]:
    """The `{path, sha256}` values in a config or a list of configs, by artifact name."""
    references: dict[str, list[dict[str, str]]] = {}
    for _, reference in find_values(configs, is_file_reference):
        aliases = references.setdefault(f"inputs/{reference['sha256']}", [])
        if reference not in aliases:
            aliases.append(reference)
    return references


def collect_input_files(configs: object) -> dict[str, Path]:
    """The files to store with a sweep of these validated configs, by artifact name."""
    return {
        name: require_snapshot(references[0])
        for name, references in list_file_references(configs).items()
    }


def restore_input_files(configs: object, read_artifact: Callable[[str], bytes]) -> None:
    """Load the files that these stored configs need and this process does not have.

    Call it before validating or building them. `read_artifact` takes an artifact name of
    `collect_input_files`.
    """
    for name, references in list_file_references(configs).items():
        for reference in references:
            if not find_snapshot(reference):
                create_snapshot(reference["path"], read_artifact(name))
                require_snapshot(reference)


def hash_named_files(options: object) -> dict[str, str]:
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


def drop_file_hashes(value: object) -> Any:
    """Return a config with each `{path, sha256}` replaced by its path."""
    return replace_values(value, is_file_reference, lambda reference: reference["path"])
