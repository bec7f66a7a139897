"""Opens a store without telemetry or log output, and translates its failures into remedies."""

import contextlib
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.core.errors import InputError, StoreError, TestbedError, format_install_hint
from pipeline.inputs.secrets.redaction import redact_secrets
from pipeline.tracking.address import Address, format_sqlite_uri
from pipeline.tracking.backends import local
from pipeline.tracking.backends.backend import PermissionDeniedError
from pipeline.tracking.backends.sqlite_tables import SCHEMA_RELEASE, Database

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


def load_mlflow() -> Any:
    for name, value in SETTINGS.items():
        os.environ.setdefault(name, value)
    return _import_mlflow()


@cache
def _import_mlflow() -> Any:
    import mlflow

    for name in "mlflow", "alembic", "urllib3":
        logging.getLogger(name).setLevel(logging.CRITICAL)
    return mlflow


def open_database(path: Path, timeout_seconds: float) -> Database:
    """Open a SQLite store. Create it if it is absent, and follow it if it was moved."""
    if not path.exists():
        _create_database(path)
    database = Database(path, timeout_seconds)
    if database.get_revision():
        with contextlib.suppress(PermissionDeniedError):  # a read-only store still lists
            database.relocate_artifacts()
    return database


def _create_database(path: Path) -> None:
    """Build the file elsewhere and rename it, so that it is either complete or absent."""
    from importlib.metadata import version

    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    lock_path, staged_path = Path(f"{path}.lock"), Path(f"{path}.new")
    with FileLock(lock_path), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        if not path.exists():
            with contextlib.closing(Database(Path(directory, "mlflow.db"))) as draft:
                if version("mlflow").startswith(SCHEMA_RELEASE):
                    draft.create_tables()
                else:
                    load_mlflow().MlflowClient(format_sqlite_uri(draft.path)).get_experiment("0")
                draft.set_experiment_locations(local.get_artifact_directory(path).as_uri())
            shutil.copyfile(draft.path, staged_path)
            staged_path.replace(path)
    with contextlib.suppress(OSError):
        lock_path.unlink()


def connect_client(address: Address) -> Any:
    """Return an MlflowClient on a store that has responded."""
    mlflow = load_mlflow()
    if address.is_server:
        send_request(address, "GET", "/health", timeout=_PROBE_TIMEOUT_SECONDS, max_retries=0)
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


def send_request(address: Address, method: str, endpoint: str, **options: Any) -> Any:
    """Call a server's endpoint that MlflowClient lacks, and return the `requests.Response`.

    These two private functions apply all of MLflow's TLS and login settings, as its client does.
    pyproject.toml bounds MLflow below 4, and tests/integration/test_services.py covers them.
    """
    load_mlflow()
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    return http_request(get_default_host_creds(address.uri), endpoint, method, **options)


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
