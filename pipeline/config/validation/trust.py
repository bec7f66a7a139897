"""A stored config is data: it may name only the code that the user's own YAML files name."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.config import targets
from pipeline.config.config_files import COMPONENT_GROUPS, GROUPS
from pipeline.config.schema.run_config import Component
from pipeline.config.validation.checks import validate_config
from pipeline.config.validation.stored_secrets import bind_stored_secrets
from pipeline.core.errors import InputError


def validate_stored_configs(
    configs: Sequence[Mapping[str, Any]],
    explicit_directories: Sequence[str],
    stored_directories: Sequence[str],
    trust: bool,
    stored_modules: Mapping[str, bytes],
) -> list[str]:
    """Check stored configs for running, and return the config directories that they may use.

    `stored_modules`, by relative path, are imported where no directory has a module of their name.
    """
    permitted = [
        directory
        for directory in stored_directories
        if Path(directory).is_dir()
        and (trust or Path(directory).resolve().is_relative_to(Path.cwd().resolve()))
    ]
    directories = list(dict.fromkeys([*explicit_directories, *permitted]))
    named = {
        word
        for directory in [str(targets.CONF), *directories]
        for group in GROUPS
        for path in Path(directory, group).rglob("*.yaml")
        for word in re.findall(r"[\w.]+", path.read_text(encoding="utf-8-sig", errors="replace"))
    }
    targets.add_plugin_directories(directories)
    if stored_modules:
        targets.add_stored_modules(stored_modules, directories)
    bind_stored_secrets(configs, directories, trust)
    for data in configs:
        for part in (Component.from_dict(data[key]) for key in COMPONENT_GROUPS if key in data):
            module, _, attribute = part.target.rpartition(".")
            if module == "__main__" and attribute not in vars(sys.modules[module]):
                raise InputError(
                    f"{part.target} was defined in a script or notebook, so only that can run it"
                    " again. The run's artifact plugins/__main__.py has its source."
                )
            imports = [part.target, *(part.modules if targets.is_builtin(part.target) else ())]
            if not trust and (unknown := [name for name in imports if name not in named]):
                raise InputError(
                    f"The stored config would import {unknown[0]}, which none of your YAML files"
                    " names. Name their directory with --config-dir, or pass --trust to allow it."
                )
        validate_config(data)
    return directories
