"""The results of tuning as sentences and as rows."""

from collections.abc import Iterator
from typing import Any

from pipeline.analysis.importance import estimate_importances
from pipeline.config.naming.names import format_label, format_value
from pipeline.config.schema.search_data import SearchRange, StudyResult, TuningResult

TUNING_COLUMNS = (
    "setting", "task", "option", "value", "range", "edge", "importance", "metric", "best_value",
    "trials",
)  # fmt: skip
_EDGE_LABELS = {"low": "lower", "high": "upper"}


def describe_tuning(tuning: TuningResult | None) -> list[str]:
    """Return the values that each study chose, then the warnings."""
    if tuning is None:
        return []
    lines = [
        f"Tuned {study.setting} on {study.task}: {format_label(params, list(params))}"
        for study in tuning.studies
        if (params := study.best_params)
    ]
    return lines + describe_tuning_warnings(tuning)


def describe_tuning_warnings(tuning: TuningResult) -> list[str]:
    lines = []
    for study in tuning.studies:
        subject = f"{study.setting} on {study.task}"
        if study.best_params is None:
            lines.append(f"{subject}: no trial gave a score, so nothing was chosen.")
            continue
        scored = [trial for trial in study.trials if trial.value is not None]
        is_tied = all(trial.value == study.best_value for trial in scored)
        if is_tied and any(trial.params != scored[0].params for trial in scored):
            lines.append(
                f"{subject}: all {len(scored)} finished trials have the same {study.metric}, so"
                " the first was chosen. Try another objective, a larger budget or wider ranges."
            )
            continue
        for key, edge in study.edges.items():
            value, search_range = study.best_params[key], study.ranges[key]
            is_at_end = value in (search_range.choices or (search_range.low, search_range.high))
            lines.append(
                f"{subject}: the best {key}, {format_parameter(value)}, is"
                f" {'at' if is_at_end else 'near'} the {_EDGE_LABELS[edge]} edge of its range"
                f" ({format_range(search_range)}). A better value may lie outside it."
            )
    return lines


def format_parameter(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else format_value(value)


def format_range(search_range: SearchRange) -> str:
    if search_range.choices is not None:
        return ", ".join(map(format_parameter, search_range.choices))
    low, high = map(format_parameter, (search_range.low, search_range.high))
    return f"{low} to {high}" + ", log scale" * search_range.log


def generate_tuning_rows(studies: list[StudyResult]) -> Iterator[tuple[Any, ...]]:
    """Yield one row of `TUNING_COLUMNS` for each searched option of each study."""
    for study in studies:
        importances = study.importances
        if importances is None:
            importances = estimate_importances(study)
        for key, search_range in study.ranges.items():
            value = (study.best_params or {}).get(key, "")
            choice = format_value(value) if isinstance(value, list | dict) else value
            findings = format_range(search_range), study.edges.get(key), importances.get(key)
            outcome = study.metric, study.best_value, len(study.trials)
            yield study.setting, study.task, key, choice, *findings, *outcome
