"""Describes a store's contents in a form that export and import must preserve."""

import re

from pipeline.tracking.archive.exporting import list_artifact_names
from pipeline.tracking.backends.backend import RunQuery
from pipeline.tracking.editing import get_original_id
from tests.helpers import open_store


def describe_store(location, **tags):
    """Return everything about the runs with these tags. Ids are those of their first store."""
    store = open_store(location)
    runs = store.find_runs(RunQuery(tags))
    original_ids = {run.id: get_original_id(run) for run in store.find_runs(RunQuery())}
    experiments = {experiment.id: experiment for experiment in store.backend.list_experiments()}

    def normalize_ids(text):
        text = re.sub(r"\b[0-9a-f]{32}\b", lambda m: original_ids.get(m[0], "unknown run"), text)
        return re.sub(r"#/experiments/(\d+)", lambda m: experiments[m[1]].name, text)

    def describe_run(run):
        history = store.backend.read_history(run.id)
        return {
            "fields": (run.name, run.status, run.experiment, run.started, history.end_time),
            "params": run.params,
            "metrics": run.metrics,
            "points": {key: repr(sorted(points)) for key, points in history.points.items()},
            "tags": {k: normalize_ids(v) for k, v in run.tags.items() if k != "original_id"},
            "views": {
                key: normalize_ids(text)
                for key, text in experiments[run.experiment_id].tags.items()
                if run.tags["sweep"] in key
            },
            "artifacts": {
                name: hash(normalize_ids(store.read_artifact(run, name).decode("latin-1")))
                for name in list_artifact_names(store, run)
            },
        }

    return {get_original_id(run): describe_run(run) for run in runs}
