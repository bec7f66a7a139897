"""The checksums of a run's result artifacts, which are stored in a tag."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pipeline.tracking.record import StoredRun

TAG = "checksums"
_LENGTH = 16  # hexadecimal digits of SHA-256
_PROVENANCE_NAMES = "provenance.json", "code", "plugins"


def is_result_artifact(name: str) -> bool:
    return name.partition("/")[0] not in _PROVENANCE_NAMES


def compute_checksum(file: Any) -> str:
    """Return the checksum of an open binary file."""
    return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]


def format_checksums(directory: Path, names: Iterable[str]) -> str:
    """Return the tag's value for these files and subdirectories of `directory`."""
    checksums = {}
    for name in filter(is_result_artifact, names):
        for path in filter(Path.is_file, [directory / name, *(directory / name).rglob("*")]):
            with path.open("rb") as file:
                checksums[path.relative_to(directory).as_posix()] = compute_checksum(file)
    return json.dumps(checksums, separators=(",", ":"))


def get_checksums(run: StoredRun) -> dict[str, str]:
    """Return artifact name -> checksum; empty for format 1."""
    checksums: dict[str, str] = json.loads(run.tags.get(TAG, "{}"))
    return checksums
