"""What produced a result: code, plug-ins, packages and platform. No environment variable."""

import contextlib
import inspect
import json
import platform
import subprocess
import sys
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypedDict

from pipeline.core.components import PACKAGE
from pipeline.inputs.code.digests import hash_content, hash_json
from pipeline.inputs.code.user_modules import Source
from pipeline.inputs.secrets.redaction import redact_credentials

NUMERIC_PACKAGES = ("gymnasium", "llvmlite", "numba", "numpy", "tensorflow")
_TAGGED_PACKAGES = (*NUMERIC_PACKAGES, "hydra_core", "mlflow", "pandas", "rl_testbed")


class Metadata(TypedDict):
    """The keys of provenance.json that describe the installation."""

    commit: str | None
    code: dict[str, str]
    packages: dict[str, str]
    platform: dict[str, str]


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
def _describe_installation() -> tuple[Metadata, dict[str, object]]:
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
    files: dict[str, object] = {
        f"code/untracked/{name}": sources[name] for name in new.splitlines() if name in sources
    }
    metadata: Metadata = {
        "commit": commit,
        "code": {name: hash_content(source) for name, source in sorted(sources.items())},
        "packages": dict(sorted(packages.items())),
        "platform": {
            "python": platform.python_version(),
            "system": f"{platform.system()} {platform.machine()}",
            "libc": " ".join(platform.libc_ver()),
            "processor": get_host_cpu_name(),
        },
    }
    return metadata, files | ({"code/uncommitted.diff": diff} if diff else {})


@lru_cache(maxsize=1024)
def _describe_plugin(name: str, source: Source) -> tuple[dict[str, object], dict[str, object]]:
    commit, diff = _read_history(source.path.parent, source.path.name)
    # The bytes stay as they are, in any encoding, so that the stored module can be imported.
    text = redact_credentials(source.content.decode(errors="surrogateescape"))
    files: dict[str, object] = {f"plugins/{name}.py": text.encode(errors="surrogateescape")}
    files |= {f"plugins/{name}.diff": diff} if diff else {}
    digest, is_package = hash_content(source.content), source.path.stem == "__init__"
    return {"digest": digest, "commit": commit, "is_package": is_package}, files


def gather_provenance(sources: Mapping[str, Source], command: str) -> dict[str, Any]:
    """Return the artifacts that describe this process's code, `provenance.json` among them."""
    metadata, files = _describe_installation()
    plugins = {}
    for name, source in sources.items():
        plugins[name], own = _describe_plugin(name, source)
        files = files | own
    return files | {"provenance.json": {"command": command, "plugins": plugins, **metadata}}


def gather_definitions(definitions: Iterable[type | FunctionType]) -> dict[str, str]:
    """Return the artifact with these classes and functions of a script or notebook.

    The rest of the script is no plug-in, and may hold credentials.
    """
    sources = []
    for definition in definitions:
        try:
            sources.append(inspect.getsource(definition))
        except OSError, TypeError:  # a notebook keeps the source of functions only
            sources.append(f"class {definition.__name__}:\n" * inspect.isclass(definition))
            for member in filter(inspect.isfunction, vars(definition).values()):
                with contextlib.suppress(OSError):
                    sources[-1] += inspect.getsource(member)
    return {"plugins/__main__.py": redact_credentials("\n\n".join(sources))} if sources else {}


def create_tags(metadata: Mapping[str, Any]) -> dict[str, str]:
    found = {
        "command": metadata["command"][:5000],
        "code_digest": hash_json(metadata["code"]),
        "mlflow.source.git.commit": metadata["commit"],
        "version.python": metadata["platform"]["python"],
        **{f"version.{name}": metadata["packages"].get(name) for name in _TAGGED_PACKAGES},
    }
    return {key: value for key, value in found.items() if value}


def find_host_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return the differences between two contents of provenance.json that no identity covers."""
    changes = {
        label: [
            f"{name} {old[key].get(name) or 'absent'} -> {new[key].get(name) or 'absent'}"
            for name in sorted({*old[key], *new[key]}.difference(NUMERIC_PACKAGES))
            if old[key].get(name) != new[key].get(name)
        ]
        for key, label in (("packages", "other packages"), ("platform", "platform"))
    }
    return {label: items for label, items in changes.items() if items}
