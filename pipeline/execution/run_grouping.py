"""Groups stored runs into panels and settings: seeds are pooled, and repeats count once."""

import inspect
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pipeline.analysis.inputs import AGENT_KEYS, TASK_KEYS
from pipeline.analysis.notes import RepeatedRuns
from pipeline.config import targets
from pipeline.config.input_files import drop_file_hashes
from pipeline.config.names import compute_identity
from pipeline.tracking.record import StoredRun


@dataclass(frozen=True)
class RunEntry:
    """A finished or diverged run. `code_digest` is empty for an imported run."""

    run: StoredRun
    config: dict[str, Any]
    code_digest: str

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
    def version(self) -> tuple[str, str]:
        return self.code_digest, self.run.tags.get("agent_digest", "")

    @property
    def result_digest(self) -> str:
        return self.run.tags.get("result_digest", "")


@dataclass(frozen=True)
class RunPool:
    """The runs of one setting, one for each seed, in the order of their seeds."""

    entries: list[RunEntry]
    label: str | None

    @property
    def first(self) -> RunEntry:
        return self.entries[0]

    @property
    def is_diverged(self) -> bool:
        """One diverged seed is enough: the other seeds alone would be a biased sample."""
        return any(entry.is_diverged for entry in self.entries)


def group_runs(entries: Sequence[RunEntry]) -> tuple[list[list[RunPool]], RepeatedRuns]:
    """Return the settings of each panel, in the order of `entries`, and a count of repeats."""
    entries = _fill_default_options(entries)
    tasks = [compute_identity(entry.config, TASK_KEYS) for entry in entries]
    # An imported run has no code, so it joins the latest version of its environment.
    env_digests = {
        task: entry.run.tags.get("env_digest")
        for task, entry in sorted(zip(tasks, entries, strict=True), key=lambda x: x[1].run.started)
        if not entry.is_imported
    }
    panels: dict[Hashable, dict[str, list[RunEntry]]] = defaultdict(lambda: defaultdict(list))
    for task, entry in zip(tasks, entries, strict=True):
        if entry.is_imported:
            panels[task, env_digests.get(task)][entry.result_digest or entry.run.id].append(entry)
        else:
            agent = compute_identity(entry.config, AGENT_KEYS)
            panels[task, entry.run.tags.get("env_digest")][agent].append(entry)
    changed_count = 0
    grouped: list[list[RunPool]] = []
    for agents in panels.values():
        grouped.append([])
        for members in agents.values():
            pools, count = _pool_seeds(members)
            grouped[-1] += pools
            changed_count += count
    used_count = sum(len(pool.entries) for pools in grouped for pool in pools)
    return grouped, RepeatedRuns(len(entries) - used_count, changed_count)


def _pool_seeds(entries: Sequence[RunEntry]) -> tuple[list[RunPool], int]:
    """Split the runs of one config by label and version. Also count repeats that changed."""
    labels = {entry.label for entry in entries} - {None}
    default_label = labels.pop() if len(labels) == 1 else None
    seeds: dict[tuple[str | None, Hashable], dict[int, RunEntry]] = defaultdict(dict)
    changed_count = 0
    for entry in entries:
        by_seed = seeds[entry.label or default_label, entry.version]
        seed = entry.config.get("seed", 0)
        earlier = by_seed.get(seed, entry)
        sizes = [candidate.config.get("replicates", 0) for candidate in (entry, earlier)]
        changed_count += sizes[0] == sizes[1] and entry.result_digest != earlier.result_digest
        # A larger run of one seed contains the replicates of a smaller one.
        is_preferred = (sizes[0], entry.run.started) >= (sizes[1], earlier.run.started)
        by_seed[seed] = entry if is_preferred else earlier
    pools = [
        RunPool([by_seed[seed] for seed in sorted(by_seed)], label)
        for (label, _), by_seed in seeds.items()
    ]
    # A version whose results all recur in another version adds nothing.
    for pool in sorted(pools, key=lambda pool: pool.first.run.started):
        others = [other for other in pools if other is not pool]
        if any(_list_results(pool) <= _list_results(other) for other in others):
            pools = others
    return pools, changed_count


def _list_results(pool: RunPool) -> set[Hashable]:
    return {(pool.label, entry.config.get("seed"), entry.result_digest) for entry in pool.entries}


def _fill_default_options(entries: Sequence[RunEntry]) -> list[RunEntry]:
    """Give a config that predates an option of a built-in class that option's default."""
    options: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        for section in filter(None, map(entry.config.get, ("env", *AGENT_KEYS))):
            options[section.get("_target_", "")].update(section)
    filled = []
    for entry in entries:
        config = dict(entry.config)
        for key in filter(config.get, ("env", *AGENT_KEYS)):
            target = config[key].get("_target_", "")
            missing = options[target] - config[key].keys()
            if missing and targets.is_builtin(target):
                parameters = inspect.signature(targets.load_target(key, target)).parameters
                config[key] = config[key] | {
                    name: parameter.default
                    for name, parameter in parameters.items()
                    if name in missing and parameter.default is not parameter.empty
                }
        filled.append(replace(entry, config=config))
    return filled


def select_latest_panels(groups: Sequence[Sequence[RunPool]]) -> list[int]:
    """Return the indices of the panels, without older versions of one task's code or data."""
    started = [max(entry.run.started for p in pools for entry in p.entries) for pools in groups]
    latest = {
        compute_identity(drop_file_hashes(groups[index][0].first.config), TASK_KEYS): index
        for index in sorted(range(len(groups)), key=started.__getitem__)
    }
    return sorted(latest.values())
