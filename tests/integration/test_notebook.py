"""Annotating, listing, deleting and restoring sweeps."""

import json
import shutil

import pytest

from pipeline import api
from pipeline.tracking import lookup
from pipeline.tracking.backends.backend import RunUpdate
from pipeline.tracking.runs import liveness
from tests.commands import query_runs, run_in_process
from tests.helpers import open_store

pytestmark = pytest.mark.usefixtures("blank_figures")
TINY = "replicates=3 steps=20 report.formats=[svg]"


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    directory = tmp_path_factory.mktemp("notebook")
    annotations = "tracking.name=first tracking.note=Pilot +tracking.tags.paper=icml"
    run_in_process(f"run -m agent.epsilon=0,0.1 {TINY} {annotations}", directory)
    run_in_process(f"run agent.epsilon=0.1 {TINY} tracking.name=second label=old", directory)
    return directory


@pytest.fixture(autouse=True)
def store(template, tmp_path):
    shutil.copytree(template, tmp_path, dirs_exist_ok=True)
    return open_store(tmp_path)


def list_names(options=""):
    return [sweep["name"] for sweep in json.loads(run_in_process(f"list --json {options}"))]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", ["second", "first"]),
        ("--name IRS --limit 1", ["first"]),
        ("--note pilot", ["first"]),
        ("--tag paper", ["first"]),
        ("--tag paper=icml", ["first"]),
        ("--tag paper=", []),
        ("--label old", ["second"]),
        ("--label old --tag paper", []),
        ("--experiment other", []),
    ],
)
def test_list_filters(options, expected):
    assert list_names(options) == expected


def test_annotations_change_on_every_run(store, tmp_path):
    run_in_process("annotate first --name 'é 1' --note '' --tag 'a b=x=1' --remove-tag paper")
    (sweep,) = api.sweeps("é 1").itertuples()
    assert (sweep.note, sweep.tags, len(sweep.runs)) == (None, {"a b": "x=1"}, 2)
    runs = query_runs(tmp_path, kind=None, sweep=sweep.id)
    assert [(run.tags["name"], "paper" in run.tags) for run in runs] == [("é 1", False)] * 3
    planned = lookup.load_sweep(store, runs[0])  # `resume` annotates its jobs from this
    assert (planned.name, planned.note, planned.tags) == ("é 1", None, {"a b": "x=1"})
    api.annotate(sweep.id, note="two\nlines \x1b[2J", tags={"a b": None, "n": 3})
    listing = run_in_process("list")
    assert "note: two lines  [2J" in listing and "tags: n=3\n" in listing


def test_a_new_label_names_the_setting(store):
    api.annotate("second", label="new")
    assert "new (" in run_in_process("list")
    assert list(api.runs("second")["label"]) == ["new"]
    assert set(api.compare("second").summary["name"]) == {"new"}
    api.annotate("second", label="")
    (run,) = lookup.list_members(store, lookup.find_run(store, "second"))
    assert "label" not in lookup.load_config(store, run)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "nothing to change"),
        ("--name x --label y", "belongs to one run"),
        ("--name x --tag sweep=1", "reserved"),
        ("--name x --remove-tag papre", "Did you mean paper?"),
        ("--name ' '", "blank"),
        ("tracking.name=x", "--name"),
    ],
)
def test_a_refused_annotation_changes_nothing(options, message):
    assert message in run_in_process(f"annotate first {options}", status=2)
    assert list_names() == ["second", "first"]


def test_a_deleted_sweep_leaves_its_cached_copy_and_can_be_restored(store, tmp_path):
    *originals, copy = query_runs(tmp_path)
    assert copy.tags["cached_from"] == originals[1].id
    assert "sweeps: 1, runs: 2" in run_in_process("delete first")
    assert list_names() == ["second"] and query_runs(tmp_path) == [copy]
    assert store.client.get_run(originals[0].id).info.lifecycle_stage == "deleted"
    assert len(api.curves("second")) == 20
    run_in_process("restore first")
    assert query_runs(tmp_path) == [*originals, copy]
    api.delete(originals[0].id)
    assert len(api.runs("first")) == 1
    api.restore(originals[0].id[:8])
    assert len(api.runs("first")) == 2
    assert "No deleted sweep" in run_in_process("restore first", status=2)


@pytest.mark.parametrize(
    "line", ["delete second first", "export first --out a.zip", "annotate first --name x"]
)
def test_a_running_sweep_is_refused(store, tmp_path, line):
    update = RunUpdate({"process": liveness.format_process_tag()}, status="RUNNING")
    store.backend.update_run(lookup.find_run(store, "first").id, update)
    assert "still running" in run_in_process(line, status=2)
    assert list_names() == ["second", "first"] and not (tmp_path / "a.zip").exists()
