"""Finds what a reader of a comparison must be told about its runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pipeline.analysis import notes
from pipeline.analysis.across_tasks import list_task_keys
from pipeline.analysis.comparison import MAX_SETTINGS_FOR_ALL_PAIRS
from pipeline.analysis.inputs import AGENT_KEYS, TASK_KEYS
from pipeline.analysis.results import Panel
from pipeline.analysis.task_results import TaskAggregate
from pipeline.config.input_files import drop_file_hashes, list_file_references
from pipeline.config.names import compute_identity
from pipeline.config.run_config import Component
from pipeline.config.targets import is_builtin
from pipeline.core.report_options import ReportOptions
from pipeline.execution.code_versions import CodeVersionReader
from pipeline.execution.run_grouping import RunPool

_MAX_SETTINGS_WITHOUT_SELECTION_NOTE = 4


def find_limitations(
    panels: Sequence[Panel], aggregate: TaskAggregate | None, report: ReportOptions
) -> Iterator[notes.Note]:
    """Yield the effects of many settings, and the options that these runs cannot honour."""
    setting_count = max(len(panel.settings) for panel in panels)
    if setting_count > MAX_SETTINGS_FOR_ALL_PAIRS:
        yield notes.LeaderDifferencesOnly(MAX_SETTINGS_FOR_ALL_PAIRS)
    if setting_count > _MAX_SETTINGS_WITHOUT_SELECTION_NOTE:
        yield notes.SelectionBias(setting_count)
    task_keys = {key for panel in panels if aggregate for key in list_task_keys(panel)}
    if unused := tuple(key for key in report.reference_scores or () if key not in task_keys):
        yield notes.UnusedReferenceScores(unused)
    names = [setting.name for panel in panels for setting in panel.settings if not setting.traces]
    if report.spread and names:
        yield notes.MissingTraces(tuple(dict.fromkeys(names)))


def find_mixed_versions(
    versions: CodeVersionReader,
    titles: Sequence[str],
    setting_names: Sequence[Sequence[str]],
    groups: Sequence[Sequence[RunPool]],
) -> Iterator[notes.MixedVersions]:
    """Yield one note if `groups` ([panel][setting]) come from different code or plug-ins."""
    entries = [pool.first for pools in groups for pool in pools if not pool.first.is_imported]
    plugin_digests: dict[str, set[str | None]] = defaultdict(set)
    for entry in entries:
        for part in "env", "agent":
            digest = entry.run.tags.get(f"{part}_digest")
            component = Component.from_dict(entry.config[part])
            name = (
                ", ".join(component.modules) if is_builtin(component.target) else component.target
            )
            plugin_digests[name or component.target] |= {digest} - {None}
        for aliases in list_file_references(entry.config).values():
            for reference in aliases:
                plugin_digests[reference["path"]].add(reference["sha256"])
    changes = [target for target, digests in plugin_digests.items() if len(digests) > 1]
    changes += versions.list_changes(entry.code_digest for entry in entries)
    if not changes:
        return
    separated = _select_versions(titles, [pools[0] for pools in groups], TASK_KEYS)
    for names, pools in zip(setting_names, groups, strict=True):
        separated += _select_versions(names, pools, AGENT_KEYS)
    yield notes.MixedVersions(tuple(changes), tuple(dict.fromkeys(separated)))


def _select_versions(
    names: Sequence[str], pools: Sequence[RunPool], keys: tuple[str, ...]
) -> list[str]:
    """Return the names of the pools that share their options under `keys` with another version."""
    identities = [compute_identity(drop_file_hashes(pool.first.config), keys) for pool in pools]
    versions = {
        (
            identity,
            pool.first.version,
            pool.first.run.tags.get("env_digest"),
            *list_file_references(pool.first.config),
        )
        for identity, pool in zip(identities, pools, strict=True)
        if not pool.first.is_imported
    }
    counts = Counter(identity for identity, *_ in versions)
    return [name for name, identity in zip(names, identities, strict=True) if counts[identity] > 1]
