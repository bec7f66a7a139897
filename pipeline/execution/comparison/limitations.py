"""Finds what a reader of a comparison must be told about its runs."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pipeline.analysis import notes
from pipeline.analysis.across_tasks import list_task_keys
from pipeline.analysis.comparison import MAX_SETTINGS_FOR_ALL_PAIRS
from pipeline.analysis.inputs import AGENT_KEYS, TASK_KEYS
from pipeline.analysis.results import Panel
from pipeline.analysis.task_results import TaskAggregate
from pipeline.config.input_files import drop_file_hashes
from pipeline.config.naming.names import compute_identity
from pipeline.config.schema.report_options import ReportOptions
from pipeline.execution.comparison.run_entries import list_changes
from pipeline.execution.comparison.run_grouping import RunPool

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
    titles: Sequence[str],
    setting_names: Sequence[Sequence[str]],
    groups: Sequence[Sequence[RunPool]],
    is_pooled: bool,
) -> Iterator[notes.MixedVersions | notes.OldStepRule]:
    """Yield notes if `groups` ([panel][setting]) differ in code, data or scoring rule."""
    first_pools = [pools[0] for pools in groups]
    rules = [pool.first.step_rule for pool in first_pools]
    if old_titles := tuple(t for t, rule in zip(titles, rules, strict=True) if rule == "old"):
        yield notes.OldStepRule(old_titles, "new" in rules)
    changes = list_changes([entry for pools in groups for p in pools for entry in p.entries])
    if not changes:
        return
    separated = _select_versions(titles, first_pools, TASK_KEYS)
    for names, pools in zip(setting_names, groups, strict=True):
        separated += _select_versions(names, pools, AGENT_KEYS)
    yield notes.MixedVersions(tuple(changes), tuple(dict.fromkeys(separated)), is_pooled)


def _select_versions(
    names: Sequence[str], pools: Sequence[RunPool], keys: tuple[str, ...]
) -> list[str]:
    """Return the names of the pools that share their options under `keys` with another version."""
    entries = [pool.first for pool in pools]
    options = [(compute_identity(drop_file_hashes(e.config), keys), e.step_rule) for e in entries]
    versions = {
        (key, entry.task, entry.env_version, entry.agent, entry.agent_version)
        for key, entry in zip(options, entries, strict=True)
        if not entry.is_imported
    }
    counts = Counter(key for key, *_ in versions)
    return [name for name, key in zip(names, options, strict=True) if counts[key] > 1]
