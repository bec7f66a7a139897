"""A real PostgreSQL server on loopback."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.helpers import find_free_port


def find_pg_ctl():
    debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    return shutil.which("pg_ctl") or next(reversed(debian_paths), None)


@contextlib.contextmanager
def serve_postgres(pg_ctl):
    """Yield the SQLAlchemy URI of a new, empty server."""
    user, port = "postgres" if os.geteuid() == 0 else None, find_free_port()  # it refuses root
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def run_pg_ctl(*arguments):
            command = [pg_ctl, "-D", f"{directory}/data", "-s", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True)

        run_pg_ctl("init", "-o", "--username=team --auth=trust --encoding=UTF8 --no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {directory}"
        run_pg_ctl("start", "-l", f"{directory}/log", "-o", options)
        try:
            yield f"postgresql+psycopg2://team@127.0.0.1:{port}/postgres"
        finally:
            run_pg_ctl("stop", "-m", "immediate")
