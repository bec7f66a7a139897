"""Finds the class or function that a `_target_` names, built in or in the user's directories."""

import importlib
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pipeline.core.errors import InputError
from pipeline.core.package import PACKAGE

# A wheel holds conf/ inside the package; a checkout holds it beside the package.
CONF = PACKAGE.parent / "conf" if (PACKAGE.parent / "MLproject").is_file() else PACKAGE / "conf"

_loaded: dict[str, tuple[Path, bytes]] = {}


def list_plugin_directories(config_dirs: Iterable[str]) -> list[str]:
    """A plug-in lies in or beside the user's config directory, or in the current one."""
    resolved = [Path(directory).resolve() for directory in config_dirs]
    return [
        str(directory) for directory in (*resolved, *(path.parent for path in resolved), Path.cwd())
    ]


def extend_path(directories: Iterable[str]) -> None:
    # Last, so that a user's random.py or agents.py cannot replace a library.
    sys.path.extend(
        directory for directory in dict.fromkeys(directories) if directory not in sys.path
    )


def add_plugin_directories(config_dirs: Iterable[str]) -> None:
    """Make the user's directories importable, and unload plug-ins edited since their import."""
    extend_path(list_plugin_directories(config_dirs))
    if any(not path.is_file() or path.read_bytes() != source for path, source in _loaded.values()):
        for name in _loaded:
            sys.modules.pop(name, None)
        _loaded.clear()
    importlib.invalidate_caches()


def is_builtin(target: str) -> bool:
    return target.startswith("pipeline.")


def import_plugin(name: str) -> Any:
    """Import a user's module, and remember the source of every user file that it imports."""
    if name in _loaded:
        return sys.modules[name]
    previous_modules = set(sys.modules)
    # Bytecode timestamps have a resolution of one second, which could hide an edit.
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        module = importlib.import_module(name)
    finally:
        sys.dont_write_bytecode = writes_bytecode
    installed = (Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve(), PACKAGE)
    for new in {name, *sys.modules.keys() - previous_modules} - {"__main__"}:
        path = Path(getattr(sys.modules[new], "__file__", None) or "").resolve()
        is_user_module = new == name or not any(map(path.is_relative_to, installed))
        if is_user_module and path.suffix == ".py":
            _loaded[new] = path, path.read_bytes()
    return module


def get_plugin_sources(modules: Iterable[str]) -> dict[str, tuple[Path, bytes]]:
    """These modules and the user's others that they import, as they were when imported."""
    names = list(dict.fromkeys(modules))
    for name in names:
        import_plugin(name)
        identifiers = set(re.findall(rb"\w+", _loaded[name][1])) if name in _loaded else set()
        names += [n for n in _loaded if n not in names and n.split(".")[-1].encode() in identifiers]
    return {name: _loaded[name] for name in sorted(names) if name in _loaded}


def load_target(key: str, target: str) -> Callable[..., Any]:
    name, _, attribute = target.rpartition(".")
    try:
        module = importlib.import_module(name) if is_builtin(target) else import_plugin(name)
        constructor: Callable[..., Any] = getattr(module, attribute)
    except Exception as error:
        raise InputError(
            f"{key}._target_={target} cannot be loaded: {describe_exception(error)}"
        ) from error
    if not callable(constructor):
        raise InputError(f"{key}._target_={target} must name a class or a function.")
    return constructor


def describe_exception(error: BaseException) -> str:
    """An exception in one line, with the last line of the user's code that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    library_roots = ("<", str(PACKAGE), sys.prefix, sys.base_prefix)
    user_frames = [frame for frame in frames if not frame.filename.startswith(library_roots)]
    location = (
        f" ({user_frames[-1].filename}, line {user_frames[-1].lineno})" if user_frames else ""
    )
    return f"{type(error).__name__}: {error}{location}"
