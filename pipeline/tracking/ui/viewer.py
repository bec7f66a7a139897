"""MLflow's UI on one store: a single process, on loopback."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from pipeline.core.errors import InputError, StoreError
from pipeline.inputs.secrets.redaction import redact_secrets
from pipeline.tracking.address import Address
from pipeline.tracking.backends.connection import SETTINGS

HOST = "127.0.0.1"


def check_port_available(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"Port {port} is busy or not allowed ({os.strerror(error.errno or 0)}):"
            " choose another with --port."
        ) from None


@contextlib.contextmanager
def serve_ui(address: Address, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the server once it listens, and terminate it afterwards."""
    environment = SETTINGS | dict(os.environ)
    # In the environment, because other users can read a command line.
    environment["MLFLOW_BACKEND_STORE_URI"] = address.uri
    command = [sys.executable, "-P", str(Path(__file__).with_name("ui_server.py")), HOST, str(port)]
    with tempfile.TemporaryFile() as log:
        # The server looks for proxied artifacts in ./mlartifacts.
        directory = address.database_path and address.database_path.parent
        server = subprocess.Popen(command, cwd=directory, env=environment, stdout=log, stderr=log)
        try:
            while not _is_listening(port):
                if server.poll() is not None:
                    log.seek(0)
                    tail = redact_secrets(log.read().decode(errors="replace"))[-600:]
                    raise StoreError(f"MLflow's UI did not start:\n{tail}")
                time.sleep(0.1)
            yield server
        finally:
            server.kill()
            server.wait()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
