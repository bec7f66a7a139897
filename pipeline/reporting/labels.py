"""Applies `report.labels` to a comparison, so that its words, tables and figures all agree."""

from collections.abc import Mapping
from dataclasses import replace

from pipeline.analysis.results import Comparison, Panel
from pipeline.analysis.task_results import TaskAggregate
from pipeline.config.naming.names import number_duplicates
from pipeline.config.schema.search_data import TuningResult
from pipeline.figures import views


def apply_labels(comparison: Comparison) -> Comparison:
    """Return `comparison` with its settings and panels renamed.

    Its `report.labels` keeps the other entries, which name curves, scalars, options and lines.
    """
    report = comparison.report
    if not report.labels:
        return comparison
    settings = [s for panel in comparison.panels for s in views.list_all_settings(panel)]
    names = list(dict.fromkeys(setting.name for setting in settings))
    labels = report.labels
    if isinstance(labels, list):
        labels = dict(zip(names, labels, strict=False))
    renames: dict[str, str] = {}
    for panel in comparison.panels:
        env_name, separator, rest = panel.title.partition(", ")
        if env_name in labels:
            labels = {panel.title: labels[env_name] + separator + rest} | labels
    for old_names in names, [panel.title for panel in comparison.panels]:
        new_names = number_duplicates([labels.get(name, name) for name in old_names])
        renames |= zip(old_names, new_names, strict=True)
    colors = report.colors
    if isinstance(colors, dict):
        colors = {renames.get(name, name): color for name, color in colors.items()}
    updates = {
        "labels": {name: label for name, label in labels.items() if name not in renames},
        "order": report.order and [renames.get(name, name) for name in report.order],
        "colors": colors,
    }
    return replace(
        comparison,
        report=report.model_copy(update=updates),
        panels=[_rename_panel(panel, renames) for panel in comparison.panels],
        aggregate=comparison.aggregate and _rename_aggregate(comparison.aggregate, renames),
        tuning=comparison.tuning and _rename_tuning(comparison.tuning, renames),
        confirmation=[
            entry._replace(
                panel_title=renames[entry.panel_title],
                names=(renames[entry.names[0]], renames[entry.names[1]]),
            )
            for entry in comparison.confirmation
        ],
    )


def _rename_panel(panel: Panel, renames: Mapping[str, str]) -> Panel:
    return replace(
        panel,
        title=renames[panel.title],
        settings=[replace(setting, name=renames[setting.name]) for setting in panel.settings],
        diverged=[setting._replace(name=renames[setting.name]) for setting in panel.diverged],
    )


def _rename_aggregate(aggregate: TaskAggregate, renames: Mapping[str, str]) -> TaskAggregate:
    return replace(
        aggregate,
        tasks=[task._replace(title=renames[task.title]) for task in aggregate.tasks],
        settings=[setting._replace(name=renames[setting.name]) for setting in aggregate.settings],
        missing_tasks={
            renames[name]: [renames[title] for title in titles]
            for name, titles in aggregate.missing_tasks.items()
        },
        excluded_tasks={renames[k]: reason for k, reason in aggregate.excluded_tasks.items()},
    )


def _rename_tuning(tuning: TuningResult, renames: Mapping[str, str]) -> TuningResult:
    studies = [replace(s, setting=renames.get(s.setting, s.setting)) for s in tuning.studies]
    return replace(tuning, studies=studies)
