"""Refuses to continue a sweep whose code, data or scoring rule has changed."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pipeline.config.schema.run_config import RunConfig
from pipeline.core.errors import InputError
from pipeline.execution.comparison.step_rule import reject_old_rule
from pipeline.inputs.code import opened_files, user_modules
from pipeline.inputs.code.digests import hash_content
from pipeline.tracking import lookup
from pipeline.tracking.record import StoredRun
from pipeline.tracking.runs import identity, provenance
from pipeline.tracking.runs.identity import PluginIdentity, RunIdentity


def reject_changed_sweep(
    store: lookup.ArtifactReader,
    summary: StoredRun,
    runs: Sequence[StoredRun],
    configs: Sequence[dict[str, Any]],
) -> None:
    """Raise InputError unless new jobs would have the identity of the sweep's finished `runs`.

    Args:
        configs: The sweep's, which have passed the trust check.
    """
    reject_old_rule(runs, "Resuming")
    for old, new in _iterate_identities(store, summary, runs, configs):
        if changes := identity.list_changes(old, new):
            details = "; ".join(f"{k}: {', '.join(names[:8])}" for k, names in changes.items())
            raise InputError(
                f"Resuming would mix results of changed code or data ({details}). Restore that, or"
                f" start the sweep again: {summary.tags['command']}"
            )


def _iterate_identities(
    store: lookup.ArtifactReader,
    summary: StoredRun,
    runs: Sequence[StoredRun],
    configs: Sequence[dict[str, Any]],
) -> Iterator[tuple[RunIdentity, RunIdentity]]:
    """Yield each distinct stored identity, with the one that this process gives its config."""
    from pipeline.execution.identity_capture import IdentityCapture  # imports Numba

    reader, checked_ids = identity.IdentityReader(store), set()
    planned = reader.read_identity(summary, {})
    yield planned, _add_current_sources(RunIdentity(), planned)
    trusted = {name for config in configs for name in _list_imports(RunConfig.from_dict(config))}
    for run in (run for run in runs if run.status == "FINISHED"):
        stored_config = lookup.load_config(store, run)
        stored = reader.read_identity(run, stored_config)
        config = RunConfig.from_dict(stored_config)
        if id(stored) not in checked_ids and trusted.issuperset(_list_imports(config)):
            checked_ids.add(id(stored))
            with contextlib.closing(config.make_env()) as env:
                current = IdentityCapture(config, env).create_identity()
            yield stored, _add_current_sources(current, stored)


def _list_imports(config: RunConfig) -> list[str]:
    parts = filter(None, (config.env, config.agent, config.features))
    return [*config.modules, *(part.target for part in parts)]


def _add_current_sources(current: RunIdentity, stored: RunIdentity) -> RunIdentity:
    """Add this package, and the modules and files that `stored` read only while it ran."""
    sources = {name: user_modules.find_source(name) for name in stored.file_names}
    digests = {name: hash_content(source.content) for name, source in sources.items() if source}
    metadata = provenance.gather_provenance({}, "")["provenance.json"]
    env, agent = (
        PluginIdentity(
            digests | dict(new.code), dict(new.data) | opened_files.hash_recorded_files(old.data)
        )
        for new, old in ((current.env, stored.env), (current.agent, stored.agent))
    )
    package = identity.select_package_digests(metadata, stored.is_neural)
    return replace(current, package=package, env=env, agent=agent)
