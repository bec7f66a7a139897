"""Reuse of finished jobs."""

import shutil

import pandas as pd
import pytest

from pipeline.stages.simulate import Simulation
from tests.commands import (
    add_payout_env,
    get_artifact_path,
    get_sweep_id,
    query_runs,
    replace_text,
    run_in_process,
)
from tests.helpers import SMALL, add_gated_agent, open_store, run_command

pytestmark = pytest.mark.usefixtures("blank_figures")
LAKE = "env=frozenlake episodes=60 replicates=6 evaluation.points=3"


def run_sweep(directory, line):
    output = run_in_process(f"run -m {line}", directory)
    return query_runs(directory, sweep=get_sweep_id(output))


def list_sources(runs):
    return [run.tags.get("cached_from") for run in runs]


def test_adding_a_value_simulates_one_job(tmp_path, monkeypatch):
    originals = run_sweep(tmp_path, f"agent.epsilon=0,0.1 {SMALL}")
    simulated, iterate = [], Simulation.__iter__

    def record_simulation(self):
        simulated.append(self.config.agent.options["epsilon"])
        return iterate(self)

    monkeypatch.setattr(Simulation, "__iter__", record_simulation)
    output = run_in_process(f"run -m agent.epsilon=0,0.1,0.2 {SMALL}")
    assert simulated == [0.2] and "Reused 2 " in output
    assert list_sources(query_runs(tmp_path)[2:]) == [*(run.id for run in originals), None]
    assert list_sources(run_sweep(tmp_path, f"agent.epsilon=0 {SMALL} cache=false")) == [None]


def test_a_copy_equals_a_simulated_run_with_its_window_and_name(tmp_path):
    (original,) = run_sweep(tmp_path, LAKE)
    line = f"{LAKE} window=7 label=Mine objective=policy_value workers=1"
    (copy,) = run_sweep(tmp_path, line)
    (expected,) = run_sweep(tmp_path, f"{line} cache=false")
    assert copy.tags["cached_from"] == original.id
    assert (copy.name, copy.params, copy.metrics) == ("Mine", expected.params, expected.metrics)
    assert copy.tags["result_digest"] == expected.tags["result_digest"]
    for path in get_artifact_path(expected, "").iterdir():
        if path.is_file() and path.name != "provenance.json":
            assert get_artifact_path(copy, path.name).read_bytes() == path.read_bytes(), path.name
    open_store(tmp_path).client.delete_run(original.id)
    shutil.rmtree(get_artifact_path(original, ""))
    assert "Identical" in run_in_process(f"rerun {copy.id}")


def test_a_damaged_run_is_simulated_again(tmp_path):
    (original,) = run_sweep(tmp_path, SMALL)
    path = get_artifact_path(original, "replicates.parquet")
    pd.read_parquet(path).assign(mean_reward=9.0).to_parquet(path)
    (run,) = run_sweep(tmp_path, SMALL)
    assert "cached_from" not in run.tags and run.metrics == original.metrics


def test_editing_a_map_file_defeats_the_cache(tmp_path):
    for rows, is_reused in ("SF\nFG\n", False), ("SF\nFG\n", True), ("SF\nHG\n", False):
        (tmp_path / "lake.txt").write_text(rows)
        (run,) = run_sweep(tmp_path, f"{LAKE} env.map=lake.txt")
        assert ("cached_from" in run.tags) == is_reused


def test_a_plugin_s_code_input_file_and_state_are_in_the_key(tmp_path, monkeypatch):
    def run_payout():
        (run,) = run_sweep(tmp_path, "env=payout env.path=amount.txt env.variable=EXTRA")
        return run.metrics["mean_reward"], "cached_from" in run.tags

    add_payout_env(tmp_path)
    (tmp_path / "amount.txt").write_text("1")
    assert [run_payout(), run_payout()] == [(1, False), (1, True)]
    (tmp_path / "amount.txt").write_text("2")
    assert run_payout() == (2, False)
    monkeypatch.setenv("EXTRA", "x")
    assert run_payout() == (3, False)
    replace_text(tmp_path / "payout.py", "BONUS = 0.0", "BONUS = 1.0")
    assert run_payout() == (4, False)


@pytest.mark.parametrize(
    "line",
    [
        f"agent=gated {SMALL}",
        "env=gym env.id=FrozenLake-v1 agent=q_learning episodes=2 replicates=2",
    ],
)
def test_interpreted_plugins_and_live_tasks_are_never_reused(tmp_path, line):
    add_gated_agent(tmp_path)
    assert list_sources([*run_sweep(tmp_path, line), *run_sweep(tmp_path, line)]) == [None, None]


def test_another_process_and_its_workers_reuse_a_run(tmp_path):
    originals = run_sweep(tmp_path, f"seed=0,1 {SMALL}")
    run_command(f"run -m seed=0,1 {SMALL} hydra/launcher=joblib", tmp_path)
    assert set(list_sources(query_runs(tmp_path)[2:])) == {run.id for run in originals}
