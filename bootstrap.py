"""Run a command in the project's virtual environment, which is first created or updated.

python bootstrap.py testbed run experiment=ten_armed
python bootstrap.py pytest -n 3
python bootstrap.py install     (installs `testbed` for use in any directory)
"""

# This file runs before the project's Python is available: keep it to the standard library and
# to the syntax of Python 3.11.

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV_DIRECTORY = ROOT / ".venv"
TOOL_DIRECTORY = ROOT / ".bootstrap"
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
PYTHON_VERSION = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
RUNTIME_PINS = ROOT / "requirements.txt"
DEVELOPMENT_PINS = ROOT / "requirements-dev.txt"
MINIMUM_UV_VERSION = 0, 10

# A private interface of pip, because `pip config list` sorts by file name, not by precedence, and
# `pip config get` reads one file. The `test` extra bounds the version that it is tested with.
PIP_OPTIONS_SCRIPT = """
import json
from pip._internal.commands import create_command
print(json.dumps(vars(create_command("install").parse_args([])[0]), default=str))
"""


def run_process(*command: str | Path, env: dict[str, str] | None = None) -> str:
    """Run `command` in ROOT and return its stdout. Raises CalledProcessError, with its stderr."""
    return subprocess.run(
        command,
        cwd=ROOT,
        env=env,
        input="",
        capture_output=True,
        check=True,
        encoding="utf-8",
        errors="replace",
    ).stdout.strip()


def find_pip_interpreter() -> Path | None:
    """Return an interpreter that has pip, or None if this Python has neither pip nor ensurepip."""
    if find_spec("pip"):
        return Path(sys.executable)
    if not find_spec("ensurepip"):
        return None
    if not shutil.which("pip", path=TOOL_DIRECTORY / "pip" / SCRIPTS):
        run_process(sys.executable, "-m", "venv", TOOL_DIRECTORY / "pip")
    return TOOL_DIRECTORY / "pip" / SCRIPTS / "python"


def is_supported_uv(path: str) -> bool:
    if Path(path).resolve().is_relative_to(VENV_DIRECTORY):
        return False  # it would be deleted with a stale environment
    try:
        version = re.findall(r"\d+", run_process(path, "--version"))
    except (OSError, subprocess.CalledProcessError):
        return False  # such as a pyenv shim that belongs to another Python version
    return tuple(map(int, version[:2])) >= MINIMUM_UV_VERSION


def ensure_uv() -> str:
    """Return the path of uv: the one on PATH, or else a pinned copy in TOOL_DIRECTORY."""
    target = TOOL_DIRECTORY / "uv"
    for path in shutil.which("uv"), shutil.which("uv", path=target / "bin"):
        if path and is_supported_uv(path):
            return path
    python = find_pip_interpreter()
    if python is None:
        sys.exit(f"Error: {sys.executable} has no pip. Install pip or uv, then try again.")
    options = "--no-user", "--upgrade", f"--target={target}", f"--constraint={DEVELOPMENT_PINS}"
    env = os.environ | {"PIP_REQUIRE_VIRTUALENV": "0"}
    run_process(python, "-m", "pip", "install", *options, "uv", env=env)
    return str(target / "bin" / "uv")


def ensure_interpreter(uv: str) -> str:
    """Return the path of a Python of PYTHON_VERSION. uv downloads one only if none is installed."""
    request = f"{PYTHON_VERSION}+gil"  # TensorFlow has no free-threaded build
    # Without PYENV_VERSION, pyenv's shims follow .python-version.
    env = {name: value for name, value in os.environ.items() if name != "PYENV_VERSION"}
    env["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).resolve().parent)])
    find_command = uv, "python", "find", "--system", request
    try:
        return run_process(*find_command, env=env)
    except subprocess.CalledProcessError:
        run_process(uv, "cache", "dir")  # raises if the cause is an invalid uv configuration
    try:
        run_process(uv, "python", "install", "--no-bin", PYTHON_VERSION, env=env)
        return run_process(*find_command, env=env)
    except subprocess.CalledProcessError:
        sys.exit(
            f"Error: Python {PYTHON_VERSION} is not on PATH and uv could not download it: install"
            " it from https://www.python.org/downloads/ or with your package manager."
        )


def has_default_index(uv: str) -> bool:
    """Whether uv's own variables or configuration files set its default index."""
    command = uv, "pip", "compile", "-", "--offline", "--no-header", "--emit-index-url"
    env = {name: value for name, value in os.environ.items() if "UV_INDEX" not in name}
    env.pop("UV_DEFAULT_INDEX", None)
    env.pop("UV_CONFIG_FILE", None)
    configured = run_process(*command, f"--python={sys.executable}")
    built_in = run_process(*command, f"--python={sys.executable}", "--no-config", env=env)
    return configured.splitlines()[:1] != built_in.splitlines()[:1]


def translate_pip_configuration(uv: str) -> tuple[list[str], dict[str, str]]:
    """Return the arguments and the environment that make uv use pip's package sources.

    uv reads neither pip.conf nor PIP_*. If uv has a default index of its own, it is left as it is.
    URLs go into the environment, because they may contain passwords.
    """
    python = find_pip_interpreter()
    if python is None or has_default_index(uv):
        return [], dict(os.environ)
    pip = json.loads(run_process(python, "-c", PIP_OPTIONS_SCRIPT))
    # pip ignores a missing directory, and uv fails on it.
    links = [link for link in pip["find_links"] if "://" in link or (ROOT / link).exists()]
    defaults = {
        "UV_EXTRA_INDEX_URL": " ".join(pip["extra_index_urls"]),
        # pip searches every index. uv would stop at the first with any version of a package.
        "UV_INDEX_STRATEGY": pip["extra_index_urls"] and "unsafe-best-match",
        "UV_TLS_CA_STORE": "system,bundled",  # pip trusts both
        "UV_FIND_LINKS": ",".join(links),
        "UV_INSECURE_HOST": " ".join(pip["trusted_hosts"]),
        "UV_HTTP_TIMEOUT": str(max(30, int(pip["timeout"]))),
        "UV_KEYRING_PROVIDER": pip["keyring_provider"] == "subprocess" and "subprocess",
    }
    overrides = {
        "UV_DEFAULT_INDEX": pip["index_url"],
        "SSL_CERT_FILE": pip["cert"],
        "SSL_CLIENT_CERT": pip["client_cert"],
        "HTTP_PROXY": pip["proxy"],
        "HTTPS_PROXY": pip["proxy"],
    }
    settings = defaults | os.environ | {name: value for name, value in overrides.items() if value}
    env = {name: value for name, value in settings.items() if value}
    return ["--no-index"] if pip["no_index"] else [], env


def read_venv_configuration() -> str:
    """Return the content of pyvenv.cfg, or "" if the environment has no interpreter."""
    path = VENV_DIRECTORY / "pyvenv.cfg"
    is_usable = path.exists() and shutil.which("python", path=VENV_DIRECTORY / SCRIPTS)
    return path.read_text(encoding="utf-8") if is_usable else ""


def compute_fingerprint(pins: Path) -> str:
    inputs = [path.read_bytes() for path in (pins, ROOT / "pyproject.toml")]
    state = inputs, ROOT, PYTHON_VERSION, read_venv_configuration()
    return hashlib.sha256(repr(state).encode()).hexdigest()


def update_venv(pins: Path) -> None:
    """Install `pins` and the project into VENV_DIRECTORY, unless they are there already."""
    stamp = VENV_DIRECTORY / f"{pins.stem}.installed"
    if stamp.exists() and stamp.read_text(encoding="utf-8") == compute_fingerprint(pins):
        return
    uv = ensure_uv()
    # Before .venv is replaced, because its Python may be the one that runs this script.
    arguments, env = translate_pip_configuration(uv)
    version_pattern = rf"^version(_info)? = {re.escape(PYTHON_VERSION)}\b"
    if not re.search(version_pattern, read_venv_configuration(), re.MULTILINE):
        python = ensure_interpreter(uv)
        if VENV_DIRECTORY.exists():
            print(
                f"Replacing {VENV_DIRECTORY}: it has no Python {PYTHON_VERSION}.", file=sys.stderr
            )
        run_process(uv, "venv", "--clear", "--relocatable", f"--python={python}", VENV_DIRECTORY)
    print(f"Installing {pins.name} into {VENV_DIRECTORY} ...", file=sys.stderr)
    # uv splits these options' values at spaces, so they are relative to ROOT.
    arguments += ["-c", DEVELOPMENT_PINS.name, "-b", DEVELOPMENT_PINS.name, "-r", pins.name]
    # pip is included so that `pip install` in the activated environment installs into it.
    arguments += ["--no-deps", f"--python={VENV_DIRECTORY}", "--editable=.", "pip"]
    run_process(uv, "pip", "install", *arguments, env=env)
    stamp.write_text(compute_fingerprint(pins), encoding="utf-8")


def install_tool() -> int:
    """Install `testbed`, at the pinned versions, as a uv tool. Returns uv's exit status."""
    uv = ensure_uv()
    arguments, env = translate_pip_configuration(uv)
    arguments += [f"--python={ensure_interpreter(uv)}", "--reinstall-package=rl-testbed"]
    arguments += ["-c", RUNTIME_PINS.name, "-b", DEVELOPMENT_PINS.name]
    if sys.dont_write_bytecode:
        arguments.append("--compile-bytecode")  # or every start would compile every import
    return subprocess.call([uv, "tool", "install", *arguments, "."], cwd=ROOT, env=env)


def execute_command(command: list[str]) -> int:
    """Run `command` with the virtual environment activated."""
    os.environ["VIRTUAL_ENV"] = str(VENV_DIRECTORY)
    os.environ["PATH"] = os.pathsep.join([str(VENV_DIRECTORY / SCRIPTS), *os.get_exec_path()])
    # Bytecode is written on first import: few of the installed modules are ever imported, and
    # imports without it take three times as long.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    executable = shutil.which(command[0])
    if executable is None:
        sys.exit(f"Error: {command[0]}: no such command in {VENV_DIRECTORY} or on PATH.")
    if os.name == "nt":
        return subprocess.call([executable, *command[1:]])
    os.execv(executable, [executable, *command[1:]])


def main(command: list[str]) -> int:
    if command[:1] in ([], ["-h"], ["--help"]):
        print(__doc__)
        return 0 if command else 2
    try:
        if command == ["install"]:
            return install_tool()
        update_venv(RUNTIME_PINS if command[0] == "testbed" else DEVELOPMENT_PINS)
        return execute_command(command)
    except subprocess.CalledProcessError as error:
        sys.exit(f"Error: {Path(error.cmd[0]).name} failed:\n{error.stderr.strip()}")
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
