"""The artifact directories of a SQLite store, which can be moved or copied."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

PROXIED_SCHEME = "mlflow-artifacts"
_ROOT_NAME, _DIRECTORY_PREFIX = "mlruns", "testbed"
_DEFAULT_DATABASE_NAME = "mlflow.db"


def get_artifact_root(database: Path) -> Path:
    return database.parent / _ROOT_NAME


def get_artifact_directory(database: Path) -> Path:
    """Return the directory of new runs. Two databases in one directory never share it."""
    suffix = "" if database.name == _DEFAULT_DATABASE_NAME else f"-{database.name}"
    return get_artifact_root(database) / f"{_DIRECTORY_PREFIX}{suffix}"


def is_local_uri(uri: str) -> bool:
    scheme = urlsplit(uri).scheme
    return scheme == "file" or len(scheme) < 2  # one letter is a Windows drive


def convert_uri_to_path(uri: str) -> Path:
    """Unlike `Path.from_uri`, this accepts another platform's URI, which a moved store holds."""
    parts = urlsplit(uri)
    if parts.scheme != "file":
        return Path(uri)
    path = parts.path
    if parts.netloc.endswith(":"):  # file://C:/directory
        path = f"{parts.netloc}{path}"
    elif parts.netloc not in ("", "localhost"):  # a UNC path, file://server/share
        path = f"//{parts.netloc}{path}"
    # The leading // is an empty authority, without which a UNC path's server would be one.
    return Path(url2pathname(f"//{path}" if path.startswith("/") else path))


def find_owner(uri: str) -> Path | None:
    """Return the database in whose artifact directory `uri` lies, whether it exists or not."""
    pattern = f"(.*/){_ROOT_NAME}/{_DIRECTORY_PREFIX}(?:-([^/]+))?(?:/.*)?"
    match = is_local_uri(uri) and re.fullmatch(pattern, convert_uri_to_path(uri).as_posix())
    return Path(match[1], match[2] or _DEFAULT_DATABASE_NAME) if match else None


def link_artifacts(database: Path, run_id: str, uri: str) -> str:
    """Give a run its own directory with the files at `uri`, and return that directory's URI.

    `mlflow gc` then removes only this database's hard links. Writing an artifact replaces the
    link, so it never changes the other database's file.
    """
    source = convert_uri_to_path(uri)
    target = get_artifact_directory(database) / run_id / "artifacts"
    if source.exists() and target.exists():
        shutil.copytree(source, target, copy_function=_link_file, dirs_exist_ok=True)
    elif source.exists():  # staged, because `relocate_uri` takes an existing directory as complete
        staged = target.with_name("artifacts.new")
        shutil.copytree(source, staged, copy_function=_link_file, dirs_exist_ok=True)
        staged.rename(target)
    return target.as_uri()


def _link_file(source: str, target: str) -> None:
    if Path(target).exists() and Path(target).samefile(source):
        return
    staged = Path(f"{target}.link")
    staged.unlink(missing_ok=True)
    try:
        os.link(source, staged)
    except OSError:  # another file system, or one without hard links
        shutil.copy2(source, staged)
    staged.replace(target)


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
    # If only the database moved, the artifacts are still at the old path.
    is_moved = new_path != old_path and (new_path.exists() or (is_own and not old_path.exists()))
    return new_path.as_uri() if is_moved else uri
