"""The package as a user installs it, outside the checkout, and the files that pin its versions."""

import json
import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.helpers import PRESETS, ROOT, list_runs, read_artifact

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]

# Composes and validates every job of each preset in sys.argv, and stops where execution begins.
PLAN_PRESETS_SCRIPT = """
import sys
from unittest import mock
from pipeline import api
from pipeline.execution.sweep.recording import SweepRecorder

class PlanningFinished(BaseException):
    pass

assert api.__file__.startswith(sys.prefix), api.__file__
with mock.patch.object(SweepRecorder, "__init__", side_effect=PlanningFinished):
    for preset in sys.argv[1:]:
        try:
            api.run(f"experiment={preset}")
        except PlanningFinished:
            print(preset)
"""


def run_process(*command, cwd=None):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def create_venv(directory):
    """Return the `bin` directory of a new environment that can import from this one."""
    venv.create(directory, symlinks=True)
    site_packages = next(directory.glob("lib/*/site-packages"))
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return directory / "bin"


def run_preset(bin_directory, *overrides):
    """Run a preset with the installed command, and check its output."""
    result = run_process(bin_directory / "testbed", "run", *overrides)
    assert "report.html" in result.stdout
    assert "warning" not in (result.stdout + result.stderr).lower()
    return result.stdout


def read_pins(name):
    requirements = map(Requirement, (ROOT / name).read_text(encoding="utf-8").splitlines())
    return {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in requirements}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run_process(sys.executable, "-m", "hatchling", "build", "-twheel", "-d", directory, cwd=ROOT)
    return next(directory.glob("*.whl"))


@pytest.fixture(scope="module")
def wheel_bin_directory(wheel, tmp_path_factory):
    """The wheel, installed by pip."""
    bin_directory = create_venv(tmp_path_factory.mktemp("venv"))
    options = "--isolated", "--no-index", "--disable-pip-version-check", "--root-user-action=ignore"
    run_process(bin_directory / "python", "-m", "pip", "install", *options, wheel)
    return bin_directory


def test_wheel_contains_every_source_config_and_template(wheel):
    expected = {
        prefix + path.relative_to(ROOT).as_posix()
        for directory, prefix in [("pipeline", ""), ("conf", "pipeline/")]
        for path in (ROOT / directory).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_every_preset_is_planned_from_the_wheel(wheel_bin_directory):
    result = run_process(wheel_bin_directory / "python", "-c", PLAN_PRESETS_SCRIPT, *PRESETS)
    assert result.stdout.split() == PRESETS


def test_neural_preset_runs_from_the_wheel(wheel_bin_directory, tmp_path):
    overrides = "replicates=3", "episodes=20", "env.max_episode_steps=100"
    run_preset(wheel_bin_directory, "experiment=frozenlake_q_network", *overrides)
    runs = list_runs(tmp_path)
    assert [run.status for run in runs] == ["FINISHED"] * 3
    assert {run.tags["engine"] for run in runs} == {"xla", "compiled"}


def test_install_from_git_runs_a_preset_and_records_its_commit(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    bin_directory = create_venv(tmp_path / "venv")
    options = "--no-deps", "--no-build-isolation", f"--python={bin_directory / 'python'}"
    run_process(sys.executable, "-m", "uv", "pip", "install", *options, f"git+{ROOT.as_uri()}")
    assert "is best" in run_preset(bin_directory, "experiment=ten_armed", "replicates=500")
    runs = list_runs(tmp_path)
    assert [run.tags["engine"] for run in runs] == ["compiled"] * 3
    commit = run_process("git", "rev-parse", "HEAD", cwd=ROOT).stdout.strip()
    assert json.loads(read_artifact(tmp_path, runs[0], "provenance.json"))["commit"] == commit


@pytest.mark.parametrize(
    ("name", "extras"),
    [("requirements.txt", []), ("requirements-dev.txt", list(PROJECT["optional-dependencies"]))],
)
def test_pins_satisfy_pyproject(name, extras):
    """bootstrap.py installs with --no-deps, so a dependency without a pin would be missing."""
    pins = read_pins(name)
    optional = [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    for requirement in map(Requirement, PROJECT["dependencies"] + optional):
        pinned = pins.get(canonicalize_name(requirement.name))
        assert pinned and pinned in requirement.specifier, f"renew {name} for {requirement}"
    assert pins.items() <= read_pins("requirements-dev.txt").items()


def test_every_file_names_the_same_python_version():
    version = (ROOT / ".python-version").read_text().strip()
    major, minor = map(int, version.split("."))
    assert PROJECT["requires-python"] == f">={version},<{major}.{minor + 1}"
    mlflow_version = yaml.safe_load((ROOT / "python_env.yaml").read_bytes())["python"]
    assert mlflow_version.startswith(f"{version}.")
