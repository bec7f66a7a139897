"""bootstrap.py with the real uv and pip, on a minimal project and local package indexes."""

import json
import os
import platform
import shutil
import ssl
import subprocess
import sys
import sysconfig
import threading
import venv
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.helpers import ROOT

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the mock packages use POSIX scripts")

PYTHON = Path(sys.base_prefix) / "bin/python3.14"
PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "rl-testbed"
version = "1"
dependencies = ["probe"]
"""
BUILD_BACKEND = """
import os, shutil
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    return os.path.basename(shutil.copy("rl_testbed-1-py3-none-any.whl", wheel_directory))
build_editable = build_wheel
"""
TESTBED_MODULE = """
import sys, probe
def main():
    print(probe.ORIGIN, "%d.%d" % sys.version_info[:2], sys.dont_write_bytecode, *sys.argv[1:])
    return 3 if "fail" in sys.argv else 0
"""


def write_wheel(directory, name, release, files, metadata=""):
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{name}-{release}-py3-none-any.whl"
    info = f"{name}-{release}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {release}\n{metadata}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{member},,\n" for member in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in files.items():
            entry = zipfile.ZipInfo(member)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, content)
    return path


def create_index(origin, probe_releases=("2", "3")):
    """Return the URL of a new index, whose package `probe` records `origin` and its version."""
    directory = Path(origin).resolve()
    uv_script = {f"uv-{version('uv')}.data/scripts/uv": f'#!/bin/sh\nexec "{find_uv_bin()}" "$@"\n'}
    packages = [("uv", version("uv"), uv_script), ("pip", "1", {})]
    packages += [
        ("probe", r, {"probe/__init__.py": f"ORIGIN = '{origin}-{r}'"}) for r in probe_releases
    ]
    for name, release, files in packages:
        wheel = write_wheel(directory / name, name, release, files)
        shutil.copy(wheel, directory)  # for find-links
        with (wheel.parent / "index.html").open("a") as page:
            page.write(f'<a href="{wheel.name}">{wheel.name}</a>\n')
    return directory.as_uri()


class Clone:
    """A project with the real bootstrap.py, and a user whose pip.conf names the index `main`."""

    def __init__(self, directory):
        self.root = directory / "my clone"
        entry_point = "[console_scripts]\ntestbed = testbed:main\n"
        files = {
            "testbed.py": TESTBED_MODULE,
            "rl_testbed-1.dist-info/entry_points.txt": entry_point,
        }
        write_wheel(self.root, "rl_testbed", "1", files, "Requires-Dist: probe\n")
        for name in "bootstrap.py", ".python-version":
            shutil.copy(ROOT / name, self.root)
        (self.root / "pyproject.toml").write_text(PYPROJECT)
        (self.root / "backend.py").write_text(BUILD_BACKEND)
        self.write_pins("probe==2")
        self.pip_conf = directory / "home/.config/pip/pip.conf"
        self.pip_conf.parent.mkdir(parents=True)
        self.pip_conf.write_text(f"[global]\nindex-url = {create_index('main')}\n")
        (directory / "bin").mkdir()
        self.uv_link = directory / "bin/uv"
        self.uv_link.symlink_to(find_uv_bin())
        self.env = {
            "HOME": str(directory / "home"),
            "PATH": f"{directory / 'bin'}:/usr/bin:/bin",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "UV_OFFLINE": "1",
            "UV_PYTHON_DOWNLOADS": "never",
        }

    def write_pins(self, pins):
        for name in "requirements.txt", "requirements-dev.txt":
            (self.root / name).write_text(pins)

    def run_bootstrap(self, *command, python=sys.executable, status=0, **env):
        command = [python, self.root / "bootstrap.py", *command]
        result = subprocess.run(command, env=self.env | env, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    def get_origin(self, **options):
        return self.run_bootstrap("testbed", **options).stdout.split()[0]


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path)


def test_first_run_installs_uv_and_pins_and_later_runs_install_only_changes(clone):
    clone.uv_link.unlink()
    clone.uv_link.write_text("#!/bin/sh\nexit 127\n")  # a pyenv shim of another Python version
    clone.uv_link.chmod(0o755)
    first = clone.run_bootstrap("testbed", "a b", PIP_REQUIRE_VIRTUALENV="1", PIP_USER="1")
    assert first.stdout == "main-2 3.14 False a b\n"
    assert first.stderr == f"Installing requirements.txt into {clone.root / '.venv'} ...\n"
    assert (clone.root / ".bootstrap/uv/bin/uv").exists()
    assert not (Path(clone.env["HOME"]) / ".local/lib").exists()

    second = clone.run_bootstrap("testbed", "fail", status=3, PYTHONDONTWRITEBYTECODE="1")
    assert (second.stdout, second.stderr) == ("main-2 3.14 False fail\n", "")

    user_file = clone.root / ".venv/lib/python3.14/site-packages/user_package.py"
    user_file.touch()
    clone.write_pins("probe==3")
    assert clone.get_origin() == "main-3"
    assert user_file.exists()


def test_python_3_15_starts_the_command_under_3_14(clone):
    python = shutil.which("python3.15", path=f"/usr/local/bin:{os.environ['PATH']}")
    if not python or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip("needs Python 3.15")
    (clone.uv_link.parent / "python3.14").symlink_to(PYTHON)
    assert clone.run_bootstrap("testbed", python=python).stdout == "main-2 3.14 False\n"


def test_extra_index_with_an_old_release_does_not_hide_the_pinned_one(clone):
    assert clone.get_origin(PIP_EXTRA_INDEX_URL=create_index("old", ["1"])) == "main-2"


def test_extra_index_supplies_a_release_that_the_default_index_lacks(clone):
    clone.write_pins("probe==4")
    assert clone.get_origin(PIP_EXTRA_INDEX_URL=create_index("extra", ["4"])) == "extra-4"


def test_find_links_without_an_index_ignores_a_missing_directory(clone, tmp_path):
    create_index("links")
    links = f"{tmp_path / 'missing'} {tmp_path / 'links'}"
    assert clone.get_origin(PIP_NO_INDEX="1", PIP_FIND_LINKS=links) == "links-2"


def test_pip_variable_has_precedence_over_pip_conf(clone):
    assert clone.get_origin(PIP_INDEX_URL=create_index("variable")) == "variable-2"


def test_install_section_of_pip_conf_has_precedence_over_global_section(clone):
    section = f"[install]\nindex-url = {create_index('section')}\n"
    clone.pip_conf.write_text(section + clone.pip_conf.read_text())
    assert clone.get_origin() == "section-2"


@pytest.mark.parametrize("variable", ["UV_DEFAULT_INDEX", "UV_INDEX_URL"])
def test_uv_variable_has_precedence_over_pip_conf(clone, variable):
    assert clone.get_origin(**{variable: create_index("uv")}) == "uv-2"


def test_uv_toml_has_precedence_over_pip_conf(clone):
    path = clone.pip_conf.parents[1] / "uv/uv.toml"
    path.parent.mkdir()
    path.write_text(f'[[index]]\nurl = "{create_index("uv")}"\ndefault = true\n')
    assert clone.get_origin() == "uv-2"


def test_https_index_is_verified_with_the_certificate_of_pip_conf(clone, need, tmp_path):
    need(shutil.which("openssl"), "openssl")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -addext subjectAltName=IP:127.0.0.1"
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=index -keyout index.key -out index.pem -CA ca.pem -CAkey ca.key"
        " -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{request} {options}".split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("index.pem", "index.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            clone.env |= {"UV_OFFLINE": "0", "UV_HTTP_RETRIES": "0"}
            settings = f"[global]\nindex-url = https://127.0.0.1:{server.server_port}/main\n"
            clone.pip_conf.write_text(settings)
            assert "certificate" in clone.run_bootstrap("testbed", status=1).stderr
            clone.pip_conf.write_text(f"{settings}cert = {tmp_path / 'ca.pem'}\n")
            assert clone.get_origin() == "main-2"
        finally:
            server.shutdown()


@pytest.mark.skipif(sys.platform != "linux", reason="the mock distribution is for Linux")
def test_missing_python_is_downloaded_by_uv(clone, tmp_path):
    distribution = tmp_path / "distribution/python"
    (distribution / "bin").mkdir(parents=True)
    (distribution / "bin/python3.14").write_text(f'#!/bin/sh\nexec "{PYTHON}" "$@"\n')
    (distribution / "bin/python3.14").chmod(0o755)
    (distribution / "lib/python3.14").mkdir(parents=True)
    for path in Path(sysconfig.get_path("stdlib")).glob("_sysconfigdata__*.py"):
        shutil.copy(path, distribution / "lib/python3.14")
    archive = Path(
        shutil.make_archive(tmp_path / "cpython", "gztar", distribution.parent, "python")
    )
    download = {"name": "cpython", "os": "linux", "libc": "gnu", "url": archive.as_uri()}
    download |= {"arch": {"family": platform.machine()}, "major": 3, "minor": 14, "patch": 0}
    (tmp_path / "downloads.json").write_text(json.dumps({"mock": download}))
    clone.env |= {
        "UV_PYTHON_DOWNLOADS": "automatic",
        "UV_PYTHON_DOWNLOADS_JSON_URL": str(tmp_path / "downloads.json"),
        "UV_PYTHON_INSTALL_DIR": str(tmp_path / "pythons"),
    }
    assert clone.get_origin() == "main-2"
    assert not list(tmp_path.glob("pythons/cpython-*")), "an installed Python 3.14 comes first"
    shutil.rmtree(clone.root / ".venv")
    assert clone.get_origin(UV_PYTHON_PREFERENCE="only-managed") == "main-2"
    assert list(tmp_path.glob("pythons/cpython-3.14.0-*"))


def create_stale_venv(directory):
    """Return the path of a package directory in a new environment that declares Python 3.11."""
    venv.create(directory, symlinks=True)
    configuration = directory / "pyvenv.cfg"
    configuration.write_text(configuration.read_text().replace("version = 3.14", "version = 3.11"))
    (directory / "lib/python3.11").mkdir()
    return directory / "lib/python3.11"


def test_venv_of_an_older_python_is_replaced(clone):
    old_packages = create_stale_venv(clone.root / ".venv")
    result = clone.run_bootstrap("testbed")
    assert result.stdout == "main-2 3.14 False\n"
    assert result.stderr.startswith("Replacing")
    assert not old_packages.exists()


def test_venv_works_after_its_interpreter_is_removed_or_the_clone_is_moved(clone):
    clone.get_origin()
    interpreter = clone.root / ".venv/bin/python"
    interpreter.unlink()
    interpreter.symlink_to("/nonexistent/python3.14")
    assert clone.get_origin() == "main-2"
    clone.root = clone.root.rename(clone.root.with_name("moved"))
    assert clone.get_origin() == "main-2"


def test_unavailable_python_gives_one_line_and_keeps_the_old_venv(clone):
    old_packages = create_stale_venv(clone.root / ".venv")
    (clone.root / ".python-version").write_text("3.99\n")
    (line,) = clone.run_bootstrap("testbed", status=1).stderr.splitlines()
    assert "Python 3.99" in line
    assert "python.org/downloads" in line
    assert old_packages.exists()


def test_failed_install_names_the_package_and_is_retried(clone):
    clone.write_pins("probe==4")
    assert "probe==4" in clone.run_bootstrap("testbed", status=1).stderr
    assert clone.get_origin(PIP_INDEX_URL=create_index("new", ["4"])) == "new-4"


def test_unknown_command_is_named(clone):
    assert "tsetbed: no such command" in clone.run_bootstrap("tsetbed", status=1).stderr


def test_install_creates_a_pinned_command_that_does_not_need_the_clone(clone):
    clone.run_bootstrap("install")
    shutil.rmtree(clone.root)
    command = Path(clone.env["HOME"]) / ".local/bin/testbed"
    assert subprocess.check_output([command], env=clone.env, text=True) == "main-2 3.14 False\n"
