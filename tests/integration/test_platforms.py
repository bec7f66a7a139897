"""Platforms without a build of TensorFlow, and paths on another drive."""

import ntpath
import sys
import tomllib
from dataclasses import replace
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from pipeline.cli import terminal
from tests.commands import query_runs, run_in_process
from tests.helpers import ROOT

LAKE = "env=frozenlake replicates=2 episodes=5 compile=false"


@pytest.mark.parametrize(
    ("system", "machine", "has_wheel"),
    [
        ("darwin", "x86_64", False),
        ("win32", "ARM64", False),
        ("darwin", "arm64", True),
        ("win32", "AMD64", True),
        ("linux", "x86_64", True),
        ("linux", "aarch64", True),
    ],
)
def test_tensorflow_is_required_exactly_where_it_has_a_wheel(system, machine, has_wheel):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = [(ROOT / f"requirements{s}.txt").read_text().splitlines() for s in ("", "-dev")]
    environment = {"sys_platform": system, "platform_machine": machine}
    for lines in project["dependencies"], *pins:
        requirements = map(Requirement, lines)
        names = {r.name for r in requirements if not r.marker or r.marker.evaluate(environment)}
        assert ("tensorflow" in names) == has_wheel and "numba" in names


def test_without_tensorflow_only_a_neural_agent_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    for command in "run -m agent=q_learning,dqn", "run agent=ppo", "check agent=dqn":
        line = f"{command} {LAKE}" if command.startswith("run") else command + " env=frozenlake"
        assert "needs TensorFlow" in run_in_process(line, status=2)
    assert not query_runs(tmp_path, kind=None)
    run_in_process(f"run agent=q_learning {LAKE}")
    assert "Identical" in run_in_process(f"rerun {query_runs(tmp_path)[0].id}")
    assert "hidden" in run_in_process("describe agent=dqn")


def test_a_report_on_a_share_is_shown_by_its_full_path(monkeypatch, blank_figures):
    directory, print_outcome = PureWindowsPath(r"\\server\share\outputs"), terminal.print_outcome
    monkeypatch.setattr(terminal, "os", SimpleNamespace(path=ntpath))
    monkeypatch.setattr(
        terminal,
        "print_outcome",
        lambda outcome: print_outcome(replace(outcome, output_directory=directory)),
    )
    assert f"Report: {directory / 'report.html'}\n" in run_in_process(f"run {LAKE}")
