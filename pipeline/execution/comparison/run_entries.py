"""Loads the runs of a comparison, and labels the versions of their code and data."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from pipeline.analysis.inputs import AGENT_KEYS, TASK_KEYS
from pipeline.config import targets
from pipeline.config.input_files import drop_file_hashes, list_file_references
from pipeline.config.names import compute_identity
from pipeline.inputs.code.digests import hash_json
from pipeline.tracking import lookup, old_runs
from pipeline.tracking.formats import get_format_version
from pipeline.tracking.record import StoredRun
from pipeline.tracking.runs import identity
from pipeline.tracking.runs.identity import Digests, IdentityReader, RunIdentity

_LABEL_LENGTH = 6
_FIRST_FORMAT_OF_REDUCTION = 3  # from which a stored data set lacks `env.ignore_columns`


@dataclass(frozen=True)
class RunEntry:
    """A finished or diverged run.

    Attributes:
        comparable_config: `config`, in which input files that count as one have one `sha256`.
        step_rule: "old" or "new", where the rule for step budgets affects the scores; else "".
        package_version: A label of `identity.package`. Empty for an imported run.
        versions: A label for each key of `_ASPECTS` in which similar runs conflict.
    """

    run: StoredRun
    config: dict[str, Any]
    comparable_config: dict[str, Any]
    identity: RunIdentity
    step_rule: str
    package_version: str
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def is_imported(self) -> bool:
        return "imported" in self.run.tags

    @property
    def is_diverged(self) -> bool:
        return self.run.status != "FINISHED"

    @property
    def label(self) -> str | None:
        return self.run.tags.get("label") or self.config.get("label")

    @property
    def task(self) -> str:
        return compute_identity(self.comparable_config, TASK_KEYS)

    @property
    def agent(self) -> str:
        return compute_identity(self.comparable_config, AGENT_KEYS)

    @property
    def env_version(self) -> Hashable:
        return self.versions.get("env.code"), self.versions.get("env.data_version")

    @property
    def agent_version(self) -> Hashable:
        labels = map(self.versions.get, ("agent.code", "agent.data_version"))
        return self.package_version, *labels

    @property
    def result_digest(self) -> str:
        return self.run.tags.get("result_digest", "")


class _Aspect(NamedTuple):
    """A part of the identity, and the runs among which equal code and data give equal digests."""

    get_digests: Callable[[RunIdentity], Digests]
    get_scope: Callable[[RunEntry], Hashable]


def _list_plugin_targets(entry: RunEntry) -> Hashable:
    names = (entry.config[key]["_target_"] for key in AGENT_KEYS if key in entry.config)
    return tuple(name for name in names if not targets.is_builtin(name))


# By the option that shows the label in a name. A scope may use the labels above it.
_ASPECTS = {
    "env.code": _Aspect(
        lambda run: run.env.code,
        lambda entry: (entry.config["env"]["_target_"], str(entry.config["env"].get("id"))),
    ),
    "env.data_version": _Aspect(
        lambda run: run.env.data, lambda entry: (entry.task, entry.versions.get("env.code"))
    ),
    "agent.code": _Aspect(lambda run: run.agent.code, _list_plugin_targets),
    "agent.data_version": _Aspect(
        lambda run: run.agent.data,
        lambda entry: (
            entry.task,
            entry.env_version,
            entry.agent,
            entry.versions.get("agent.code"),
        ),
    ),
}


def load_entries(
    store: lookup.ArtifactReader, runs: Sequence[StoredRun], pools_versions: bool
) -> list[RunEntry]:
    """Return the finished and diverged runs. With `pools_versions`, all count as one version."""
    runs = [run for run in runs if run.status == "FINISHED" or run.tags.get("diverged") == "true"]
    configs = old_runs.fill_default_options([lookup.load_config(store, run) for run in runs])
    identities = list(map(IdentityReader(store).read_identity, runs, configs, strict=True))
    inputs = {sha256: digest for run in identities for sha256, digest in run.inputs.items()}
    packages = {id(run): run.package for run in identities if run.package and not pools_versions}
    labels = {key: hash_json(package)[:_LABEL_LENGTH] for key, package in packages.items()}
    entries = [
        RunEntry(
            run,
            config,
            drop_file_hashes(config)
            if pools_versions
            else identity.replace_file_hashes(config, inputs),
            run_identity,
            rule,
            labels.get(id(run_identity), ""),
        )
        for run, config, run_identity, rule in zip(
            runs, configs, identities, old_runs.classify_runs(runs, configs), strict=True
        )
    ]
    for key, aspect in () if pools_versions else _ASPECTS.items():
        for members in _group_by_scope(entries, aspect):
            _label_versions(members, key, aspect)
    return entries


def _group_by_scope(entries: Sequence[RunEntry], aspect: _Aspect) -> list[list[RunEntry]]:
    scopes = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.run.started):
        if not entry.is_imported:
            scopes[aspect.get_scope(entry)].append(entry)
    return list(scopes.values())


def _label_versions(entries: Sequence[RunEntry], key: str, aspect: _Aspect) -> None:
    """Put each run into the first version with which it has no conflict."""
    versions: list[tuple[dict[str, str], list[RunEntry]]] = []
    for entry in entries:
        digests = aspect.get_digests(entry.identity)
        matches = (v for v in versions if not identity.find_conflicts([v[0], digests]))
        if not (version := next(matches, None)):
            versions.append(version := ({}, []))
        version[0].update(digests)
        version[1].append(entry)
    for digests, members in versions if len(versions) > 1 else ():
        for entry in members:
            entry.versions[key] = hash_json(digests)[:_LABEL_LENGTH]


def list_changes(entries: Sequence[RunEntry]) -> list[str]:
    """Return the files, definitions, values and packages in which `entries` conflict."""
    entries = [entry for entry in entries if not entry.is_imported]
    identities = [entry.identity for entry in entries]
    names = [
        name
        for aspect in _ASPECTS.values()
        for members in _group_by_scope(entries, aspect)
        for name in identity.find_conflicts(aspect.get_digests(e.identity) for e in members)
    ]
    names += _list_changed_inputs(entries)
    return identity.format_conflicts(names, identities) + identity.find_package_changes(identities)


def _list_changed_inputs(entries: Sequence[RunEntry]) -> list[str]:
    """The copies of one data set also differ if other columns were removed from them."""
    inputs = {sha256: digest for e in entries for sha256, digest in e.identity.inputs.items()}
    files: dict[str, dict[bool, list[Digests]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        ignored = entry.config["env"].get("ignore_columns")
        is_reduced = bool(ignored) and get_format_version(entry.run) >= _FIRST_FORMAT_OF_REDUCTION
        references = list_file_references(identity.replace_file_hashes(entry.config, inputs))
        files[str(ignored)][is_reduced] += (
            {file["path"]: file["sha256"]} for aliases in references.values() for file in aliases
        )
    names = []
    for copies in files.values():
        paths = [path for versions in copies.values() for path in identity.find_conflicts(versions)]
        names += paths + [
            f"{path} or only its stored copy (older runs kept env.ignore_columns in it)"
            for path in identity.find_conflicts(chain.from_iterable(copies.values()))
            if path not in paths
        ]
    return list(dict.fromkeys(names))
