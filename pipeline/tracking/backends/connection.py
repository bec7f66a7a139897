"""Opens a store without telemetry or log output, and translates its failures into remedies."""

import contextlib
import importlib
import logging
import os
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from pipeline.core.errors import InputError, StoreError, TestbedError, format_install_hint
from pipeline.inputs.secrets.redaction import redact_secrets
from pipeline.tracking.address import Address, format_sqlite_uri
from pipeline.tracking.backends import local
from pipeline.tracking.backends.backend import PermissionDeniedError
from pipeline.tracking.backends.sqlite_tables import Database, UnknownSchemaError
from pipeline.tracking.runs.encoding import write_files

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from requests import Response

SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # With MLflow's defaults, one call to an unreachable server blocks for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}
_PROBE_TIMEOUT_SECONDS = 4


def load_mlflow() -> ModuleType:
    for name, value in SETTINGS.items():
        os.environ.setdefault(name, value)
    return _import_mlflow()


@cache
def _import_mlflow() -> ModuleType:
    mlflow = importlib.import_module("mlflow")
    for name in "mlflow", "alembic", "urllib3":
        logging.getLogger(name).setLevel(logging.CRITICAL)
    return mlflow


def open_database(path: Path, timeout_seconds: float) -> Database:
    """Open a SQLite store. Create it if it is absent, and follow it if it was moved."""
    if not path.exists():
        _create_database(path)
    database = Database(path, timeout_seconds)
    # A read-only store still lists, and MLflow's client handles another schema.
    with contextlib.suppress(PermissionDeniedError, UnknownSchemaError):
        database.relocate_artifacts()
    return database


def _create_database(path: Path) -> None:
    """Build the file elsewhere and rename it, so that it is either complete or absent."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    lock_path = Path(f"{path}.lock")
    with FileLock(lock_path), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        if not path.exists():
            draft = _create_empty_database(Path(directory, "mlflow.db"))
            with contextlib.closing(draft), contextlib.suppress(UnknownSchemaError):
                draft.initialize_store(local.get_artifact_directory(path).as_uri())
            write_files({path.name: draft.path}, path.parent)
    with contextlib.suppress(OSError):
        lock_path.unlink()


def _create_empty_database(path: Path) -> Database:
    """Have MLflow create `path`. That takes seconds, so the user's cache keeps a template."""
    from importlib.metadata import version

    from filelock import FileLock
    from platformdirs import user_cache_path

    name = f"mlflow-{version('mlflow')}.db"
    cache_errors = OSError, RuntimeError, sqlite3.DatabaseError  # RuntimeError: no home directory
    with contextlib.suppress(*cache_errors):
        copy = Database(shutil.copyfile(user_cache_path("rl-testbed") / name, path.with_name(name)))
        if copy.get_revision():
            return copy
    load_mlflow().MlflowClient(format_sqlite_uri(path)).get_experiment("0")
    with contextlib.suppress(*cache_errors):
        directory = user_cache_path("rl-testbed")
        with FileLock(directory / "template.lock", timeout=0):  # else another process writes it
            write_files({name: path}, directory)
    return Database(path)


def connect_client(address: Address) -> MlflowClient:
    """Return an MlflowClient on a store that has responded."""
    mlflow = load_mlflow()
    if address.is_server:
        send_request(address, "GET", "/health", is_probe=True)
    elif address.display_uri.startswith(("postgresql", "mysql")):
        from sqlalchemy import NullPool, create_engine

        timeout = {"connect_timeout": _PROBE_TIMEOUT_SECONDS}
        try:
            create_engine(address.uri, connect_args=timeout, poolclass=NullPool).connect().close()
        except ImportError as error:
            hint = format_install_hint("postgres")
            raise InputError(f"{error}. For PostgreSQL: {hint}") from None
    try:
        return mlflow.MlflowClient(address.uri)
    except Exception as error:
        from alembic.util import CommandError

        # MLflow's schema check raises the base class; its other errors here are subclasses.
        is_schema_error = type(error) is mlflow.MlflowException and not error.__cause__
        if not (is_schema_error or isinstance(error, CommandError)):
            raise
        raise StoreError(
            f"{address.display_uri} is from another MLflow version: if that is older, back it up"
            f" and run `mlflow db upgrade {address.display_uri}`; if newer, upgrade MLflow."
        ) from None


def send_request(
    address: Address,
    method: str,
    endpoint: str,
    params: Mapping[str, str] | None = None,
    data: bytes | None = None,
    is_probe: bool = False,
) -> Response:
    """Call a server's endpoint that MlflowClient lacks. A probe has one short attempt.

    Two private functions of MLflow apply all of its TLS and login settings, as its client does.
    If they have changed, the request has only the password, token and certificate variables.
    """
    load_mlflow()
    import requests

    setting = os.environ.get
    timeout = _PROBE_TIMEOUT_SECONDS if is_probe else int(os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"])
    with contextlib.suppress(ImportError, TypeError):
        from mlflow.utils.credentials import get_default_host_creds
        from mlflow.utils.rest_utils import http_request

        credentials = get_default_host_creds(address.uri)
        options = {"params": params, "data": data, "max_retries": 0 if is_probe else None}
        response: Response = http_request(credentials, endpoint, method, timeout=timeout, **options)
        return response
    user, token = setting("MLFLOW_TRACKING_USERNAME"), setting("MLFLOW_TRACKING_TOKEN")
    return requests.request(
        method,
        address.uri.rstrip("/") + endpoint,
        params=params,
        data=data,
        timeout=timeout,
        auth=(user, setting("MLFLOW_TRACKING_PASSWORD", "")) if user else None,
        headers={"Authorization": f"Bearer {token}"} if token else {},
        verify=setting("MLFLOW_TRACKING_SERVER_CERT_PATH", True),
        cert=setting("MLFLOW_TRACKING_CLIENT_CERT_PATH"),
    )


@contextlib.contextmanager
def translate_errors(address: Address) -> Iterator[None]:
    """Raise a StoreError without credentials for any failure of a library."""
    try:
        yield
    except TestbedError:
        raise
    except Exception as error:
        raise StoreError(_describe_error(address, error)) from None


def _describe_error(address: Address, error: BaseException) -> str:
    uri, causes = address.display_uri, [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    codes = {getattr(cause, "error_code", None) for cause in causes}
    codes |= {getattr(getattr(cause, "response", None), "status_code", None) for cause in causes}
    if codes & {"UNAUTHENTICATED", 401}:
        return (
            f"{uri} refuses the login: set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD,"
            " or MLFLOW_TRACKING_TOKEN."
        )
    if address.is_server and "Invalid Host header" in str(error):
        return f"{uri} refuses this host name: add it to `mlflow server --allowed-hosts`."
    if requests := sys.modules.get("requests"):
        if any(isinstance(cause, requests.exceptions.SSLError) for cause in causes):
            return (
                f"The TLS connection to {uri} failed: for a private certificate authority, set"
                " MLFLOW_TRACKING_SERVER_CERT_PATH to its certificate file."
            )
        if any(isinstance(c, requests.ConnectionError | requests.Timeout) for c in causes):
            return f"{uri} does not answer: start that server, or change tracking.uri."
    return f"The store {uri} cannot be used: {redact_secrets(' '.join(str(error).split()))[:300]}"
