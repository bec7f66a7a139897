"""Artifact and database URIs under Windows' rules for paths."""

import ntpath
import urllib.request
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.tracking import address
from pipeline.tracking.backends import local

ANCHORS = ["C:\\", "\\\\server\\share\\", "\\\\wsl.localhost\\Ubuntu\\", "\\\\server\\c$\\"]


class WindowsPath(PureWindowsPath):
    def as_uri(self):
        return urllib.request.pathname2url(str(self), add_scheme=True)

    def exists(self):
        return False

    def resolve(self):
        return self

    expanduser = resolve


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(urllib.request, "os", SimpleNamespace(name="nt", path=ntpath))
    monkeypatch.setattr(urllib.request.socket, "gethostname", lambda: "server")
    for module in local, address:
        monkeypatch.setattr(module, "Path", WindowsPath)


@given(st.sampled_from(ANCHORS), st.text("ab %#&@é", min_size=1, max_size=8))
def test_a_store_finds_its_database_and_artifacts(windows, anchor, name):
    database = WindowsPath(anchor, name, "mlflow.db")
    uri = address.format_sqlite_uri(database)
    assert address.Address.from_uri(uri).database_path == database
    directory = local.get_artifact_directory(database)
    assert local.convert_uri_to_path(directory.as_uri()) == directory
    assert local.find_owner(directory.as_uri()) == database
    run_uri = f"{directory.as_uri()}/1f/artifacts"
    assert local.relocate_uri(database, run_uri, is_run=True) == run_uri
    moved = WindowsPath("D:\\moved\\mlflow.db")
    assert (
        local.relocate_uri(moved, run_uri, True) == "file:///D:/moved/mlruns/testbed/1f/artifacts"
    )


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("file://server/share/a%20b", r"\\server\share\a b"),
        ("file:////server/share/a", r"\\server\share\a"),
        ("file://///server/share/a", r"\\server\share\a"),
        ("file://localhost/C:/a", r"C:\a"),
        ("file:///C:/a", r"C:\a"),
        ("file://C:/a", r"C:\a"),
        ("file:C:/a", r"C:\a"),
        (r"C:\a", r"C:\a"),
        (r"\\server\share\a", r"\\server\share\a"),
    ],
)
def test_each_spelling_of_a_location_is_read(windows, uri, expected):
    assert local.is_local_uri(uri)
    assert str(local.convert_uri_to_path(uri)) == expected


@pytest.mark.parametrize("path", [r"C:\a b\x.db", r"\\server\share\x.db", "//server/share/x.db"])
def test_a_sqlite_uri_takes_a_path_as_windows_shows_it(windows, path):
    assert address.Address.from_uri(f"sqlite:///{path}").database_path == WindowsPath(path)


@pytest.mark.parametrize("root", ["file://server/share", "file:///C:/a", "file:////server/share"])
def test_a_store_from_windows_opens_elsewhere(tmp_path, root):
    uri = local.relocate_uri(tmp_path / "mlflow.db", f"{root}/mlruns/testbed/1f/artifacts", True)
    assert Path.from_uri(uri) == tmp_path / "mlruns/testbed/1f/artifacts"
