"""Starts Hydra with the user's YAML files ahead of the packaged ones, and reads those files."""

import builtins
import contextlib
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import yaml
from hydra import initialize_config_dir
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config import targets
from pipeline.config.config_files import GROUPS
from pipeline.config.schema.run_config import UNITS
from pipeline.config.schema.settings import is_text_key
from pipeline.core.errors import InputError
from pipeline.inputs.secrets.redaction import redact_config


class ConfigFileSource(ConfigSource):
    """Reads users' files however they were saved, and makes a later budget replace an earlier."""

    @staticmethod
    def scheme() -> str:
        return "testbed"

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return Path(self.path, f"{config_path.removesuffix('.yaml')}.yaml").is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> builtins.list[str]:
        directory = Path(self.path, config_path)
        groups = {path.name for path in directory.glob("*/")} - {"__pycache__"}
        configs = {path.stem for path in directory.glob("*.yaml") if path.is_file()}
        names = {ObjectType.GROUP: groups, ObjectType.CONFIG: configs, None: groups | configs}
        return sorted(names[results_filter])

    def load_config(self, config_path: str) -> ConfigResult:
        name = f"{config_path.removesuffix('.yaml')}.yaml"
        path, group = Path(self.path, name), Path(name).parts[0]
        data, package = load_yaml(path), _parse_package(path, _read_text(path))
        if group == "experiment":
            package = package or "_global_"
        if name == "config.yaml" and "tracking" not in data:
            raise InputError(
                f"{path} would replace the packaged config.yaml, but is not a full copy of it."
                f" Move it to {path.parent / 'experiment/NAME.yaml'} and run experiment=NAME."
            )
        if "tracking" in data and group == name and "config" not in data.get("defaults", ()):
            data = _add_missing_keys(data)
        if group == "env" and Path(self.path) == targets.CONF and _has_primary_budget():
            data = {key: value for key, value in data.items() if key not in UNITS}
        if (package == "_global_" or group == name) and _has_budget(data):
            data = dict.fromkeys(UNITS) | data
        if group == "agent" and package is None and "defaults" in data:
            data = data | {"defaults": list(map(_qualify_features_entry, data["defaults"]))}
        if ConfigDirectories.redacts:
            key = "" if package == "_global_" else ".".join(Path(name).parts[:-1])
            data = redact_config(data, key)
        header = {"package": package}
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(data), header)


def _parse_package(path: Path, text: str) -> str | None:
    """Hydra would miss a `# @package` line that follows a byte-order mark or a comment."""
    package = None
    for line in re.findall(r"^ *# *(@package\b.*)", text, re.MULTILINE):
        if len(line.split()) != 2:
            raise InputError(f"{path} has an invalid @package line: write `# @package NAME`.")
        package = line.split()[1]
    return package


def _qualify_features_entry(entry: object) -> object:
    """In an agent's file, Hydra would read `/features` as the package `agent.features`."""
    if isinstance(entry, dict) and "override /features" in entry:
        return {"override /features@_global_.features": entry["override /features"]}
    return entry


def _has_budget(data: dict[str, object]) -> bool:
    return any(data.get(unit) is not None for unit in UNITS)


def _has_primary_budget() -> bool:
    """Whether the user's config.yaml sets a budget, which Hydra would merge before the env's."""
    paths = (Path(directory, "config.yaml") for directory in ConfigDirectories.directories)
    return any(path.is_file() and _has_budget(load_yaml(path)) for path in paths)


def _add_missing_keys(data: dict[str, Any]) -> dict[str, object]:
    """Complete a user's copy of config.yaml with the keys and groups that it lacks."""
    packaged = load_yaml(targets.CONF / "config.yaml")
    completed = packaged | data
    for key, section in packaged.items():
        if isinstance(section, dict) and isinstance(completed[key], dict):
            completed[key] = section | completed[key]
    entries = data.get("defaults", [])
    if not any(isinstance(entry, dict) and "features" in entry for entry in entries):
        # Before `agent`, whose files override it.
        index = int(entries[:1] == ["_self_"])
        entries = [*entries[:index], {"features": None}, *entries[index:]]
    return completed | {"defaults": entries}


class ConfigDirectories(SearchPathPlugin):
    directories: ClassVar[Sequence[str | Path]] = ()
    redacts: ClassVar[bool] = False

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for directory in self.directories:
            uri = f"testbed://{Path(directory).resolve()}"
            search_path.prepend("testbed", uri, SearchPathQuery("main"))


@contextlib.contextmanager
def prepend_user_directories(directories: Sequence[str], redact: bool = False) -> Iterator[None]:
    """With `redact`, files are read without their credentials.

    Also reports Hydra's and OmegaConf's exceptions as bad input.
    """
    for directory, group in itertools.product(directories, GROUPS):
        for path in Path(directory, group).glob("*.yml"):
            raise InputError(f"Hydra would ignore {path}: rename it to {path.stem}.yaml.")
    for plugin in ConfigFileSource, ConfigDirectories:
        Plugins.instance().register(plugin)
    targets.add_plugin_directories(directories)
    # A notebook may have initialized Hydra itself.
    previous_hydra = GlobalHydra.instance().hydra
    previous_directories = ConfigDirectories.directories
    ConfigDirectories.directories = [*directories, targets.CONF]
    ConfigDirectories.redacts = redact
    GlobalHydra.instance().clear()
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        causes = [
            str(cause).partition("\nConfig search path")[0].strip()
            for cause in (error, error.__cause__)
            if cause
        ]
        raise InputError(": ".join(dict.fromkeys(filter(None, causes)))) from None
    finally:
        GlobalHydra.instance().hydra = previous_hydra
        ConfigDirectories.directories = previous_directories
        ConfigDirectories.redacts = False


@contextlib.contextmanager
def initialize_hydra(directories: Sequence[str]) -> Iterator[ConfigLoader]:
    """Yields Hydra's config loader."""
    with (
        prepend_user_directories(directories),
        initialize_config_dir(str(targets.CONF), "testbed"),
    ):
        yield GlobalHydra.instance().config_loader()


def load_yaml(path: Path) -> dict[str, Any]:
    """The file's unresolved content. The result is shared, so callers must not change it."""
    return _parse_yaml(path, _read_text(path))


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


@lru_cache(maxsize=256)
def _parse_yaml(path: Path, text: str) -> dict[str, object]:
    try:
        # From a stream, so that an error quotes no line, which could hold a credential.
        data = OmegaConf.to_container(OmegaConf.load(io.StringIO(text)))
        root = yaml.compose(io.StringIO(text), yaml.CSafeLoader)
    except (yaml.YAMLError, OmegaConfBaseException, ValueError, OSError) as error:
        cause = str(error).replace('in "<file>", ', "")
        raise InputError(f"{path} is not valid YAML: {cause}") from None
    if not (isinstance(data, dict) and data):
        raise InputError(f"{path} must hold lines of `key: value`, but is empty or a list.")
    return dict(_restore_spelling("", root, data))


def _restore_spelling(key: str, node: yaml.Node | None, value: object) -> Any:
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
