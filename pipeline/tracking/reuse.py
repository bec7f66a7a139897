"""Finds the finished runs whose results a new job can copy."""

from collections.abc import Collection

from pipeline.tracking.backends.backend import RunQuery
from pipeline.tracking.formats import FORMAT_VERSION
from pipeline.tracking.store import Store, StoredRun

_RUNS_PER_QUERY = 5  # on a server, one query costs more than returning this many runs


def find_cached_runs(store: Store, keys: Collection[str]) -> dict[str, StoredRun]:
    """Return the newest finished run for each value of the tag `cache_key` that has one."""
    runs: list[StoredRun] = []
    remaining_keys = set(keys)
    if store.address.is_server and len(keys) > _RUNS_PER_QUERY:
        limit = _RUNS_PER_QUERY * len(keys)
        runs = store.find_runs(RunQuery({}, {"cache_key": ""}, status="FINISHED", limit=limit))
        is_complete = len(runs) < limit
        remaining_keys -= remaining_keys if is_complete else {run.tags["cache_key"] for run in runs}
    for key in remaining_keys:
        runs += store.find_runs(RunQuery({"cache_key": key}, status="FINISHED", limit=1))
    newest = {
        run.tags["cache_key"]: run
        for run in reversed(runs)
        if run.tags.get("format_version") == str(FORMAT_VERSION)
        and "original_id" not in run.tags  # an archive can claim any key
    }
    return {key: newest[key] for key in keys if key in newest}
