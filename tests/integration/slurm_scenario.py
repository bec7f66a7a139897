"""Run by test_slurm.py, inside a network namespace that has only loopback."""

import os
import signal
from pathlib import Path

from tests.commands import query_runs, run_in_process
from tests.helpers import (
    SMALL,
    Server,
    add_gated_agent,
    finish_command,
    get_digests,
    start_command,
    wait_until,
)
from tests.slurm import list_job_states, run_slurm_command, serve_slurm, set_partition_state

MAX_ARRAY_SIZE = 3
SWEEP = f"run -m agent=gated agent.number=2,1,3,4,5 {SMALL} compile=false"


def wait_for_pending_array(process):
    assert any("3 pending" in line for line in process.stderr)
    job_ids = sorted(list_job_states())
    assert len(job_ids) == MAX_ARRAY_SIZE
    return job_ids


def wait_for_blocked_job(directory):
    """Return the process id of job 0, once it has a RUNNING run."""
    wait_until((directory / "waiting").exists, "the blocked job")
    wait_until(lambda: query_runs(os.environ["MLFLOW_TRACKING_URI"], "RUNNING"), "its run")
    pid = int((directory / "waiting").read_text())
    (directory / "waiting").unlink()
    return pid


def run_scenario(directory, uri):
    add_gated_agent(directory)
    launcher = "hydra/launcher=submitit_slurm"
    output = run_in_process(f"{SWEEP} {launcher} hydra.launcher.partition=absent", directory, 1)
    assert output.count("Invalid partition name") == 1, output

    # Ctrl-C cancels the queued jobs.
    set_partition_state("DOWN")
    process = start_command(f"resume {launcher}", directory)
    wait_for_pending_array(process)
    process.send_signal(signal.SIGINT)
    finish_command(process, 128 + signal.SIGINT)
    assert list_job_states() == {}

    # The jobs of a killed command stay queued, and `resume` does not submit them again.
    process = start_command(f"resume {launcher}", directory)
    job_ids = wait_for_pending_array(process)
    process.kill()
    process.communicate()
    process = start_command(f"resume {launcher}", directory)
    assert wait_for_pending_array(process) == job_ids
    assert "still running" in run_in_process("resume", directory, 2)
    set_partition_state("UP")
    run_slurm_command("scancel", job_ids[2])
    os.kill(wait_for_blocked_job(directory), signal.SIGKILL)

    # Job 1 finishes. The other four need two arrays, of which the first loses two jobs.
    wait_for_blocked_job(directory)
    job_ids = sorted(list_job_states())
    run_slurm_command("scancel", job_ids[1])
    run_slurm_command("scontrol", "update", f"JobId={job_ids[0]}", "EndTime=now+1")
    output = finish_command(process, 1)
    assert "FAILED): The job reached its time limit: raise hydra.launcher.timeout_min" in output
    assert f"without a run: 1. The first: Slurm job {job_ids[1]} left the queue" in output, output
    assert [run.tags["job"] for run in query_runs(uri)] == ["0", "1", "0", "3", "4"]

    (directory / "open").touch()
    assert "Jobs run: 2" in run_in_process("resume", directory)
    run_in_process(f"{SWEEP} tracking.uri=sqlite:///mlflow.db", directory)
    assert get_digests(uri) == get_digests(directory) and len(get_digests(uri)) == 5


if __name__ == "__main__":
    driver = Path("driver").resolve()
    driver.mkdir()
    with serve_slurm(MAX_ARRAY_SIZE), Server(Path.cwd()) as server:
        os.environ["MLFLOW_TRACKING_URI"] = server.uri
        run_scenario(driver, server.uri)
