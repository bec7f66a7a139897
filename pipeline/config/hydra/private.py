"""Hydra's private interfaces. pyproject.toml bounds the version, and test_hydra_private.py
fails if one changes.

- `FileConfigSource`: the public ConfigSource is abstract, and this is its implementation for files.
- `Callbacks`: the public HydraContext, which every launcher needs, takes an instance.
- `Override._value`: parsing each value of a long range again would cost a minute.
"""

from dataclasses import replace
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.file_config_source import FileConfigSource as BaseFileSource
from hydra.core.override_parser.types import Override, ValueType
from hydra.utils import execution_whitelist
from omegaconf import DictConfig, OmegaConf

from pipeline.config.naming.names import flatten_config


class FileSource(BaseFileSource):
    def get_file_name(self, config_path: str) -> str:
        return self._normalize_file_name(config_path)

    def parse_header(self, text: str) -> dict[str, str | None]:
        return self._get_header_dict(text)


def create_callbacks(composed: DictConfig) -> Callbacks:
    """The user's `hydra.callbacks`. Hydra requires the caller to list the targets that may run."""
    section: Any = OmegaConf.to_container(composed.hydra.callbacks, resolve=True)
    targets = [value for key, value in flatten_config(section).items() if key.endswith("._target_")]
    with execution_whitelist(targets):
        return Callbacks(composed)


def replace_value(override: Override, value: float) -> Override:
    """The override of the same key with one number."""
    line = f"{override.get_key_element()}={value}"
    return replace(override, value_type=ValueType.ELEMENT, _value=value, input_line=line)
