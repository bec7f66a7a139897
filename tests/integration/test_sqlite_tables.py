"""The SQL on MLflow's tables must do what the installed MLflow's client does."""

import contextlib
import sqlite3
from dataclasses import replace
from importlib.metadata import version

import pytest

from pipeline.core.errors import StoreError
from pipeline.tracking import store
from pipeline.tracking.backends import connection
from pipeline.tracking.backends.backend import DeletedRunError, RunQuery, RunUpdate
from pipeline.tracking.backends.client_backend import ClientBackend
from pipeline.tracking.backends.sqlite_tables import SCHEMA_RELEASE, SqliteBackend
from pipeline.tracking.record import Record
from tests.fixtures.dump_mlflow_schema import dump_statements
from tests.helpers import open_store

TAGS = {"kind": "run", "purpose": "sweep", "name": 'it\'s 100% \\ "é"'}
METRICS = {"reward": [(1, 0.5), (2, float("inf")), (3, 0.25), (4, float("nan"))]}
RECORD = Record("a", "n=1", TAGS, {"n": "1"}, METRICS, status="FINISHED", started=5, ended=9)


@pytest.fixture
def stores(tmp_path, monkeypatch):
    """A store that uses SQL, and one that uses the client."""
    with_sql, with_client = open_store(tmp_path / "sql"), open_store(tmp_path / "client")
    assert isinstance(with_sql.backend, SqliteBackend)
    monkeypatch.setattr(store, "SCHEMA_REVISION", "another")
    assert isinstance(with_client.backend, ClientBackend)
    return with_sql, with_client


def test_a_new_database_equals_one_that_mlflow_creates(tmp_path, monkeypatch):
    assert version("mlflow").startswith(SCHEMA_RELEASE), "run tests.fixtures.dump_mlflow_schema"
    connection.open_database(tmp_path / "own.db", 1).close()
    monkeypatch.setattr(connection, "SCHEMA_RELEASE", "another")
    connection.open_database(tmp_path / "migrated.db", 1).close()

    def describe_database(name):
        # Alembic emits the constraints of a table in an arbitrary order.
        statements = dump_statements(tmp_path / name)
        return sorted(
            sorted(s.replace(",", " ").split()) for s in statements if "testbed_" not in s
        )

    assert describe_database("own.db") == describe_database("migrated.db")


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


def test_finding_a_sweep_reads_no_other_runs(tmp_path):
    opened = open_store(tmp_path)
    opened.write_record(replace(RECORD, tags=TAGS | {"sweep": "first"}))
    operation_counts = []
    for run_count in 10, 100:
        for _ in range(run_count):
            opened.write_record(replace(RECORD, tags=TAGS | {"sweep": "other"}))
        operations = []
        opened._database._connection.set_progress_handler(lambda: operations.append(1), 1)  # noqa: B023
        assert len(opened.find_runs(RunQuery({"kind": "run", "sweep": "first"}))) == 1
        operation_counts.append(len(operations))
    assert operation_counts[1] <= operation_counts[0]


def test_another_schema_revision_is_named(tmp_path):
    assert open_store(tmp_path).find_runs(RunQuery()) == []
    with contextlib.closing(sqlite3.connect(tmp_path / "mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(StoreError, match="another MLflow version"):
        open_store(tmp_path).find_runs(RunQuery())
