"""Short hashes of files and of plain data."""

import hashlib
import json
from pathlib import Path

DIGEST_LENGTH = 16  # hexadecimal digits of SHA-256
_CHUNK_BYTES = 2**24


def normalize_line_ends(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")


def hash_content(content: bytes) -> str:
    """Hash the content of a file. CRLF and LF give the same digest."""
    return hashlib.sha256(normalize_line_ends(content)).hexdigest()[:DIGEST_LENGTH]


def hash_file(path: Path) -> str:
    """As `hash_content`, for a file of any size."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES) + file.readline():  # never splits a CRLF
            digest.update(normalize_line_ends(chunk))
    return digest.hexdigest()[:DIGEST_LENGTH]


def hash_json(data: object) -> str:
    return hash_content(json.dumps(data, sort_keys=True).encode())
