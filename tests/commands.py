"""Runs a `testbed` command in the test's own process, which saves seconds of imports."""

import contextlib
import io
import re
import shlex
import shutil
from pathlib import Path

from pipeline.cli.dispatch import run_command_line
from pipeline.tracking.backends.backend import RunQuery
from tests.helpers import open_store


def run_in_process(line, directory=".", status=0):
    """Return the standard output and error of `testbed LINE`, after checking its exit status."""
    output = io.StringIO()
    with (
        contextlib.chdir(directory),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        actual_status = run_command_line(shlex.split(line))
    assert actual_status == status, output.getvalue()
    return output.getvalue()


def query_runs(location, status=None, **tags):
    """Return the runs with these tags, oldest first; by default those of jobs."""
    if not isinstance(location, str) and not (location / "mlflow.db").exists():
        return []
    tags = {key: value for key, value in {"kind": "run", **tags}.items() if value}
    return open_store(location).find_runs(RunQuery(tags, status=status))[::-1]


def get_sweep_id(output):
    return re.search(r"^(?:Sweep|Stored): +(\w+)$", output, re.MULTILINE)[1]


def get_artifact_path(run, name):
    return Path.from_uri(run.artifact_uri) / name


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def add_payout_env(directory):
    """Define env=payout; see fixtures/payout.py."""
    (directory / "conf/env").mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).parent / "fixtures/payout.py", directory)
    (directory / "conf/env/payout.yaml").write_text(
        "# @package _global_\nenv: {_target_: payout.Payout, path: null, variable: null}\n"
        "steps: 10\nreplicates: 6\n"
    )
