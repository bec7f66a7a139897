"""The parts that implement Hydra's plug-in interfaces behave as Hydra's own do."""

import pytest
from hydra.core.object_type import ObjectType

from pipeline.config import targets
from pipeline.config.hydra.composition import Composer
from pipeline.config.hydra.launchers import HydraLauncher
from pipeline.config.hydra.sources import ConfigFileSource, initialize_hydra
from pipeline.config.schema.jobs import Job
from pipeline.core.errors import InputError
from tests.helpers import ROOT, plan_jobs

CALLBACKS = """
from hydra.experimental.callback import Callback

events = []

class Recorder(Callback):
    def __init__(self, name):
        self.name = name

    def on_multirun_start(self, config, config_name):
        events.append(f"{self.name} starts {config_name}")

    def on_job_start(self, config, *, task_function):
        events.append(f"{self.name} starts job {config.seed}")

    def on_job_end(self, config, job_return):
        events.append(f"{self.name} ends job {job_return.cfg.seed}")

    def on_multirun_end(self, config, config_name):
        raise ValueError(self.name)
"""


def test_the_file_source_lists_and_finds_configs_and_groups(tmp_path, write_file):
    for name in "env/a.yaml", "env/b.c.yaml", "env/notes.txt", "env/grids/d.yaml":
        write_file(f"conf/{name}", "size: 1")
    source = ConfigFileSource("test", f"testbed://{tmp_path / 'conf'}")
    assert source.list("env", ObjectType.CONFIG) == ["a", "b.c"]
    assert source.list("env", ObjectType.GROUP) == ["grids"]
    assert source.list("env", None) == ["a", "b.c", "grids"]
    assert all(map(source.is_config, ["env/a", "env/a.yaml", "env/b.c", "env/grids/d"]))
    assert not any(map(source.is_config, ["env/grids", "env/notes"]))


@pytest.mark.parametrize("line", ["# @package", "# @package a b", "# @package:_global_"])
def test_an_invalid_package_line_is_refused(write_file, line):
    write_file("conf/experiment/mine.yaml", f"{line}\nsteps: 5\n")
    with pytest.raises(InputError, match=r"mine\.yaml has an invalid @package line"):
        plan_jobs("experiment=mine", "conf")


def test_a_range_expands_to_the_overrides_that_hydra_parses():
    with initialize_hydra([]) as loader:
        grammar = Composer(loader, []).grammar
        expanded = grammar.expand_sweep(grammar.parse_override("+a.b=range(0.5,2)"))
        assert expanded == [grammar.parse_override(f"+a.b={value}") for value in (0.5, 1.5)]


def test_callbacks_end_in_reverse_order_and_an_exception_only_warns(write_file):
    write_file("recorder.py", CALLBACKS)
    settings = [f"+hydra.callbacks.{n}={{_target_:recorder.Recorder,name:{n}}}" for n in "ab"]
    with initialize_hydra([]) as loader:
        events = targets.import_plugin("recorder").events
        launcher = HydraLauncher(Composer(loader, settings).master)
    jobs = [Job(0, "job", "experiment", {"seed": 7})]
    expected_warning = r"Recorder\.on_multirun_end raised ValueError: [ab]"
    with pytest.warns(UserWarning, match=expected_warning), launcher.notify_callbacks("config"):
        assert launcher.launch_jobs(lambda job: job.name, jobs) == ["job"]
    starts = [f"{name} starts {subject}" for subject in ("config", "job 7") for name in "ab"]
    assert events == [*starts, "b ends job 7", "a ends job 7"]


def test_no_module_imports_a_private_part_of_hydra_or_omegaconf():
    sources = {path.name: path.read_bytes() for path in (ROOT / "pipeline").rglob("*.py")}
    assert [
        name for name, text in sources.items() if b"hydra._" in text or b"omegaconf._" in text
    ] == []
