"""Starts Hydra with the user's YAML files ahead of the packaged ones."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from hydra import initialize_config_dir
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config import targets
from pipeline.config.config_files import GROUPS
from pipeline.config.hydra.private import FileSource
from pipeline.config.hydra.yaml_files import parse_yaml, read_text
from pipeline.config.schema.run_config import UNITS
from pipeline.core.errors import InputError
from pipeline.inputs.secrets.redaction import redact_config


class ConfigFileSource(FileSource):
    """Reads users' files however they were saved, and makes a later budget replace an earlier."""

    @staticmethod
    def scheme() -> str:
        return "testbed"

    def load_config(self, config_path: str) -> ConfigResult:
        name = self.get_file_name(config_path)
        path, group = Path(self.path, name), Path(name).parts[0]
        text = read_text(path)
        data = parse_yaml(path, text)
        # Hydra misses a `# @package` line that follows a byte-order mark or a comment.
        marks = [line for line in text.splitlines() if line.lstrip("# ").startswith("@package")]
        try:
            header = self.parse_header("\n".join(marks))
        except ValueError as error:
            raise InputError(f"{path} has an invalid @package line: {error}") from None
        if group == "experiment":
            header["package"] = header["package"] or "_global_"
        if name == "config.yaml" and "tracking" not in data:
            raise InputError(
                f"{path} would replace the packaged config.yaml, but is not a full copy of it."
                f" Move it to {path.parent / 'experiment/NAME.yaml'} and run experiment=NAME."
            )
        if "tracking" in data and group == name and "config" not in data.get("defaults", ()):
            data = _add_missing_keys(data)
        if group == "env" and Path(self.path) == targets.CONF and _has_primary_budget():
            data = {key: value for key, value in data.items() if key not in UNITS}
        if (header["package"] == "_global_" or group == name) and _has_budget(data):
            data = dict.fromkeys(UNITS) | data
        if group == "agent" and header["package"] is None and "defaults" in data:
            data = data | {"defaults": list(map(_qualify_features_entry, data["defaults"]))}
        if ConfigDirectories.redacts:
            is_global = header["package"] == "_global_"
            data = redact_config(data, "" if is_global else ".".join(Path(name).parts[:-1]))
        uri = f"{self.scheme()}://{self.path}"
        return ConfigResult(self.provider, uri, OmegaConf.create(data), header)


def _qualify_features_entry(entry: Any) -> Any:
    """In an agent's file, Hydra would read `/features` as the package `agent.features`."""
    if isinstance(entry, dict) and "override /features" in entry:
        return {"override /features@_global_.features": entry["override /features"]}
    return entry


def _has_budget(data: dict[str, Any]) -> bool:
    return any(data.get(unit) is not None for unit in UNITS)


def _has_primary_budget() -> bool:
    """Whether the user's config.yaml sets a budget, which Hydra would merge before the env's."""
    paths = (Path(directory, "config.yaml") for directory in ConfigDirectories.directories)
    return any(path.is_file() and _has_budget(parse_yaml(path, read_text(path))) for path in paths)


def _add_missing_keys(data: dict[str, Any]) -> dict[str, Any]:
    """Complete a user's copy of config.yaml with the keys and groups that it lacks."""
    path = targets.CONF / "config.yaml"
    packaged = parse_yaml(path, read_text(path))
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
    previous_hydra, previous_directories = (
        GlobalHydra.instance().hydra,
        ConfigDirectories.directories,
    )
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
def initialize_hydra(directories: Sequence[str]) -> Iterator[Any]:
    """Yields Hydra's config loader."""
    with (
        prepend_user_directories(directories),
        initialize_config_dir(str(targets.CONF), "testbed"),
    ):
        yield GlobalHydra.instance().config_loader()
