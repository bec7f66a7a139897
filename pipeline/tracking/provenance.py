"""What produced a result: code, plug-ins, packages and platform. No environment variable."""

import hashlib
import json
import platform
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pipeline.config import targets
from pipeline.core.package import PACKAGE
from pipeline.core.secrets import redact_credentials

NUMERIC_PACKAGES = ("gymnasium", "llvmlite", "numba", "numpy", "tensorflow")
_TAGGED_PACKAGES = (*NUMERIC_PACKAGES, "hydra_core", "mlflow", "pandas", "rl_testbed")


def _compute_digest(content: Any) -> str:
    data = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def _run_git(directory: Path, *arguments: str) -> str:
    try:
        process = subprocess.run(
            ["git", "-C", directory, *arguments], capture_output=True, check=True
        )
    except OSError, subprocess.CalledProcessError:
        return ""  # no git, or not in a repository
    return process.stdout.decode(errors="replace")


def _read_history(directory: Path, *paths: str) -> tuple[str | None, str]:
    """Return the commit and the uncommitted changes of `paths`, if git tracks them."""
    if not _run_git(directory, "ls-files", "--", *paths):
        return None, ""
    diff = _run_git(directory, "diff", "--no-ext-diff", "--no-color", "HEAD", "--", *paths)
    return _run_git(directory, "rev-parse", "HEAD").strip(), redact_credentials(diff)


@cache
def _describe_installation() -> tuple[dict[str, Any], dict[str, Any]]:
    from llvmlite.binding import get_host_cpu_name

    root = PACKAGE
    sources = {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*.py")}
    # The directories' names hold all that is needed; parsing their metadata takes far longer.
    installed = [
        info for directory in sys.path[::-1] for info in Path(directory).glob("*.dist-info")
    ]
    packages = dict(info.stem.lower().partition("-")[::2] for info in installed)
    commit, diff = _read_history(root, ".")
    for origin in (i / "direct_url.json" for i in installed if i.name.startswith("rl_testbed-")):
        if origin.exists() and not commit:
            commit = json.loads(origin.read_bytes()).get("vcs_info", {}).get("commit_id")
    new = _run_git(root, "ls-files", "--others", "--exclude-standard", "*.py") if commit else ""
    files = {
        f"code/untracked/{name}": sources[name] for name in new.splitlines() if name in sources
    }
    metadata = {
        "commit": commit,
        "code": {name: _compute_digest(source) for name, source in sorted(sources.items())},
        "packages": dict(sorted(packages.items())),
        "platform": {
            "python": platform.python_version(),
            "system": f"{platform.system()} {platform.machine()}",
            "libc": " ".join(platform.libc_ver()),
            "processor": get_host_cpu_name(),
        },
    }
    return metadata, files | ({"code/uncommitted.diff": diff} if diff else {})


@lru_cache(maxsize=64)
def _describe_plugin(name: str, path: Path, source: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    commit, diff = _read_history(path.parent, path.name)
    files = {f"plugins/{name}.py": redact_credentials(source.decode(errors="replace"))}
    files |= {f"plugins/{name}.diff": diff} if diff else {}
    return {"digest": _compute_digest(source), "commit": commit}, files


def gather_provenance(modules: Iterable[str], command: str) -> dict[str, Any]:
    """Return the artifacts that describe this process's code, `provenance.json` among them."""
    metadata, files = _describe_installation()
    plugins = {}
    for name, (path, source) in targets.get_plugin_sources(modules).items():
        plugins[name], own = _describe_plugin(name, path, source)
        files = files | own
    return files | {"provenance.json": {"command": command, "plugins": plugins, **metadata}}


def compute_plugin_digest(modules: Iterable[str], files: Mapping[str, str] | None = None) -> str:
    """Hash the source of `modules`, and the digests of the data `files` that they read."""
    sources = targets.get_plugin_sources(modules)
    digests = {name: _compute_digest(source) for name, (_, source) in sources.items()}
    return _compute_digest(digests | dict(files or {}))


def create_tags(metadata: Mapping[str, Any]) -> dict[str, str]:
    found = {
        "command": metadata["command"][:5000],
        "code_digest": _compute_digest(metadata["code"]),
        "mlflow.source.git.commit": metadata["commit"],
        "version.python": metadata["platform"]["python"],
        **{f"version.{name}": metadata["packages"].get(name) for name in _TAGGED_PACKAGES},
    }
    return {key: value for key, value in found.items() if value}


def find_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return the differences between two contents of provenance.json, by kind."""

    def iterate_differences(kind: str) -> Iterator[tuple[str, Any, Any]]:
        for name in sorted(old[kind].keys() | new[kind].keys()):
            before, after = old[kind].get(name), new[kind].get(name)
            if before != after:
                yield name, before, after

    def format_changes(kind: str, names: Iterable[str]) -> list[str]:
        return [
            f"{name} {a or 'absent'} -> {b or 'absent'}"
            for name, a, b in iterate_differences(kind)
            if name in names
        ]

    others = {*old["packages"], *new["packages"]} - {*NUMERIC_PACKAGES}
    found = {
        "code": [name for name, _, _ in iterate_differences("code")],
        "plug-in": [
            n
            for n, a, b in iterate_differences("plugins")
            if not (a and b) or a["digest"] != b["digest"]
        ],
        "package versions": format_changes("packages", NUMERIC_PACKAGES),
        "other packages": format_changes("packages", others),
        "platform": format_changes("platform", old["platform"]),
    }
    return {kind: items for kind, items in found.items() if items}
