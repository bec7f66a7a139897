"""Signals, kills and store failures. Each signal reaches a real process."""

import contextlib
import os
import shutil
import signal
import sqlite3

import pytest

from tests.commands import get_sweep_id, query_runs, replace_text, run_in_process
from tests.helpers import (
    SMALL,
    Server,
    add_gated_agent,
    find_free_port,
    finish_command,
    get_digests,
    open_store,
    read_artifact,
    read_comparison,
    run_command,
    start_command,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("blank_figures")
GATED = f"run -m agent=gated agent.number=1,2,3 {SMALL}"


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted")
    add_gated_agent(directory)
    (directory / "open").touch()
    run_command(GATED, directory)
    return directory


def start_until_second_job(directory, overrides="", location=None):
    add_gated_agent(directory)
    process = start_command(f"{GATED} {overrides}", directory)
    wait_until((directory / "waiting").exists, "the second job")
    wait_until(lambda: query_runs(location or directory, "RUNNING", job="1"), "its run")
    return process


def assert_resume_matches(directory, uninterrupted, overrides="", location=None):
    (directory / "open").touch()
    output = run_in_process(f"resume {overrides}", directory)
    location = location or directory
    assert get_digests(location) == get_digests(uninterrupted)
    assert read_comparison(location).equals(read_comparison(uninterrupted))
    assert len(query_runs(location, "FINISHED")) == 3
    assert [run.status for run in query_runs(location, kind="summary")] == ["FINISHED"]
    return output


def get_statuses(location):
    return {run.status for run in query_runs(location, kind=None)}


def test_concurrent_commands_create_one_store(tmp_path):
    for process in [start_command(f"run {SMALL} seed={seed}", tmp_path) for seed in range(4)]:
        finish_command(process)
    assert sorted(run.params["seed"] for run in query_runs(tmp_path)) == list("0123")
    assert get_statuses(tmp_path) == {"FINISHED"}


def test_a_live_run_is_not_resumed_and_a_killed_one_is(tmp_path, uninterrupted):
    process = start_until_second_job(tmp_path)
    assert "still running" in run_in_process("resume", status=2)
    assert len(query_runs(tmp_path, "RUNNING")) == 1
    process.kill()
    process.communicate()
    assert "KILLED" in run_in_process("list")
    assert not query_runs(tmp_path, "RUNNING")
    replace_text(tmp_path / "gated.py", "* self.number", "* 12345")
    assert "changed code or data (plug-in: gated.py)" in run_in_process("resume", status=2)
    replace_text(tmp_path / "gated.py", "* 12345", "* self.number")
    assert "Jobs run: 2" in assert_resume_matches(tmp_path, uninterrupted)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_a_sweep_stopped_before_it_is_stored_is_the_one_that_resumes(tmp_path, signal_number):
    run_in_process(f"run {SMALL}")
    process = start_command(f"run -m seed=5,6 {SMALL}", tmp_path)
    wait_until(lambda: any(p.stat().st_size for p in tmp_path.glob(".testbed-*")), "the request")
    process.send_signal(signal_number)
    process.communicate()
    sweep_id = get_sweep_id(run_command("resume", tmp_path))
    runs = query_runs(tmp_path, "FINISHED", sweep=sweep_id)
    assert [run.params["seed"] for run in runs] == ["5", "6"]
    assert not list(tmp_path.glob(".testbed*"))


def test_after_a_kill_at_any_stage_the_next_command_works(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    line = f"run -m seed=0,1,2,3 {SMALL}"
    for pattern in "mlflow.db*", "cache/**/*.nb*", "mlruns/**/curves.*":
        process = start_command(line, tmp_path, env=environment)
        wait_until(lambda pattern=pattern: any(tmp_path.glob(pattern)), pattern)
        process.kill()
        process.communicate()
    run_command(line, tmp_path, env=environment)
    assert "RUNNING" not in get_statuses(tmp_path)
    finished = query_runs(tmp_path, "FINISHED")
    assert len({run.tags["result_digest"] for run in finished}) == 4
    assert all(read_artifact(tmp_path, run, "replicates.parquet") for run in finished)


@pytest.mark.parametrize(
    ("signal_number", "line"),
    [
        (signal.SIGINT, "replicates=1e6 steps=1e5"),
        (signal.SIGTERM, "env=frozenlake agent=q_network episodes=1e6 replicates=2"),
        (signal.SIGTERM, "-m seed=0,1 replicates=1e6 steps=1e5 hydra/launcher=joblib"),
    ],
)
def test_a_long_run_logs_live_metrics_until_a_signal_stops_it(tmp_path, signal_number, line):
    process = start_command(f"run {line} workers=1", tmp_path, start_new_session=True)
    try:
        wait_until(
            lambda: any("live/reward" in run.metrics for run in query_runs(tmp_path, "RUNNING")),
            "live metrics",
        )
    finally:
        # Ctrl-C reaches the whole process group, and `kill` one process.
        (os.killpg if signal_number == signal.SIGINT else os.kill)(process.pid, signal_number)
    assert "Stopped" in finish_command(process, 128 + signal_number)
    assert get_statuses(tmp_path) == {"KILLED"}


@pytest.mark.parametrize(("launcher", "run"), [("basic", run_in_process), ("joblib", run_command)])
def test_two_of_five_jobs_fail(tmp_path, launcher, run):
    add_gated_agent(tmp_path)
    line = f"run -m agent=gated agent.number=1,-1,3,-2,5 {SMALL} hydra/launcher={launcher}"
    output = run(line, tmp_path, status=1)
    assert "number -1 is unlucky" in output and "number -2 is unlucky" in output
    tracebacks = [
        read_artifact(tmp_path, r, "traceback.txt") for r in query_runs(tmp_path, "FAILED")
    ]
    assert [b"gated.py" in traceback for traceback in tracebacks] == [True, True]
    assert (len(get_digests(tmp_path)), len(read_comparison(tmp_path))) == (3, 6)


def test_divergence_is_a_result_only_where_it_is_allowed(tmp_path):
    line = "run -m env=random_walk agent=td_lambda agent.trace_decay=0.95 episodes=10"
    line += " agent.step_size=0.1,1"
    output = run_in_process(line, status=1)
    assert "Diverged, and not ranked: step_size=1." in output
    assert "testbed resume" not in output  # it would diverge again
    sweep_id = get_sweep_id(run_in_process(f"{line} allow_divergence=true"))
    assert len(query_runs(tmp_path, "FAILED", sweep=sweep_id, diverged="true")) == 1
    assert "Jobs run: 0" in run_in_process("resume")
    assert "Identical: 2 of 2" in run_in_process(f"rerun {sweep_id}")


def test_a_server_that_is_down_is_named_without_its_password():
    uri = f"http://me:s3cr3t@127.0.0.1:{find_free_port()}"
    output = run_in_process(f"run replicates=1e6 steps=1e5 tracking.uri={uri}", status=1)
    assert "does not answer" in output and "s3cr3t" not in output


def test_results_outlast_the_server_and_its_password_is_written_nowhere(tmp_path, uninterrupted):
    (tmp_path / "server").mkdir()
    server = Server(tmp_path / "server").start()
    try:
        secret = f"tracking.uri={server.uri.replace('//', '//me:s3cr3t!@')}"
        overrides = f"{secret} hydra.output_subdir=.hydra"
        process = start_until_second_job(tmp_path, overrides, server.uri)
        server.stop()
        (tmp_path / "open").touch()
        output = finish_command(process, 1)
        assert "testbed resume" in output
        server.start()
        output += assert_resume_matches(tmp_path, uninterrupted, secret, server.uri)
        assert "Jobs run: 0. Kept results delivered: 2" in output
        assert f"MLflow: {server.uri}/#/experiments/" in output
        output += run_in_process(f"run {secret} --cfg job") + run_in_process(f"ui {secret}")
    finally:
        server.stop()
    assert "s3cr3t" not in output
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and b"s3cr3t" in p.read_bytes()]


def test_results_outlast_an_unwritable_artifact_directory(tmp_path, uninterrupted):
    add_gated_agent(tmp_path)
    (tmp_path / "open").touch()
    (tmp_path / "mlruns").write_text("a regular file, which blocks even root")
    assert "results are kept" in run_command(GATED, tmp_path, status=1)
    assert "FINISHED" not in get_statuses(tmp_path)
    (tmp_path / "mlruns").unlink()
    assert "Jobs run: 0" in assert_resume_matches(tmp_path, uninterrupted)


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_a_moved_store_works_and_the_old_directory_is_untouched(tmp_path, transfer):
    old, new = tmp_path / "old", tmp_path / "new directory"
    old.mkdir()
    sweep_id = get_sweep_id(run_in_process(f"run -m seed=0,1 {SMALL}", old))
    transfer(old, new)
    modification_times = {path: path.stat().st_mtime_ns for path in old.rglob("*")}
    run_in_process("compare", new)
    assert "Identical" in run_in_process(f"rerun {sweep_id}", new)
    assert {path: path.stat().st_mtime_ns for path in old.rglob("*")} == modification_times
    assert all(run.artifact_uri.startswith(new.as_uri()) for run in query_runs(new, kind=None))


def test_unusable_stores_get_a_one_line_remedy(tmp_path):
    run_in_process(f"run {SMALL}")
    open_store(tmp_path).client.delete_experiment(query_runs(tmp_path)[0].experiment_id)
    assert "was deleted: set tracking.experiment" in run_in_process(f"run {SMALL}", status=2)
    with contextlib.closing(sqlite3.connect(tmp_path / "mlflow.db")) as tables, tables:
        tables.execute("UPDATE alembic_version SET version_num = 'from_the_future'")
    (line,) = run_command("list", tmp_path, status=1).splitlines()
    assert "another MLflow version" in line
