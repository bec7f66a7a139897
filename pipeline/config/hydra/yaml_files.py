"""Reads a YAML config file as its author meant it."""

import io
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.schema.settings import is_text_key
from pipeline.core.errors import InputError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


@lru_cache(maxsize=256)
def parse_yaml(path: Path, text: str) -> dict[str, Any]:
    """The file's unresolved content. The result is shared, so callers must not change it."""
    try:
        # From a stream, so that an error quotes no line, which could hold a credential.
        data: Any = OmegaConf.to_container(OmegaConf.load(io.StringIO(text)))
        root = yaml.compose(io.StringIO(text), yaml.CSafeLoader)
    except (yaml.YAMLError, OmegaConfBaseException, ValueError, OSError) as error:
        cause = str(error).replace('in "<file>", ', "")
        raise InputError(f"{path} is not valid YAML: {cause}") from None
    if not (isinstance(data, dict) and data):
        raise InputError(f"{path} must hold lines of `key: value`, but is empty or a list.")
    return dict(_restore_spelling("", root, data))


def _restore_spelling(key: str, node: yaml.Node | None, value: Any) -> Any:
    """Undo the YAML 1.1 readings that surprise: `010` as 8, `1:30` as 90, `title: 3.10` as 3.1.

    Such a value stays text, which an option with a numeric annotation reads as a decimal number.
    """
    if isinstance(node, yaml.MappingNode) and isinstance(value, dict):
        children = {str(name.value): child for name, child in node.value}
        return {
            name: _restore_spelling(f"{key}.{name}".lstrip("."), children[name], item)
            if name in children
            else item
            for name, item in value.items()
        }
    if isinstance(node, yaml.SequenceNode) and isinstance(value, list):
        pairs = enumerate(zip(node.value, value, strict=True))
        return [_restore_spelling(f"{key}.{index}", *pair) for index, pair in pairs]
    if node and isinstance(value, int | float):
        is_misread = is_text_key(key) or re.fullmatch(r"[-+]?0[\d_]+|.*:.*", node.value)
        return node.value if is_misread else value
    return value
