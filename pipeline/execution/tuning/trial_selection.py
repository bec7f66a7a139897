"""Keeps a search's trials out of a comparison of fresh runs. Selection biases a trial's score."""

from collections.abc import Sequence

from pipeline.analysis.inputs import AGENT_KEYS, TASK_KEYS
from pipeline.config.naming.names import compute_identity
from pipeline.tracking.backends.backend import RunQuery
from pipeline.tracking.store import Store, StoredRun

_MAX_LISTED = 3
_SEED_OFFSET = 1_000_000  # far from the seeds that users try next


def get_fresh_seed(seed: int) -> int:
    return (seed + _SEED_OFFSET) % 2**63


def find_trials(store: Store, runs: Sequence[StoredRun]) -> dict[str, str]:
    """Return the search's id by run id, for the trials and reruns of trials among `runs`."""
    trials, visited = {}, set()
    origins = {run.id: run for run in runs}
    while origins:
        parent_ids = {}
        for run_id, origin in origins.items():
            tags = origin.tags
            if tags.get("purpose") == "search" or "trial_of" in tags:
                trials[run_id] = tags.get("trial_of", tags["sweep"])
            elif "rerun_of" in tags and (run_id, origin.id) not in visited:
                parent_ids[run_id] = tags["rerun_of"]  # format 2 has no `trial_of`
                visited.add((run_id, origin.id))
        if not parent_ids:
            break
        query = RunQuery(run_ids=list(set(parent_ids.values())))
        parents = {run.id: run for run in store.find_runs(query)}
        origins = {key: parents[parent] for key, parent in parent_ids.items() if parent in parents}
    return trials


def exclude_trials(store: Store, runs: Sequence[StoredRun]) -> tuple[list[StoredRun], list[str]]:
    """Return the runs to compare, and notes on the others. Trials alone are all compared."""
    trials = find_trials(store, runs)
    fresh = [run for run in runs if run.id not in trials]
    if not any(run.status == "FINISHED" or "diverged" in run.tags for run in fresh):
        return list(runs), []
    notes = []
    if trials:
        search_ids = list(dict.fromkeys(trials.values()))
        listed = ", ".join(search_ids[:_MAX_LISTED]) + ", ..." * (len(search_ids) > _MAX_LISTED)
        notes.append(
            f"Left out: {len(trials):,} search trial{'s' * (len(trials) > 1)} (of {listed})."
            " Selection biases a trial's score, so trials are compared only with each other."
        )
    copies = _find_trial_copies(store, fresh)
    notes += [
        f"Left out: {run.name} ({run.id[:8]}), which has the options and the seed of the trial"
        " that selected a winner here."
        for run in copies
    ]
    return [run for run in fresh if run not in copies], notes


def _find_trial_copies(store: Store, runs: Sequence[StoredRun]) -> list[StoredRun]:
    """Return the runs that equal a trial, cached or simulated, and would pool with its winner."""
    keys = [_get_seeded_setting(run) for run in runs]
    selected = set(keys)
    candidates = [
        (run, (setting, seed))
        for run, (setting, seed) in zip(runs, keys, strict=True)
        if (setting, get_fresh_seed(seed)) in selected
    ]
    if not candidates:
        return []
    trials = store.find_runs(RunQuery({"kind": "run", "purpose": "search"}))
    trial_keys = set(map(_get_seeded_setting, trials))
    return [run for run, key in candidates if key in trial_keys]


def _get_seeded_setting(run: StoredRun) -> tuple[str, int]:
    return compute_identity(run.params, TASK_KEYS + AGENT_KEYS), int(run.params.get("seed", 0))
