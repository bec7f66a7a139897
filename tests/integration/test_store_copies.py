"""`mlflow gc` on a copy of a store, or on its original, never removes the other's artifacts."""

import errno
import os
import shutil

import pytest
from click.testing import CliRunner

from pipeline.tracking.address import format_sqlite_uri
from pipeline.tracking.backends import local
from pipeline.tracking.backends.connection import load_mlflow
from tests.commands import get_artifact_path, query_runs, run_in_process
from tests.helpers import open_store

pytestmark = pytest.mark.usefixtures("blank_figures")
SWEEP = "run replicates=3 steps=20 compile=false tracking.name=first"


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def collect_garbage(uri):
    mlflow = load_mlflow()
    from mlflow.cli import gc

    try:
        result = CliRunner().invoke(gc, ["--backend-store-uri", uri, "--tracking-uri", uri])
    finally:
        mlflow.set_tracking_uri(None)
    assert "permanently deleted" in result.output, result.output


@pytest.fixture
def original(tmp_path):
    (tmp_path / "original").mkdir()
    run_in_process(SWEEP, tmp_path / "original")
    return tmp_path / "original"


def copy_database(original, name="scratch.db"):
    (original / name).parent.mkdir(exist_ok=True)
    return format_sqlite_uri(shutil.copy(original / "mlflow.db", original / name).resolve())


@pytest.mark.parametrize("name", ["scratch.db", "../elsewhere/mlflow.db", "the directory"])
@pytest.mark.parametrize("deleter", ["testbed", "mlflow"])
def test_garbage_collection_in_a_copy_keeps_the_originals_artifacts(original, name, deleter):
    expected = read_tree(original / "mlruns/testbed")
    if name == "the directory":
        uri = format_sqlite_uri(shutil.copytree(original, original.with_name("b")) / "mlflow.db")
    else:
        uri = copy_database(original, name)
    if deleter == "testbed":
        run_in_process(f"delete first --uri {uri}")
    else:
        run_in_process(f"list --uri {uri}")
        client = load_mlflow().MlflowClient(uri)
        client.delete_experiment(client.get_experiment_by_name("bandit").experiment_id)
    collect_garbage(uri)
    assert read_tree(original / "mlruns/testbed") == expected
    assert len(list(original.parent.rglob("curves.parquet"))) == 1  # the copy's space is freed


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_copy_restores_a_run_that_the_original_has_collected(
    original, monkeypatch, has_hard_links
):
    def refuse_link(source, target):
        raise OSError(errno.EXDEV, "another file system")

    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse_link)
    uri = copy_database(original)
    run_in_process(f"delete first --uri {uri}")
    run_in_process("delete first", original)
    collect_garbage(format_sqlite_uri(original / "mlflow.db"))
    run_in_process(f"restore first --uri {uri}")
    assert "Identical: 1 of 1" in run_in_process(f"rerun first --uri {uri}")


@pytest.mark.parametrize("location", ["mlruns/7", "../data"])
def test_a_copy_keeps_the_artifacts_in_an_experiments_own_location(original, location):
    open_store(original).client.create_experiment("own", (original / location).resolve().as_uri())
    run_in_process(f"{SWEEP} tracking.name=second tracking.experiment=own", original)
    path = get_artifact_path(query_runs(original)[-1], "curves.parquet")
    assert path.is_relative_to((original / location).resolve())
    uri = copy_database(original)
    run_in_process(f"delete second --uri {uri}")
    collect_garbage(uri)
    assert path.exists()
    run_in_process("delete second", original)
    collect_garbage(format_sqlite_uri(original / "mlflow.db"))
    assert not path.exists()


def test_a_run_whose_artifacts_arrive_after_the_copy_was_opened_keeps_them(original):
    (original / "mlruns/testbed").rename(original / "absent")
    uri = copy_database(original)
    run_in_process(f"delete first --uri {uri}")
    (original / "absent").rename(original / "mlruns/testbed")
    collect_garbage(uri)
    assert get_artifact_path(query_runs(original)[0], "curves.parquet").exists()


def test_a_copy_that_cannot_link_reads_but_does_not_delete(original):
    uri = copy_database(original)
    local.get_artifact_directory(original / "scratch.db").touch()  # a file blocks the directory
    assert len(open_store(uri).read_artifact(query_runs(uri)[0], "curves.parquet"))
    run_in_process(f"delete first --uri {uri}", status=1)
    assert len(query_runs(uri)) == 1


def test_two_names_of_one_artifact_directory_lose_no_file(original):
    """As on a file system that ignores case."""
    expected = read_tree(original / "mlruns/testbed")
    (original / "mlruns/testbed-scratch.db").symlink_to("testbed")
    run_in_process(f"list --uri {copy_database(original)}")
    assert read_tree(original / "mlruns/testbed") == expected
