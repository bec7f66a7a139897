"""Defines whether two runs had the same code and data.

The result cache, `compare`, `resume` and `rerun` all ask here. An identity is a digest for each
name, such as a module or an attribute. Two identities conflict if they give one name different
digests. A name that only one has is no conflict: with equal code, whether a module gets loaded
depends only on the seed and on earlier jobs, and older formats recorded fewer names.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from pipeline.config.input_files import list_file_references
from pipeline.inputs.code.digests import DIGEST_LENGTH, hash_json
from pipeline.inputs.input_files import is_file_reference
from pipeline.tracking import formats
from pipeline.tracking.lookup import ArtifactReader
from pipeline.tracking.record import StoredRun
from pipeline.tracking.runs.provenance import NUMERIC_PACKAGES, Metadata

type Digests = Mapping[str, str]

# Everything else in the package counts, so a new module is safe by default.
_UNRELATED_PATHS = (
    "__main__.py", "api.py", "analysis/", "cli/", "config/hydra/", "execution/", "figures/",
    "reporting/", "tracking/", "stages/diagnostics", "stages/moving_average.py", "stages/plot.py",
    "config/schema/report_options.py", "inputs/secrets/redaction.py",
    *formats.FORMER_UNRELATED_PATHS,
)  # fmt: skip
_NEURAL_PATHS = "agents/neural/", "simulation/backends/tensorflow/", "tensorflow"
_IDENTITY_TAGS = "kind", "format_version", "code_digest", "env_digest", "agent_digest"


@dataclass(frozen=True)
class PluginIdentity:
    """The user's part of an environment, or of an agent with its features. Empty if built in.

    Attributes:
        code: Modules, classes, functions, and the files that text options name.
        data: The built object's attributes, the globals and files that its code reads, and
            reference curves. Unlike `code`, they also depend on the options.
    """

    code: Digests = field(default_factory=dict)
    data: Digests = field(default_factory=dict)


@dataclass(frozen=True)
class RunIdentity:
    """All but the config that determines a run's numbers.

    Attributes:
        package: This package's simulation code, and the versions of the numeric packages.
        inputs: The digest of each input file without its line ends, by its SHA-256 in the config.
        file_names: The file of each module in `env` and `agent`.
    """

    package: Digests = field(default_factory=dict)
    env: PluginIdentity = field(default_factory=PluginIdentity)
    agent: PluginIdentity = field(default_factory=PluginIdentity)
    inputs: Digests = field(default_factory=dict)
    file_names: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_neural(self) -> bool:
        return "tensorflow" in self.package

    def create_tags(self) -> dict[str, str]:
        parts = {"env_digest": self.env, "agent_digest": self.agent}
        return {
            key: hash_json(asdict(part)) for key, part in parts.items() if part.code or part.data
        }

    def to_dict(self) -> dict[str, object]:
        """Return the value of `identity` in provenance.json, whose other keys give the rest."""
        return {"env": asdict(self.env), "agent": asdict(self.agent), "inputs": self.inputs}


def select_package_digests(metadata: Metadata, is_neural: bool) -> Digests:
    """Return `RunIdentity.package` from the content of provenance.json."""
    versions = {name: metadata["packages"].get(name, "") for name in NUMERIC_PACKAGES}
    ignored = _UNRELATED_PATHS + (() if is_neural else _NEURAL_PATHS)
    return {k: v for k, v in (versions | metadata["code"]).items() if not k.startswith(ignored)}


def replace_file_hashes(value: Any, inputs: Digests) -> Any:
    """Return a config in which files that differ only in line ends have the same `sha256`."""
    if is_file_reference(value):
        # Formats 1 and 2 have no `inputs`. Without CRLF, a file's digest starts its SHA-256.
        sha256 = value["sha256"]
        digest = inputs.get(sha256, sha256[:DIGEST_LENGTH])
        return value | {"sha256": digest.ljust(len(sha256), "0")}
    if isinstance(value, dict):
        return {key: replace_file_hashes(item, inputs) for key, item in value.items()}
    return [replace_file_hashes(v, inputs) for v in value] if isinstance(value, list) else value


def find_conflicts(versions: Iterable[Digests]) -> list[str]:
    """Return the names that have several digests."""
    digests = defaultdict(set)
    for version in versions:
        for name, digest in version.items():
            digests[name].add(digest)
    return [name for name, values in digests.items() if len(values) > 1]


def find_package_changes(identities: Iterable[RunIdentity]) -> list[str]:
    """Return the files and packages that differ. Here an added file is a change too."""
    versions = list({id(identity.package): identity.package for identity in identities}.values())
    neural = [version for version in versions if "tensorflow" in version]

    def has_changed(name: str) -> bool:
        users = neural if name.startswith(_NEURAL_PATHS) else versions
        return len({version.get(name) for version in users}) > 1

    return list(filter(has_changed, dict.fromkeys(name for v in versions for name in v)))


def format_conflicts(names: Sequence[str], identities: Iterable[RunIdentity]) -> list[str]:
    """Replace each module by its file, which also stands for the definitions in it."""
    files = {k: file for run in identities for k, file in run.file_names.items() if k in names}
    prefixes = tuple(f"{module}." for module in files)
    kept = (name for name in names if name in files or not name.startswith(prefixes))
    return list(dict.fromkeys(files.get(name, name) for name in kept))


def list_changes(old: RunIdentity, new: RunIdentity) -> dict[str, list[str]]:
    """Return what differs between two runs of one config, by kind."""
    pairs = (old.env, new.env), (old.agent, new.agent)
    package = find_package_changes([old, new])
    code = [name for pair in pairs for name in find_conflicts(part.code for part in pair)]
    data = [name for pair in pairs for name in find_conflicts(part.data for part in pair)]
    changes = {
        "code": [name for name in package if name not in NUMERIC_PACKAGES],
        "plug-in": format_conflicts(code, [old, new]),
        "data": [] if code else data,  # other code builds other data
        "package versions": [
            f"{name} {old.package[name] or 'absent'} -> {new.package[name] or 'absent'}"
            for name in package
            if name in NUMERIC_PACKAGES
        ],
    }
    return {kind: names for kind, names in changes.items() if names}


class IdentityReader:
    """Reads provenance.json once for each distinct identity."""

    def __init__(self, store: ArtifactReader) -> None:
        self._store = store
        self._identities: dict[tuple[object, ...], RunIdentity] = {}

    def read_identity(self, run: StoredRun, config: Mapping[str, object]) -> RunIdentity:
        """For a summary run, `config` is empty, and `env` holds the modules of all its jobs."""
        if "imported" in run.tags:
            return RunIdentity()
        is_neural = run.tags.get("engine", "").startswith("xla")
        tags = *_IDENTITY_TAGS, *(f"version.{name}" for name in NUMERIC_PACKAGES)
        key = is_neural, *map(run.tags.get, tags), *list_file_references(config)
        if key not in self._identities:
            self._identities[key] = self._load_identity(run, config, is_neural)
        return self._identities[key]

    def _load_identity(
        self, run: StoredRun, config: Mapping[str, object], is_neural: bool
    ) -> RunIdentity:
        metadata = json.loads(self._store.read_artifact(run, "provenance.json"))
        plugins, stored = metadata["plugins"], metadata.get("identity", {})
        if not stored:
            read = self._store.read_artifact
            sources = {name: read(run, f"plugins/{name}.py") for name in plugins}
            stored = formats.migrate_identity(run, config, plugins, sources)
        env, agent = PluginIdentity(**stored["env"]), PluginIdentity(**stored["agent"])
        package = select_package_digests(metadata, is_neural)
        return RunIdentity(package, env, agent, stored.get("inputs", {}), list_file_names(plugins))


def list_file_names(plugins: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Return each module's relative path, from `plugins` of provenance.json."""
    packages = {name.rpartition(".")[0] for name in plugins}  # for formats 1 and 2
    return {
        name: name.replace(".", "/")
        + ("/__init__.py" if name in packages or plugin.get("is_package") else ".py")
        for name, plugin in plugins.items()
    }
