"""Saved views, which open MLflow's UI on the learning curves of a sweep. See docs/mlflow.md.

The JSON of a view is a private format of MLflow's UI, which shows the experiment's runs if it
cannot apply a view. tests/integration/test_mlflow_ui.py opens the views in a browser.
"""

import contextlib
import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple
from urllib.parse import quote

from pipeline.tracking import lookup
from pipeline.tracking.backends.backend import PermissionDeniedError, RunQuery
from pipeline.tracking.store import Store, StoredRun
from pipeline.tracking.ui import descriptions
from pipeline.tracking.ui.descriptions import PanelSummary

TAG_PREFIX = "mlflow.sharedViewState."
_TAG = "views"
_MAX_PANEL_VIEWS, _MAX_RECENT_SWEEPS = 12, 10
_MAX_FILTER_IDS = 200  # a view has at most 20,000 characters


class View(NamedTuple):
    """`url` is relative to the UI's root."""

    title: str
    url: str


def list_views(summary: StoredRun) -> list[View]:
    """Return the views that were saved for a sweep: all its runs, then each environment's."""
    return [View(*item) for item in json.loads(summary.tags.get(_TAG, "[]"))]


def format_links(base_url: str, views: Sequence[View]) -> list[str]:
    """Return a line for each view. The first is the bare link to all runs of the sweep."""
    return [
        f"{f'{view.title}: ' if index else ''}{base_url}/{view.url}"
        for index, view in enumerate(views)
    ]


def publish_sweep(
    store: Store,
    summary_id: str,
    runs: Sequence[StoredRun],
    panels: Sequence[PanelSummary],
    notes: Sequence[str],
    colors: Mapping[str, str],
) -> list[View]:
    """Save a concluded sweep's views, and describe its summary run and its experiments.

    `colors` holds the report's color by run id. A comparison does not change its runs.
    """
    (summary,) = store.find_runs(RunQuery(run_ids=[summary_id]))
    by_id = {run.id: run for run in runs}
    groups = [(p.title, [by_id[key] for key in dict.fromkeys(p.run_ids)]) for p in panels]
    views = _save_views(store, summary, runs, groups, panels[0].metric if panels else None)
    description = descriptions.describe_sweep(summary, panels, notes, views)
    store.set_tags(summary.id, {_TAG: json.dumps(views), descriptions.TAG: description})
    if summary.tags["purpose"] != "comparison":
        for run in runs:
            if run.id in colors and colors[run.id] != run.tags.get("mlflow.runColor"):
                store.set_tags(run.id, {"mlflow.runColor": colors[run.id]})
        for name in dict.fromkeys(run.experiment for run in [summary, *runs]):
            update_experiment(store, name)
    return views


def prepare_views(store: Store, summary: StoredRun) -> list[View]:
    """Return a sweep's views. Save them first for one that is unfinished or in format 1."""
    if summary.status == "FINISHED" and (views := list_views(summary)):
        return views

    def get_title(run: StoredRun) -> str:
        return run.params.get("env.id") or run.params.get("env", "")

    runs = lookup.list_members(store, summary)
    by_title = groupby(sorted(runs, key=get_title), get_title)
    return _save_views(store, summary, runs, [(t, list(group)) for t, group in by_title], None)


def update_experiment(store: Store, name: str) -> None:
    """List the recent sweeps in the experiment's description."""
    experiment, limit = store.get_experiment(name), _MAX_RECENT_SWEEPS
    summaries = lookup.list_recent_sweeps(store, limit, experiment.id)
    # A sweep over several experiments has its summary run in the first one.
    summaries += [
        summary
        for summary in lookup.list_recent_sweeps(store, limit)
        if summary.experiment_id != experiment.id
        and quote(f'"{experiment.id}"') in summary.tags.get(_TAG, "")
    ]
    summaries.sort(key=lambda summary: -summary.started)
    sweeps = [(summary, view.url) for summary in summaries for view in list_views(summary)[:1]]
    text = descriptions.describe_experiment(
        experiment.tags.get(descriptions.TAG, ""), sweeps[:limit]
    )
    _set_experiment_tags(store, experiment.id, {descriptions.TAG: text})


def save_view_tags(store: Store, experiment_id: str, tags: dict[str, str]) -> None:
    # Without the kind, the UI may switch to its pages for generative AI.
    kind = {"mlflow.experimentKind": "custom_model_development"}
    _set_experiment_tags(store, experiment_id, tags | kind)


def _set_experiment_tags(store: Store, experiment_id: str, tags: dict[str, str]) -> None:
    with contextlib.suppress(PermissionDeniedError):  # the links also work without the view
        store.backend.set_experiment_tags(experiment_id, tags)


def _save_views(
    store: Store,
    summary: StoredRun,
    runs: Sequence[StoredRun],
    groups: Sequence[tuple[str, Sequence[StoredRun]]],
    metric: str | None,
) -> list[View]:
    sweep_id = summary.tags["sweep"]
    condition = f"tags.sweep = '{sweep_id}' and tags.kind = 'run'"
    if summary.tags["purpose"] == "comparison":
        condition = _format_id_filter(runs)
    selections = [("Learning curves", sweep_id, condition, runs)]
    if len(groups) > 1:
        selections += [
            (title[:100], f"{sweep_id}-{number}", _format_id_filter(members), members)
            for number, (title, members) in enumerate(groups[:_MAX_PANEL_VIEWS], 1)
        ]
    views = []
    for title, key, condition, members in selections:
        state = _create_view_state(store, condition, members, metric)
        # The menu `Views` needs these keys, and an older server's UI needs the bare state.
        name = f"{summary.tags.get('name', sweep_id)[:100]}: {title}"
        menu_entry = {"name": name, "createdAt": summary.started, "state": json.dumps(state)}
        experiment_ids = list(dict.fromkeys(run.experiment_id for run in members or [summary]))
        for experiment_id in experiment_ids:
            save_view_tags(store, experiment_id, {TAG_PREFIX + key: json.dumps(state | menu_entry)})
        views.append(View(title, _format_url(experiment_ids, key)))
    return views


def _format_id_filter(runs: Sequence[StoredRun]) -> str:
    return f"attributes.run_id IN ({','.join(repr(run.id) for run in runs[:_MAX_FILTER_IDS])})"


def _format_url(experiment_ids: Sequence[str], key: str) -> str:
    query = f"workflowType=machine_learning&compareRunsMode=CHART&viewStateShareKey={key}"
    if len(experiment_ids) == 1:
        return f"#/experiments/{experiment_ids[0]}/runs?{query}"
    selection = quote(json.dumps(experiment_ids, separators=(",", ":")))
    return f"#/compare-experiments/s?experiments={selection}&{query}"


def _create_view_state(
    store: Store, condition: str, runs: Sequence[StoredRun], metric: str | None
) -> dict[str, object]:
    state: dict[str, object] = {"searchFilter": condition, "runsHiddenMode": "SHOW_ALL"}
    finished = [run for run in runs if run.status == "FINISHED"]
    curves = [name for run in finished for name in lookup.get_curve_names(run)]
    keys = dict.fromkeys(key for run in runs for key in run.metrics)
    curves += [key for key in keys if key.startswith("evaluation/")]
    if len(finished) < len(runs):
        live_keys = [key for key in keys if key.startswith("live/")]
        live_keys.sort(key=lambda key: key == "live/progress")
        # With a finished run, the main curve stays first.
        curves = [*curves[:1], *live_keys, *curves[1:]]
    if finished:
        metric = metric or finished[0].params.get("objective")
    ranked = next((run for run in finished if metric in run.metrics), None)
    if metric and ranked:
        direction = lookup.load_schema(store, ranked).get_scalar(metric).direction
        state |= {"orderByKey": f"metrics.`{metric}`", "orderByAsc": direction == "minimize"}
    if not curves:
        return state
    charts = [
        {"type": "LINE", "uuid": f"curve-{name}", "metricKey": name, "metricSectionId": "curves"}
        | {"deleted": False, "isGenerated": False, "runsCountToCompare": len(runs)}
        for name in dict.fromkeys(curves)
    ]
    section = {"uuid": "curves", "name": "Learning curves", "display": True, "isReordered": True}
    return state | {
        "isAccordionReordered": True,
        "compareRunSections": [section | {"columns": 1, "cardHeight": 400}],
        "compareRunCharts": charts,
    }
