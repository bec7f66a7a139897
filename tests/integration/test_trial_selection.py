"""Trials are not compared with fresh runs, and the searches of format 2 still open.

fixtures/searches-2.zip has the plain search `plain`, some of whose trials diverged, the tuned
sweep `tuned`, and a rerun of its best trial.
"""

import json
import sqlite3
import zipfile
from contextlib import closing

import pandas as pd
import pytest

from pipeline import api
from tests.commands import query_runs, run_in_process
from tests.helpers import ROOT, read_artifact

pytestmark = pytest.mark.usefixtures("blank_figures")
BANDIT = "params.env = 'bandit'"


@pytest.fixture
def winner(tmp_path):
    """The tuned run of the format 2 store."""
    with zipfile.ZipFile(ROOT / "tests/fixtures/searches-2.zip") as archive:
        archive.extractall(tmp_path)
    (run,) = query_runs(tmp_path, purpose="sweep")
    return run


def list_compared_runs(result):
    return sorted(" ".join(result.summary["run"].unique()).split())


def test_a_filter_leaves_out_trials_and_their_reruns(winner):
    result = api.compare(filter=BANDIT)
    assert list_compared_runs(result) == [winner.id]
    assert set(result.summary["replicates"]) == {4}
    assert "Left out: 13 search trials" in result.verdict
    assert api.runs(filter=BANDIT)["is_trial"].value_counts().to_dict() == {True: 13, False: 1}
    assert api.replicates(filter=BANDIT).query("not is_trial")["run"].tolist() == [winner.id] * 4


def test_a_format_2_search_with_diverged_trials_resumes(tmp_path, winner):
    assert query_runs(tmp_path, "FAILED", name="plain")
    for name in "plain", "tuned":
        assert "Jobs run: 0" in run_in_process(f"resume {name}")


def test_an_interrupted_format_2_search_is_not_continued_by_other_code(tmp_path, winner):
    (summary,) = query_runs(tmp_path, kind="summary", name="plain")
    trials = query_runs(tmp_path, name="plain")
    last_trial = max(trials, key=lambda run: int(run.tags["job"]))
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as connection, connection:
        query = "UPDATE runs SET status = 'KILLED' WHERE run_uuid IN (?, ?)"
        connection.execute(query, (summary.id, last_trial.id))
    output = run_in_process("resume plain", status=2)
    assert "changed code" in output and summary.tags["command"] in output
    assert len(query_runs(tmp_path, name="plain")) == len(trials)
    assert len(list_compared_runs(api.compare("plain"))) == 2


def test_the_importances_of_format_2_are_estimated_again(tmp_path, winner):
    (summary,) = query_runs(tmp_path, kind="summary", purpose="sweep")
    plan = json.loads(read_artifact(tmp_path, summary, "plan.json"))
    assert plan["sweep"]["tuning"]["studies"][0]["sensitivity"] == {"agent.epsilon": 1}
    (importance,) = pd.read_csv(api.compare("tuned").folder / "tuning.csv")["importance"]
    assert pd.isna(importance) or importance < 1


def test_copies_of_a_trial_are_left_out_only_beside_its_winner(tmp_path):
    options = "replicates=4", "steps=30"
    tuned = api.run("tuning.trials=2", "agent.epsilon=0.1,0.5", *options)
    trial_sweep = query_runs(tmp_path, purpose="search")[0].tags["sweep"]
    assert list_compared_runs(api.compare(trial_sweep, tuned.id)) == list_compared_runs(tuned)
    grid = api.run("agent.epsilon=0.1,0.5", *options)
    assert list_compared_runs(api.compare(grid.id)) == list_compared_runs(grid)
    result = api.compare(grid.id, tuned.id)
    assert len(list_compared_runs(result)) == 2 and set(result.summary["replicates"]) == {4}
    assert "the seed of the trial" in result.verdict


def test_a_rerun_of_a_trial_is_left_out_in_a_store_without_that_trial(tmp_path):
    api.run("tuning.trials=2", "agent.epsilon=interval(0,1)", "replicates=4", "steps=30")
    trial_sweep = query_runs(tmp_path, purpose="search")[0].tags["sweep"]
    run_in_process(f"rerun {trial_sweep}")
    rerun_id = query_runs(tmp_path, purpose="rerun")[0].tags["sweep"]
    api.export(rerun_id, out="rerun.zip")
    uri = f"sqlite:///{tmp_path / 'other/mlflow.db'}"
    api.import_archive("rerun.zip", uri=uri)
    fresh = api.run("agent=ucb", "replicates=4", "steps=30", uri=uri)
    result = api.compare(rerun_id, fresh.id, uri=uri)
    assert list_compared_runs(result) == list_compared_runs(fresh)
    assert f"2 search trials (of {trial_sweep})" in result.verdict
