"""The compile cache is never stale, and survives damaged files."""

import types

import pytest

from pipeline.config import targets
from pipeline.simulation.backends.numba import compiler
from pipeline.simulation.backends.numba.fingerprint import compute_fingerprint
from tests.helpers import load_module_copy


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
@pytest.mark.parametrize("kept_share", [0, 0.5])
def test_a_truncated_cache_file_is_written_again(tmp_path, monkeypatch, suffix, kept_share):
    def run_function():
        return load_module_copy(compiler).compile_function(function, 1)(1)

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "increment.py").write_text("def add_one(value):\n    return value + 1\n")
    targets.add_plugin_directories([])
    function = targets.import_plugin("increment").add_one
    assert run_function() == 2
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damaged := path.read_bytes()[: int(path.stat().st_size * kept_share)])
    assert run_function() == 2
    assert path.stat().st_size > len(damaged)


@pytest.mark.parametrize(
    "source",
    [
        "def f(): return getattr(settings, 'REWARD')",
        "NAME = 'REWARD'\ndef f(): return getattr(settings, NAME)",
        "def read(module): return module.REWARD\ndef f(): return read(settings)",
    ],
)
def test_an_indirect_attribute_of_a_module_enters_the_fingerprint(source):
    namespace = {"__name__": "user", "settings": (settings := types.ModuleType("settings"))}
    exec(source, namespace)
    fingerprints = set()
    for reward in 1.0, 1.0, 50.0:
        settings.REWARD = reward
        fingerprints.add(compute_fingerprint(namespace["f"]))
    assert len(fingerprints) == 2


def test_code_without_a_fingerprint_is_compiled_again_by_the_next_command():
    unknown = types.SimpleNamespace()
    fingerprint = compute_fingerprint(unknown)
    assert compute_fingerprint(unknown) == fingerprint
    targets.add_plugin_directories([])
    assert compute_fingerprint(unknown).digest != fingerprint.digest
