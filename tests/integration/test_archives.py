"""Sweeps move between stores by export and import."""

import json
import math
import shutil
import zipfile

import pytest

from pipeline import api
from pipeline.tracking import lookup
from pipeline.tracking.backends.backend import RunUpdate
from pipeline.tracking.backends.sqlite_tables import SqliteBackend
from tests.archives import describe_store
from tests.commands import add_payout_env, get_sweep_id, query_runs, run_in_process
from tests.helpers import ROOT, Server, open_store, run_command

pytestmark = pytest.mark.usefixtures("blank_figures")
TINY = "replicates=3 report.formats=[svg]"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A directory with a store, and all.zip: a sweep, its comparison and its rerun."""
    directory = tmp_path_factory.mktemp("source")
    run_in_process(f"run {TINY} steps=20 tracking.name=other", directory)
    line = f"run -m env=frozenlake agent=q_learning,sarsa episodes=20 compile=false {TINY}"
    run_in_process(f"{line} tracking.name=lake", directory)
    store, run_id = open_store(directory), query_runs(directory)[-1].id
    for timestamp, value in enumerate([0.5, math.nan]):
        update = RunUpdate(metrics={"live/x": [(timestamp, value)]}, timestamp=timestamp)
        store.backend.update_run(run_id, update)
    rerun_id = run_in_process("rerun lake", directory).split()[-1].rstrip(".")
    comparison_id = get_sweep_id(run_in_process("compare lake", directory))
    assert "sweeps: 3" in run_in_process(
        f"export {comparison_id} {rerun_id} --out all.zip", directory
    )
    return directory


@pytest.fixture
def expected(source):
    return {k: v for k, v in describe_store(source).items() if v["tags"].get("name") != "other"}


def test_an_imported_sweep_is_whole_and_reruns_identically(source, expected, tmp_path):
    assert run_in_process(f"import {source}/all.zip").count("Imported sweep") == 3
    assert describe_store(tmp_path) == expected
    assert run_in_process(f"import {source}/all.zip").count("already has") == 3
    assert len(query_runs(tmp_path, kind=None)) == len(expected)
    copy = query_runs(tmp_path)[0]
    assert lookup.find_run(open_store(tmp_path), copy.tags["original_id"][:8]) == copy
    assert "Identical: 2 of 2" in run_in_process("rerun lake")


def test_a_sweep_returns_to_its_first_store_without_duplicates(source, tmp_path):
    api.import_archive(source / "all.zip")
    api.export("lake", out="back.zip")
    assert "already has" in run_in_process(f"import {tmp_path}/back.zip", source)
    assert "already exists" in run_in_process("export lake --out back.zip", status=2)


def test_the_cache_does_not_trust_an_archive(source, tmp_path):
    run_in_process(f"export other --out other.zip --uri sqlite:///{source}/mlflow.db")
    run_in_process("import other.zip")
    run_in_process(f"run {TINY} steps=20")
    imported, simulated = query_runs(tmp_path)
    assert simulated.tags["cache_key"] == imported.tags["cache_key"]
    assert "cached_from" not in simulated.tags


@pytest.mark.parametrize("completed_count", [0, 5])
def test_an_interrupted_import_can_be_repeated(source, expected, tmp_path, completed_count):
    update_run, run_ids = SqliteBackend.update_run, set()

    def interrupt_write(backend, run_id, update):
        run_ids.add(run_id)
        if len(run_ids) > completed_count:
            raise OSError("No space left on device")
        update_run(backend, run_id, update)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SqliteBackend, "update_run", interrupt_write)
        run_in_process(f"import {source}/all.zip", status=1)
    run_in_process("list")
    run_in_process(f"import {source}/all.zip")
    assert describe_store(tmp_path) == expected
    assert len(query_runs(tmp_path, kind=None)) == len(expected)


def test_a_format_1_store_moves_whole(tmp_path):
    with zipfile.ZipFile(ROOT / "tests/fixtures/store-1.zip") as file:
        file.extractall(tmp_path / "old")
    runs = query_runs(tmp_path / "old")
    api.export(*(run.id for run in runs), out="old.zip", uri="sqlite:///old/mlflow.db")
    expected = describe_store(tmp_path / "old", purpose="sweep")
    shutil.rmtree(tmp_path / "old")
    api.import_archive("old.zip")
    assert describe_store(tmp_path) == expected
    assert any("model/MLmodel" in run["artifacts"] for run in expected.values())
    assert "Identical: 1 of 1" in run_in_process(f"rerun {runs[0].id}")


def test_a_tuned_sweep_moves_with_its_trials_and_input_file(tmp_path):
    add_payout_env(first := tmp_path / "first")
    add_payout_env(tmp_path)
    (first / "amount.txt").write_text("2.5")
    search = "'agent.epsilon=interval(0,1)' tuning.trials=2 tracking.name=tuned"
    line = f"run -m env=payout env.path=amount.txt compile=false {TINY} {search}"
    sweep_id = get_sweep_id(run_in_process(line, first))
    run_in_process(f"export {sweep_id} --out ../tuned.zip", first)
    run_in_process("import tuned.zip")
    assert describe_store(tmp_path) == describe_store(first)
    assert len(query_runs(tmp_path, purpose="search")) == 2
    shutil.rmtree(first)
    # This process still has a snapshot of the input file.
    assert "Identical: 1 of 1" in run_command(f"rerun {sweep_id}", tmp_path)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """It has no logins, because hashing a password would dominate each of the many requests."""
    directory = tmp_path / "server"
    directory.mkdir()
    open_store(directory).get_experiment("bandit")
    with Server(directory, "sqlite:///mlflow.db") as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
        yield


def test_a_sweep_moves_to_a_server_and_back(server, tmp_path):
    # The server keeps the artifacts of `bandit` at a path, and proxies those of a new experiment.
    first_uri, second_uri = "sqlite:///mlflow.db", "sqlite:///second/mlflow.db"
    line = f"run -m env=bandit,bernoulli steps=20 {TINY} tracking.name=moved --uri {first_uri}"
    run_in_process(line)
    expected = describe_store(tmp_path)
    run_in_process(f"export moved --out first.zip --uri {first_uri}")
    assert "Imported" in run_in_process("import first.zip")
    assert "already has" in run_in_process("import first.zip")
    run_in_process("export moved --out second.zip")
    run_in_process(f"import second.zip --uri {second_uri}")
    assert describe_store(tmp_path / "second") == expected
    assert "Identical: 2 of 2" in run_in_process("rerun moved")
    run_in_process("annotate moved --name '' --tag store=server")
    (sweep_id,) = api.sweeps(tags={"store": "server"})["id"]
    assert api.sweeps(name="moved").empty
    run_in_process(f"delete {sweep_id}")
    assert api.sweeps(tags={"store": None}).empty
    assert "sweeps: 1, runs: 2" in run_in_process(f"restore {sweep_id}")


def change_first_run(field, changes):
    def change_members(members):
        manifest = json.loads(members["manifest.json"])
        manifest["runs"][0][field] |= changes
        return members | {"manifest.json": json.dumps(manifest)}

    return change_members


@pytest.mark.parametrize(
    ("change_members", "message"),
    [
        (lambda m: m | {"../outside.txt": ""}, "not inside"),
        (lambda m: m | {"/outside.txt": ""}, "not inside"),
        (lambda m: m | {"runs\\..\\..\\outside.txt": ""}, "not inside"),
        (lambda m: m | {"C:outside.txt": ""}, "not inside"),
        (lambda m: m | {k: "0" for k in m if k.endswith("curves.parquet")}, "checksum"),
        (lambda m: {k: v for k, v in m.items() if not k.endswith("groups.npz")}, "groups.npz"),
        (lambda m: {"other.txt": ""}, "manifest.json"),
        (lambda m: m | {"manifest.json": '{"archive_version": 2}'}, "archive_version 1, not 2"),
        (change_first_run("artifacts", {"../../outside.txt": ""}), "not inside"),
        (change_first_run("tags", {"sweep": "../outside"}), "tag sweep"),
        (change_first_run("tags", {"format_version": "99"}), "upgrade"),
    ],
)
def test_an_invalid_archive_writes_nothing(source, tmp_path, change_members, message):
    with zipfile.ZipFile(source / "all.zip") as file:
        members = change_members({name: file.read(name) for name in file.namelist()})
    with zipfile.ZipFile("bad.zip", "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    assert message in run_in_process(f"import {source}/all.zip bad.zip", status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["bad.zip"]


@pytest.mark.parametrize("is_truncated", [True, False])
def test_a_damaged_file_writes_nothing(source, tmp_path, is_truncated):
    content = (source / "all.zip").read_bytes()
    tail = b"" if is_truncated else bytes(100) + content[5100:]
    (tmp_path / "bad.zip").write_bytes(content[:5000] + tail)
    assert "nothing was imported" in run_in_process("import bad.zip", status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["bad.zip"]
