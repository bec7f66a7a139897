"""The SQL on MLflow's tables must do what the installed MLflow's client does."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from unittest.mock import Mock

import pytest

from pipeline.core.errors import StoreError
from pipeline.tracking import store
from pipeline.tracking.address import Address
from pipeline.tracking.backends import connection
from pipeline.tracking.backends.backend import DeletedRunError, RunQuery, RunUpdate
from pipeline.tracking.backends.client_backend import ClientBackend
from pipeline.tracking.backends.sqlite_tables import SqliteBackend
from pipeline.tracking.record import Record
from tests.helpers import ROOT, open_store

TAGS = {"kind": "run", "purpose": "sweep", "name": 'it\'s 100% \\ "é"'}
METRICS = {"reward": [(1, 0.5), (2, float("inf")), (3, 0.25), (4, float("nan"))]}
RECORD = Record("a", "n=1", TAGS, {"n": "1"}, METRICS, status="FINISHED", started=5, ended=9)

# Makes the installed MLflow a later release, whose `runs` table refuses SqliteBackend's rows.
NEXT_RELEASE = """
import pathlib, shutil, sqlalchemy
from pipeline.tracking.backends.connection import load_mlflow
source = pathlib.Path(load_mlflow().__file__).parent / "store/db_migrations"
from mlflow.store.db import utils
from mlflow.store.tracking.dbmodels.models import SqlRun
head = utils._get_latest_schema_revision()
migrations = shutil.copytree(source, pathlib.Path("next/store/db_migrations").resolve())
(migrations / "versions/next.py").write_text(f'''
import alembic.op, sqlalchemy
revision, down_revision = "next", "{head}"
def upgrade():
    with alembic.op.batch_alter_table("runs", recreate="always") as runs:
        runs.add_column(sqlalchemy.Column("owner", sqlalchemy.Text, nullable=False))
''')
utils._get_package_dir = lambda: str(migrations.parents[1])
SqlRun.owner = sqlalchemy.Column(sqlalchemy.Text, default="client")

from tests.commands import run_in_process
pathlib.Path("first").mkdir()
run_in_process("run replicates=3 steps=20 compile=false tracking.name=later", pathlib.Path("first"))
moved = pathlib.Path("first").rename("moved")
print(run_in_process("list", moved), run_in_process("rerun later", moved))
"""


def dump_statements(path):
    """Return the SQL that recreates a database, without paths and creation times."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute(
            "UPDATE experiments SET artifact_location = '', creation_time = 0, last_update_time = 0"
        )
        return list(database.iterdump())


@pytest.fixture
def stores(tmp_path, monkeypatch):
    """A store that uses SQL, and one that uses the client."""
    with_sql, with_client = open_store(tmp_path / "sql"), open_store(tmp_path / "client")
    assert isinstance(with_sql.backend, SqliteBackend)
    monkeypatch.setattr(store, "SCHEMA_REVISION", "another")
    assert isinstance(with_client.backend, ClientBackend)
    return with_sql, with_client


@pytest.fixture
def template(tmp_path, monkeypatch):
    """The absent template. MLflow's slow creation is replaced by a copy of its result."""
    connection.open_database(tmp_path / "created.db", 1).close()

    def copy_database(uri):
        shutil.copyfile(tmp_path / "created.db", Address.from_uri(uri).database_path)
        with contextlib.closing(sqlite3.connect(Address.from_uri(uri).database_path)) as database:
            database.execute("DROP INDEX testbed_tags_key_value")
        return Mock()

    monkeypatch.setattr(connection.load_mlflow(), "MlflowClient", Mock(side_effect=copy_database))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / f"cache/rl-testbed/mlflow-{version('mlflow')}.db"


def create_store(directory):
    """Return the number of databases that MLflow has created so far."""
    opened = open_store(directory)
    assert opened.write_record(RECORD) == opened.find_runs(RunQuery())[0].id
    assert isinstance(opened.backend, SqliteBackend)
    return connection.load_mlflow().MlflowClient.call_count


def test_concurrent_first_runs_leave_a_template_for_later_stores(template, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        creation_count = max(pool.map(create_store, [tmp_path / name for name in "abcd"]))
    assert create_store(tmp_path / "later") == creation_count


@pytest.mark.parametrize("size", [0, 50, 100_000])
def test_a_truncated_template_is_replaced(template, tmp_path, size):
    assert create_store(tmp_path / "first") == 1
    os.truncate(template, size)
    assert create_store(tmp_path / "second") == create_store(tmp_path / "third") == 2


def test_a_store_needs_no_usable_cache_directory(template, tmp_path):
    (tmp_path / "cache").write_text("a file, so that not even root can create the directory")
    assert [create_store(tmp_path / name) for name in "ab"] == [1, 2]


def test_a_later_mlflow_with_another_schema_works_through_its_client(template, tmp_path):
    create_store(tmp_path / "earlier")  # its template must not be used
    (tmp_path / "site/mlflow-3.99.dist-info").mkdir(parents=True)
    (tmp_path / "site/mlflow-3.99.dist-info/METADATA").write_text("Name: mlflow\nVersion: 3.99\n")
    environment = os.environ | {"PYTHONPATH": f"{tmp_path / 'site'}{os.pathsep}{ROOT}"}
    command = [sys.executable, "-c", NEXT_RELEASE]
    output = subprocess.check_output(command, env=environment, text=True)
    assert "later" in output and "Identical" in output
    with contextlib.closing(sqlite3.connect(tmp_path / "moved/mlflow.db")) as database:
        assert database.execute("SELECT DISTINCT owner FROM runs").fetchall() == [("client",)]


def test_both_backends_write_the_same_rows(stores):
    dumps = []
    for opened in stores:
        opened.begin_run(replace(RECORD, status="RUNNING", metrics={}))
        run_id = opened.write_record(RECORD)
        opened.backend.update_run(run_id, RunUpdate({"mlflow.runName": "new", "heartbeat": "0"}))
        opened.backend.set_experiment_tags("1", {"key": "value"})
        path = opened.address.database_path
        statements = [s for s in dump_statements(path) if s.startswith("INSERT")]
        dumps.append(
            sorted(s.replace(run_id, "").replace(str(path.parent), "") for s in statements)
        )
    assert dumps[0] == dumps[1]


def test_both_backends_answer_queries_alike(stores):
    with_sql = stores[0]
    variants = [
        {},
        {"tags": TAGS | {"name": 'it_s 100% \\ "é"', "purpose": "comparison"}},
        {"experiment": "b", "status": "FAILED"},
        {"name": "deleted"},
        {"experiment": "deleted"},
    ]
    ids = [
        with_sql.write_record(replace(RECORD, started=i, **v)) for i, v in enumerate(variants, 1)
    ]
    with_sql.client.delete_run(ids[3])
    with_sql.client.delete_experiment(with_sql.get_experiment_id("deleted"))
    absent_ids = [f"{number:032x}" for number in range(3400)]
    expectations = [
        (RunQuery(), [2, 1, 0]),
        (RunQuery(limit=2), [2, 1]),
        (RunQuery({"name": TAGS["name"], "kind": "run"}), [2, 0]),
        (RunQuery(tag_prefixes={"id": ids[1][:9]}), [1]),
        (RunQuery(excluded_purposes=["comparison"], status="FINISHED"), [0]),
        (RunQuery(experiment_id="2"), [2]),
        (RunQuery(run_ids=[]), []),
        (RunQuery(run_ids=[ids[0], *absent_ids, ids[2]]), [2, 0]),
    ]
    backends = with_sql.backend, ClientBackend(with_sql.client, None)
    for query, expected in expectations:
        found = [backend.find_runs(query) for backend in backends]
        assert found[0] == found[1]
        assert [run.id for run in found[0]] == [ids[index] for index in expected]
    for backend in backends:
        with pytest.raises(DeletedRunError):
            backend.update_run(ids[3], RunUpdate({"a": "b"}))
        assert backend.restore_run(absent_ids[0]) is None


def test_finding_a_sweep_reads_no_other_runs(tmp_path, monkeypatch):
    connect, operations = sqlite3.connect, []

    def connect_with_counter(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_progress_handler(lambda: operations.append(1), 1)
        return database

    open_store(tmp_path).find_runs(RunQuery())  # creates the file
    monkeypatch.setattr(sqlite3, "connect", connect_with_counter)
    opened = open_store(tmp_path)
    opened.write_record(replace(RECORD, tags=TAGS | {"sweep": "first"}))
    operation_counts = []
    for run_count in 10, 100:
        for _ in range(run_count):
            opened.write_record(replace(RECORD, tags=TAGS | {"sweep": "other"}))
        operations.clear()
        assert len(opened.find_runs(RunQuery({"kind": "run", "sweep": "first"}))) == 1
        operation_counts.append(len(operations))
    assert 0 < operation_counts[1] <= operation_counts[0]


def test_another_schema_revision_is_named(tmp_path):
    assert open_store(tmp_path).find_runs(RunQuery()) == []
    with contextlib.closing(sqlite3.connect(tmp_path / "mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(StoreError, match="another MLflow version"):
        open_store(tmp_path).find_runs(RunQuery())
