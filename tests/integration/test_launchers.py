import os
import signal
from importlib.util import find_spec

import pytest

from tests.commands import add_payout_env, query_runs, run_in_process
from tests.helpers import (
    SMALL,
    add_gated_agent,
    finish_command,
    get_digests,
    read_comparison,
    run_command,
    start_command,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("blank_figures")
LAUNCHERS = [("joblib", "joblib"), ("submitit_local", "submitit")]


@pytest.mark.parametrize(("launcher", "module"), LAUNCHERS)
def test_launchers_agree(tmp_path, need, launcher, module):
    need(find_spec(module), f"the extra that installs {module}")
    line = f"run -m agent=epsilon_greedy,ucb {SMALL} cache=false"
    run_in_process(line)
    expected_digests, expected_table = get_digests(tmp_path), read_comparison(tmp_path)
    assert "Warning" not in run_command(f"{line} hydra/launcher={launcher}", tmp_path)
    assert get_digests(tmp_path) == expected_digests
    assert read_comparison(tmp_path).equals(expected_table)
    assert len({run.tags["process"] for run in query_runs(tmp_path)}) > 1


@pytest.mark.parametrize(("launcher", "module"), [("basic", "hydra"), LAUNCHERS[1]])
def test_env_set_reaches_the_job_and_is_written_nowhere(tmp_path, need, launcher, module):
    need(find_spec(module), f"the extra that installs {module}")
    add_payout_env(tmp_path)
    secret = "s3cr3t-t0k3n"
    output = run_in_process(
        f"run env=payout env.variable=MY_TOKEN compile=false +hydra.job.env_set.MY_TOKEN={secret}"
        f" hydra.output_subdir=.hydra hydra/launcher={launcher}"
    )
    assert [run.metrics["mean_reward"] for run in query_runs(tmp_path)] == [1 + len(secret)]
    assert (tmp_path / "outputs/.hydra/hydra.yaml").exists()
    assert secret not in output and secret not in os.environ.values()
    files = filter(lambda path: path.is_file(), tmp_path.rglob("*"))
    assert not [path for path in files if secret.encode() in path.read_bytes()]


def test_a_lost_worker_costs_only_running_jobs_and_resume_finishes_them(tmp_path):
    add_gated_agent(tmp_path)
    line = f"run -m agent=gated agent.number=2,1,3,4,5,6,7,8 {SMALL} hydra/launcher=joblib"
    process = start_command(f"{line} hydra.launcher.n_jobs=2", tmp_path)
    wait_until((tmp_path / "waiting").exists, "the blocked job")
    wait_until(lambda: query_runs(tmp_path, job="0"), "its run")
    os.kill(int((tmp_path / "waiting").read_text()), signal.SIGKILL)
    assert "Left out: number=2" in finish_command(process, 1)
    assert len(get_digests(tmp_path)) >= 6  # joblib also ends the other worker
    (tmp_path / "open").touch()
    run_in_process("resume")
    assert len(query_runs(tmp_path, "FINISHED")) == 8


@pytest.mark.parametrize(("launcher", "module"), [("ray", "ray"), ("submitit_slurm", "submitit")])
def test_a_remote_launcher_is_refused_with_the_remedy(launcher, module):
    remedy = "mlflow server" if find_spec(module) else 'pip install ".['
    assert remedy in run_in_process(f"run hydra/launcher={launcher}", status=2)


def test_a_launchers_own_error_is_printed():
    line = f"run {SMALL} hydra/launcher=joblib hydra.launcher.pre_dispatch=never"
    output = run_in_process(f"{line} hydra.launcher.n_jobs=2", status=1)
    assert "The launcher reported an error" in output and "never" in output


def test_submitits_time_limit_is_named(tmp_path, need):
    need(find_spec("submitit"), "the slurm extra")
    add_gated_agent(tmp_path)
    line = f"run agent=gated agent.number=2 {SMALL} compile=false hydra/launcher=submitit_local"
    process = start_command(f"{line} hydra.launcher.timeout_min=5", tmp_path)
    wait_until((tmp_path / "waiting").exists, "the blocked job")
    os.kill(int((tmp_path / "waiting").read_text()), signal.SIGUSR2)  # as at the limit
    (tmp_path / "open").touch()
    assert "time limit: raise hydra.launcher.timeout_min=5" in finish_command(process, 1)
