"""The artifact directories of a SQLite store, which can be moved or copied."""

from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

PROXIED_SCHEME = "mlflow-artifacts"
_ROOT_NAME, _DIRECTORY_PREFIX = "mlruns", "testbed"


def get_artifact_root(database: Path) -> Path:
    return database.parent / _ROOT_NAME


def get_artifact_directory(database: Path) -> Path:
    """Return the directory of new runs. Two databases in one directory never share it."""
    suffix = "" if database.name == "mlflow.db" else f"-{database.name}"
    return get_artifact_root(database) / f"{_DIRECTORY_PREFIX}{suffix}"


def is_local_uri(uri: str) -> bool:
    return urlsplit(uri).scheme in ("", "file") or Path(uri).is_absolute()


def convert_uri_to_path(uri: str) -> Path:
    return Path(url2pathname(urlsplit(uri).path)) if uri.startswith("file:") else Path(uri)


def choose_run_location(database: Path, experiment_location: str) -> str:
    """Return the URI under which a new run of an experiment keeps its artifacts."""
    if is_local_uri(experiment_location):
        path = convert_uri_to_path(experiment_location)
        # MLflow's default location follows the working directory, so it can be another store's.
        is_usable = _ROOT_NAME not in path.parts or path.is_relative_to(get_artifact_root(database))
    else:
        is_usable = urlsplit(experiment_location).scheme != PROXIED_SCHEME
    return experiment_location if is_usable else get_artifact_directory(database).as_uri()


def relocate_uri(database: Path, uri: str, is_run: bool) -> str:
    """Return the artifact URI of a run or experiment after `database` was moved or copied."""
    if not is_local_uri(uri):
        return uri
    old_path = convert_uri_to_path(uri)
    _, separator, tail = old_path.as_posix().rpartition(f"/{_ROOT_NAME}/")
    if not separator:
        return uri
    new_path, is_own = get_artifact_root(database) / tail, tail.startswith(_DIRECTORY_PREFIX)
    if is_own and not is_run:
        return get_artifact_directory(database).as_uri()
    # If only the database moved, its runs still read the artifacts at the old path.
    is_moved = new_path != old_path and (new_path.exists() or (is_own and not old_path.exists()))
    return new_path.as_uri() if is_moved else uri
