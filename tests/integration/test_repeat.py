"""`testbed rerun`."""

import shutil
import subprocess

import pandas as pd
import pytest

from pipeline import api
from tests.commands import (
    add_payout_env,
    get_artifact_path,
    query_runs,
    replace_text,
    run_in_process,
)
from tests.helpers import ROOT, SMALL, read_artifact, run_command

pytestmark = pytest.mark.usefixtures("blank_figures")


def run_git(directory, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *identity, *arguments], cwd=directory, check=True, capture_output=True)


def test_a_rerun_needs_only_the_store(tmp_path):
    (tmp_path / "conf/experiment").mkdir(parents=True)
    (tmp_path / "conf/experiment/mine.yaml").write_text("runs: ['agent.epsilon=0.1,0.3']\n")
    (tmp_path / "lake.txt").write_text("SFF\nFHG\n")
    result = api.run("experiment=mine", "env=frozenlake", "env.map=lake.txt", "episodes=50")
    shutil.rmtree(tmp_path / "conf")
    (tmp_path / "lake.txt").unlink()
    assert "Identical: 2 of 2" in run_command(f"rerun {result.id[:5]} workers=3", tmp_path)
    originals, repeats = (
        query_runs(tmp_path, purpose="sweep"),
        query_runs(tmp_path, purpose="rerun"),
    )
    assert [run.tags["rerun_of"] for run in repeats] == [run.id for run in originals]
    assert not any("cached_from" in run.tags for run in repeats)
    assert "cannot change" in run_in_process(f"rerun {originals[0].id} seed=4", status=2)


def test_a_changed_plugin_is_measured_and_named(tmp_path):
    shutil.copytree(ROOT / "docs/examples", tmp_path, dirs_exist_ok=True)
    source = tmp_path / "my_agent.py"
    run_git(tmp_path, "init")
    run_git(tmp_path, "add", ".")
    run_git(tmp_path, "commit", "-m", "Start")
    source.write_text(source.read_text() + "UNCOMMITTED = 1\n")
    run_in_process("run env=corridor agent=my_agent compile=false replicates=10 episodes=60")
    (run,) = query_runs(tmp_path)
    assert b"+UNCOMMITTED" in read_artifact(tmp_path, run, "plugins/my_agent.diff")
    replace_text(source, "< self.epsilon", "< 1.0")
    output = run_in_process(f"rerun {run.id}", status=1)
    assert "beyond sampling error" in output and "changed plug-in: my_agent.py\n" in output
    run_ids = " ".join(run.id for run in query_runs(tmp_path))
    assert "code=" in run_in_process(f"compare {run_ids}")
    shutil.rmtree(tmp_path / "conf/agent")
    assert "--trust" in run_in_process(f"rerun {run.id}", status=2)
    replace_text(source, "< 1.0", "< self.epsilon")
    assert "Identical" in run_in_process(f"rerun {run.id} --trust")


def test_an_exact_change_is_not_called_sampling_error(tmp_path):
    add_payout_env(tmp_path)
    result = api.run("env=payout", "compile=false")
    replace_text(tmp_path / "payout.py", "BONUS = 0.0", "BONUS = 1.0")
    output = run_in_process(f"rerun {result.id}", status=1)
    assert "mean_reward: 1 -> 2" in output and "within sampling error" not in output


def test_altered_or_deleted_artifacts_are_never_identical(tmp_path):
    result = api.run("seed=0,1,2", *SMALL.split())
    altered, deleted, _ = query_runs(tmp_path)
    path = get_artifact_path(altered, "replicates.parquet")
    pd.read_parquet(path).assign(mean_reward=9.0).to_parquet(path)
    get_artifact_path(deleted, "curves.parquet").unlink()
    output = run_in_process(f"rerun {result.id}", status=1)
    assert "replicates.parquet was altered" in output and "curves.parquet is missing" in output
    assert "Different: 1 of 3" in output
    repeats = query_runs(tmp_path, purpose="rerun")
    assert [run.tags["identical"] for run in repeats] == ["false", "false", "true"]


def test_an_input_file_comes_from_the_store(tmp_path):
    add_payout_env(tmp_path)
    (tmp_path / "amount.txt").write_text("7")
    result = api.run("env=payout", "env.path=amount.txt", "compile=false")
    (tmp_path / "amount.txt").write_text("8")
    # A new process, which has no snapshot of the file.
    assert "Identical: 1 of 1" in run_command(f"rerun {result.id} hydra/launcher=joblib", tmp_path)
    assert [run.metrics["mean_reward"] for run in query_runs(tmp_path)] == [7, 7]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("_target_", "stranger.Agent", "--trust"),
        ("_target_", "pipeline.tracking.backends.local.Path", "--trust"),
        ("seed", "${oc.env:HOME}", "${oc.env:HOME}"),
    ],
)
def test_a_stored_config_is_data(tmp_path, key, value, message):
    (tmp_path / "stranger.py").write_text("open('imported', 'w')\n")
    api.run(*SMALL.split())
    (run,) = query_runs(tmp_path)
    old_value = run.params.get(key) or run.params[f"agent.{key}"]
    replace_text(get_artifact_path(run, "config.yaml"), f"{key}: {old_value}", f"{key}: {value}")
    assert message in run_in_process(f"rerun {run.id}", status=2)
    assert not (tmp_path / "imported").exists()
