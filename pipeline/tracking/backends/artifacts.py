"""Reads and writes a run's artifacts, wherever the store keeps them."""

import contextlib
import io
import itertools
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from pipeline.core.errors import StoreError
from pipeline.tracking.address import Address
from pipeline.tracking.backends import local
from pipeline.tracking.backends.connection import load_mlflow, send_request
from pipeline.tracking.record import StoredRun
from pipeline.tracking.runs.encoding import list_files

_UPLOAD_PATH = "/ajax-api/2.0/mlflow/upload-artifact"
_UPLOAD_LIMIT_BYTES = 10 * 2**20
_CACHE_LIMIT_BYTES = 128 * 2**20


class MissingArtifactError(StoreError):
    """A run does not have the requested artifact."""


class UploadCache:
    """Uploaded result data, which the comparison after a sweep would download again."""

    def __init__(self) -> None:
        self._contents: dict[tuple[str, str], bytes] = {}
        self._free_bytes = _CACHE_LIMIT_BYTES

    def add_files(self, run_id: str, directory: Path) -> None:
        for path in directory.iterdir():
            is_data = path.suffix in (".json", ".npz", ".parquet", ".yaml")
            if is_data and path.stat().st_size < self._free_bytes:
                self._contents[run_id, path.name] = path.read_bytes()
                self._free_bytes -= path.stat().st_size

    def pop_file(self, run_id: str, name: str) -> IO[bytes] | None:
        """Return each file once, so that a later check reads what the store holds."""
        content = self._contents.pop((run_id, name), b"")
        self._free_bytes += len(content)
        return io.BytesIO(content) if content else None


def find_local_directory(address: Address, artifact_uri: str) -> Path | None:
    """Return the directory of `artifact_uri`, if this process accesses it directly."""
    if address.is_server:
        return None  # a path in the URI is one on the server's machine
    if local.is_local_uri(artifact_uri):
        return local.convert_uri_to_path(artifact_uri)
    parts = urlsplit(artifact_uri)
    if address.database_path and parts.scheme == local.PROXIED_SCHEME:
        # The default destination of a server that was started in the store's directory.
        return address.database_path.parent / "mlartifacts" / parts.path.lstrip("/")
    return None


def open_artifact(address: Address, run: StoredRun, name: str) -> IO[bytes]:
    """Open the artifact `name` for reading. Raise MissingArtifactError if it is absent."""
    if file := _open_file(address, run, name):
        return file
    joined = io.BytesIO()
    for index in itertools.count():
        if not (part := _open_file(address, run, f"{name}.part{index}")):
            break
        with part:
            joined.write(part.read())
    if not joined.tell():
        raise MissingArtifactError(f"Run {run.id} has no {name} in {run.artifact_uri}.")
    joined.seek(0)
    return joined


def _open_file(address: Address, run: StoredRun, name: str) -> IO[bytes] | None:
    if directory := find_local_directory(address, run.artifact_uri):
        try:
            return (directory / name).open("rb")
        except FileNotFoundError:
            return None
    scheme = urlsplit(run.artifact_uri).scheme
    if address.is_server and scheme in ("", "file", local.PROXIED_SCHEME):
        parameters = {"run_uuid": run.id, "path": name}
        response = send_request(address, "GET", "/get-artifact", params=parameters)
        if response.status_code == 404:
            return None
        response.raise_for_status()
        return io.BytesIO(response.content)
    artifacts, options = load_mlflow().artifacts, {"tracking_uri": address.uri}
    with tempfile.TemporaryDirectory() as temporary_directory:
        uri = f"{run.artifact_uri}/{name}"
        try:
            path = artifacts.download_artifacts(uri, dst_path=temporary_directory, **options)
        except load_mlflow().MlflowException:
            # Object stores report a missing file with no common error code.
            siblings = artifacts.list_artifacts(uri.rpartition("/")[0], **options)
            if any(Path(sibling.path).name == Path(name).name for sibling in siblings):
                raise
            return None
        return io.BytesIO(Path(path).read_bytes())


@contextlib.contextmanager
def open_artifact_directory(address: Address, run_id: str, artifact_uri: str) -> Iterator[Path]:
    """Yield a directory whose files are artifacts of the run when the block ends."""
    if directory := find_local_directory(address, artifact_uri):
        yield directory
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        yield Path(temporary_directory)
        if local.is_local_uri(artifact_uri):
            _upload_to_server_path(address, run_id, Path(temporary_directory))
        else:
            load_mlflow().MlflowClient(address.uri).log_artifacts(run_id, temporary_directory)


def _upload_to_server_path(address: Address, run_id: str, directory: Path) -> None:
    """Upload to a run whose artifact URI is a path on the server's machine.

    MLflow's client would write to that path on this machine. The endpoint limits the size, so a
    larger file is stored as NAME.part0, NAME.part1 and so on, which `open_artifact` joins.
    """
    for name, path in list_files(directory).items():
        is_split = path.stat().st_size > _UPLOAD_LIMIT_BYTES
        with path.open("rb") as file:
            for index, chunk in enumerate(iter(partial(file.read, _UPLOAD_LIMIT_BYTES), b"")):
                part_name = f"{name}.part{index}" if is_split else name
                parameters = {"run_uuid": run_id, "path": part_name}
                send_request(address, "POST", _UPLOAD_PATH, parameters, chunk).raise_for_status()
