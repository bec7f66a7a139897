"""A local store that is copied, moved, edited or damaged loses no result."""

import json
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import pytest

from pipeline import api
from pipeline.tracking import lookup
from pipeline.tracking.backends.backend import RunQuery
from pipeline.tracking.backends.local import convert_uri_to_path
from pipeline.tracking.backends.sqlite_tables import SCHEMA_REVISION
from pipeline.tracking.record import Record
from pipeline.tracking.runs import integrity
from pipeline.tracking.runs.annotations import get_user_tags
from tests.commands import run_in_process
from tests.helpers import get_digests, open_store

pytestmark = pytest.mark.usefixtures("blank_figures")
TINY = "replicates=3 steps=20 compile=false"
SECRET = "Zq7xW2kP9v"


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    directory = tmp_path_factory.mktemp("original")
    annotations = "tracking.name=\"'my lake'\" tracking.note=slippery +tracking.tags.team=a label=Q"
    settings = "env=frozenlake agent=q_learning replicates=3 episodes=20 evaluation.points=2"
    run_in_process(f"run {settings} compile=false {annotations}", directory)
    return directory


@pytest.fixture
def store(original, tmp_path):
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    return open_store(tmp_path)


def test_a_run_holds_its_annotations_schema_and_evaluation(store):
    summary = lookup.find_run(store, "my lake")
    (run,) = lookup.list_members(store, summary)
    assert (run.tags["note"], run.tags["label"]) == ("slippery", "Q")
    assert get_user_tags(run.tags) == get_user_tags(summary.tags) == {"team": "a"}
    assert store.read_artifact(run, "map.txt") == b"SFFF\nFHFH\nFFFH\nHFFG\n"
    assert lookup.load_schema(store, run).score == "policy_value"
    evaluation = lookup.load_evaluation(store, run)
    history = store.client.get_metric_history(run.id, "evaluation/policy_value")
    assert [point.step for point in history] == evaluation["step"].tolist() == [10, 20]
    assert [point.value for point in history] == evaluation["policy_value"].tolist()
    assert "final_reward" in lookup.get_scalars(run) and "reward" not in lookup.get_scalars(run)


def test_every_altered_or_deleted_result_artifact_is_found(store):
    (run,) = store.find_runs(RunQuery({"kind": "run"}))
    assert integrity.find_altered_artifacts(store, run) == []
    assert {"config.yaml", "curves.parquet", "groups.npz"} <= run.checksums.keys()
    for name in run.checksums:
        path = convert_uri_to_path(run.artifact_uri) / name
        content = path.read_bytes()
        path.write_bytes(content + b" ")
        assert integrity.find_altered_artifacts(store, run) == [f"{name} was altered"]
        path.unlink()
        assert integrity.find_altered_artifacts(store, run) == [f"{name} is missing"]
        path.write_bytes(content)
    assert integrity.find_altered_artifacts(
        store, replace(run, tags=run.tags | {"result_digest": ""})
    )


@pytest.mark.parametrize("copy_name", ["elsewhere/mlflow.db", "copy.db"])
def test_a_copy_of_the_database_alone_never_writes_to_the_original(store, tmp_path, copy_name):
    summary = lookup.find_run(store, None)
    (tmp_path / "elsewhere").mkdir()
    shutil.copy(tmp_path / "mlflow.db", tmp_path / copy_name)
    before = read_tree(tmp_path / "mlruns/testbed")
    run_in_process(f"resume {summary.id} --uri sqlite:///{copy_name}")
    assert "Identical" in run_in_process(f"rerun {summary.id} --uri sqlite:///{copy_name}")
    assert read_tree(tmp_path / "mlruns/testbed") == before


@pytest.mark.parametrize("directory_name", ["back\\slash", "50% a?b#c"])
def test_a_moved_store_opens_under_any_path(original, tmp_path, directory_name):
    directory = shutil.copytree(original, tmp_path / directory_name)
    assert "Identical" in run_in_process("rerun 'my lake'", directory)
    for run in open_store(directory).search_runs("tags.kind = 'run'"):
        assert convert_uri_to_path(run.artifact_uri).is_relative_to(directory)


def test_a_sqlite_uri_may_have_a_backslash_and_a_timeout(tmp_path):
    uri = "sqlite:///a\\b.db?timeout=30"
    run_in_process(f"run {TINY} {shlex.quote(f'tracking.uri={uri}')}")
    assert [path.name for path in tmp_path.glob("*.db*")] == ["a\\b.db"]
    assert len(api.runs(filter="params.steps = '20'", uri=uri)) == 1


@pytest.mark.parametrize("revision", [SCHEMA_REVISION, "another"], ids=["sql", "client"])
def test_a_run_deleted_while_it_is_running_keeps_its_result(tmp_path, monkeypatch, revision):
    monkeypatch.setattr("pipeline.tracking.store.SCHEMA_REVISION", revision)
    store, record = open_store(tmp_path), Record("a", "n=1", {"format_version": "2"})
    run_id = store.write_record(record)
    store.client.delete_run(run_id)
    store.log_live_metrics(record.key, 1, {"reward": 1})
    assert store.deliver_record(replace(record, status="FINISHED", files={"a.txt": "a"})) is None
    (run,) = store.find_runs(RunQuery())
    assert (run.id, run.status, store.read_artifact(run, "a.txt")) == (run_id, "FINISHED", b"a")


def test_a_run_has_the_color_of_its_setting_in_the_report(tmp_path):
    api.run("agent.epsilon=0,0.1", "seed=0,1", "report.colors=[red,blue]", *TINY.split())
    store = open_store(tmp_path)
    runs = lookup.list_members(store, lookup.find_run(store, None))
    assert [run.tags["mlflow.runColor"].lower() for run in runs] == ["#ff0000"] * 2 + [
        "#0000ff"
    ] * 2


def test_a_filter_may_list_thousands_of_ids(store):
    (run,) = store.find_runs(RunQuery({"kind": "run"}))
    ids = ", ".join(f"'{key}'" for key in [*(f"{n:032x}" for n in range(3400)), run.id])
    assert list(api.runs(filter=f"attributes.run_id IN ({ids})")["run"]) == [run.id]


def test_mlflows_variables_choose_the_experiment(tmp_path, monkeypatch):
    def run_sweep(overrides=""):
        run_in_process(f"run {TINY} {overrides}")
        return lookup.find_run(open_store(tmp_path), None).experiment

    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "by name")
    assert run_sweep() == "by name"
    assert run_sweep("tracking.experiment=typed") == "typed"
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
    # This is how `mlflow run --experiment-name` passes its choice.
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", open_store(tmp_path).get_experiment_id("by id"))
    assert run_sweep() == "by id"


def test_an_input_file_is_stored_once_and_outlives_the_original(tmp_path):
    (tmp_path / "conf/agent").mkdir(parents=True)
    (tmp_path / "conf/agent/fixed.yaml").write_text("_target_: fixed.Fixed\npath: arm.txt\n")
    (tmp_path / "arm.txt").write_text("3")
    (tmp_path / "fixed.py").write_text(
        "from pipeline.plugin import InputFile\n"
        "class Fixed:\n"
        "    def __init__(self, task, path: InputFile): self.arm = int(path.read_text())\n"
        "    def act(self, state, time, rng): return self.arm\n"
        "    def learn(self, step, rng): pass\n"
    )
    run_in_process(f"run -m agent=fixed seed=0,1 {TINY}")
    assert len(list(tmp_path.glob("mlruns/**/inputs/*"))) == 1
    expected = get_digests(tmp_path)
    (tmp_path / "arm.txt").unlink()
    sweep_id = lookup.find_run(open_store(tmp_path), None).tags["sweep"]
    subprocess.run([sys.executable, "-m", "pipeline", "rerun", sweep_id], check=True)
    assert get_digests(tmp_path) == expected


def test_no_file_or_output_holds_a_credential(tmp_path):
    uri = f"https://{SECRET}@127.0.0.1:1"
    variable = f"+hydra.job.env_set.API_KEY={SECRET}"
    output = run_in_process(f"run {TINY} {variable} hydra.output_subdir=.hydra")
    for setting in f"tracking.uri={uri}", shlex.quote(f"tracking={{uri:'{uri}'}}"), variable:
        for flag in "--cfg all", "--cfg hydra --resolve", "--info":
            output += run_in_process(f"run {setting} {flag}")
    for setting in (
        f"tracking.uri=me:{SECRET}@host",
        f"--uri me:{SECRET}@host",
        shlex.quote(f"tracking={{uri:{uri}"),
        f"{variable} agent=absent",
        uri,
    ):
        output += run_in_process(f"run {TINY} {setting}", status=2)
    assert SECRET not in output
    assert not [path for path, data in read_tree(tmp_path).items() if SECRET.encode() in data]
    store = open_store(tmp_path)
    plan = json.loads(store.read_artifact(lookup.find_run(store, None), "plan.json"))
    assert "API_KEY=***" in plan["sweep"]["command"]


def test_a_launchers_task_file_holds_no_credential(tmp_path, need):
    need(find_spec("submitit"), "the slurm extra")
    variable = f"+hydra.job.env_set.API_KEY={SECRET}"
    run_in_process(f"run -m hydra/launcher=submitit_local {TINY} {variable}")
    assert list(tmp_path.rglob("*_submitted.pkl"))
    assert not [path for path, data in read_tree(tmp_path).items() if SECRET.encode() in data]


def test_a_large_record_is_written_without_a_copy_in_the_store_process(tmp_path):
    script = """
import numpy as np
from dataclasses import replace
from importlib.util import find_spec
from pipeline.tracking.address import Address
from pipeline.tracking.executor import StoreExecutor, start_worker
from pipeline.tracking.record import Record
from pipeline.tracking.store import Store

class Unpicklable(dict):
    __reduce_ex__ = None

with start_worker(uses_process=True) as worker:
    executor = StoreExecutor(Address.from_uri(None), worker)
    record = Record("a", "large", {"format_version": "2"})
    executor.submit_operation(Store.begin_run, record)
    files = {"curves.parquet": Unpicklable(step=np.arange(5_000_000))}
    assert executor.submit_record(replace(record, status="FINISHED", files=files)).result() is None
    executor.execute_query(Store.terminate_own_runs, "KILLED")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    store = open_store(tmp_path)
    (run,) = store.find_runs(RunQuery())
    assert run.status == "FINISHED"
    assert lookup.load_columns(store, run, "curves")["step"][-1] == 4_999_999


def test_a_local_store_is_used_without_importing_mlflow(store):
    script = (
        "import sys; from pipeline import api; api.compare(); sys.exit('mlflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
