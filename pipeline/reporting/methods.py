"""A paragraph for a paper's methods section."""

from collections.abc import Iterable, Iterator

from pipeline.analysis.results import Comparison
from pipeline.core.search_data import TuningResult
from pipeline.reporting.formatting import format_names
from pipeline.reporting.verdict import describe_tests

_MAX_LISTED = 12


def describe_methods(comparison: Comparison) -> str:
    """Return the replicates, budgets, seeds, tuning, tests and versions of `comparison`."""
    sentences = list(_describe_design(comparison))
    if comparison.tuning:
        sentences.append(_describe_tuning(comparison.tuning))
    sentences.append(describe_tests(comparison))
    if comparison.window > 1 and not comparison.report.running_sum:
        units = " or ".join(dict.fromkeys(panel.unit for panel in comparison.panels))
        sentences.append(
            f"Non-cumulative curves are moving averages over {comparison.window:,} {units}."
        )
    if diverged_count := sum(len(panel.diverged) for panel in comparison.panels):
        sentences.append(
            f"We did not rank {_format_count(diverged_count, 'setting')} that diverged."
        )
    if comparison.versions:
        versions = (f"{name} {' and '.join(own)}" for name, own in comparison.versions.items())
        sentences.append(f"The runs used {', '.join(versions)}.")
    return " ".join(sentences)


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _format_list(items: Iterable[object]) -> str:
    return format_names(list(dict.fromkeys(map(str, items))), _MAX_LISTED)


def _describe_design(comparison: Comparison) -> Iterator[str]:
    settings = [setting for panel in comparison.panels for setting in panel.settings]
    if not settings:
        return
    tasks = []
    for panel in comparison.panels:
        if panel.settings:
            budget = f"{panel.settings[0].config[panel.unit]:,} {panel.unit}"
            tasks.append(f"{panel.title.removesuffix(f', {budget}')} ({budget})")
    setting_count = _format_count(len({setting.name for setting in settings}), "setting")
    yield f"We ran {setting_count} on {_format_list(tasks)}."
    low, high = min(s.replicates for s in settings), max(s.replicates for s in settings)
    replicates = f"{low:,} to " * (low < high) + _format_count(high, "independent replicate")
    seeds = sorted({seed for setting in settings for seed in setting.seeds})
    source = (
        f", whose random streams derive from seed{'s' * (len(seeds) > 1)} {_format_list(seeds)}"
    )
    yield f"Each had {replicates}{' on each task' * (len(tasks) > 1)}{source * bool(seeds)}."
    if imported := [setting.name for setting in settings if setting.is_imported]:
        yield f"The results of {_format_list(imported)} were imported."
    definitions = (
        f"{panel.ranked_by}, {panel.schema.get_scalar(panel.ranked_by).description}"
        for panel in comparison.panels
        if panel.settings
    )
    yield f"Settings are ranked by {'; or by '.join(dict.fromkeys(definitions))}."


def _describe_tuning(tuning: TuningResult) -> str:
    options = _format_list(key for study in tuning.studies for key in study.ranges)
    metrics = _format_list(study.metric for study in tuning.studies)
    return (
        f"Hyperparameters ({options}) were tuned for {metrics}, separately for each setting and"
        f" task, with {_format_count(tuning.trial_count, 'trial')} of Optuna's {tuning.sampler}"
        f" on seed {tuning.search_seed}. The best trials were run again on the fresh seed"
        f" {tuning.final_seed}, and only those runs are reported."
    )
