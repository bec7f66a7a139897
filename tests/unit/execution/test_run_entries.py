"""What a comparison infers from stored configs alone."""

from types import SimpleNamespace
from typing import get_type_hints

import pytest
import yaml

from pipeline.config.config_files import find_group_files
from pipeline.config.targets import load_target
from pipeline.execution.comparison.run_entries import RunEntry, list_changes
from pipeline.plugin import Bandit, ContextualBandit
from pipeline.tracking.old_runs import classify_runs
from pipeline.tracking.runs.identity import RunIdentity


def create_entry(format_version, digit, ignore_columns):
    path = {"path": "a.csv", "sha256": digit * 64}
    env = {"_target_": "pipeline.envs.DatasetBandit", "path": path}
    config = {"env": env | {"ignore_columns": ignore_columns}}
    run = SimpleNamespace(tags={"format_version": str(format_version)}, started=0)
    return RunEntry(run, config, config, RunIdentity(), "", "")


@pytest.mark.parametrize(
    ("format_version", "ignore_columns", "expected"),
    [
        (2, ["id"], "a.csv or only its stored copy (older runs kept env.ignore_columns in it)"),
        (3, ["id"], "a.csv"),
        (2, [], "a.csv"),
    ],
)
def test_a_reduced_copy_is_not_called_an_edit(format_version, ignore_columns, expected):
    old = create_entry(format_version, "a", ignore_columns)
    assert list_changes([old, create_entry(3, "b", ignore_columns)]) == [expected]


@pytest.mark.parametrize("name", find_group_files("env", ()))
def test_the_step_rule_recognises_exactly_the_packaged_bandits(name):
    target = yaml.safe_load(find_group_files("env", ())[name].read_bytes())["env"]["_target_"]
    constructor = load_target("env", target)
    cls = constructor if isinstance(constructor, type) else get_type_hints(constructor)["return"]
    config = {"env": {"_target_": target}, "steps": 10}
    run = SimpleNamespace(status="FINISHED", tags={"format_version": "2", "imported": "true"})
    is_bandit = issubclass(cls, Bandit | ContextualBandit)
    assert classify_runs([run], [config]) == ["" if is_bandit else "old"]
