"""The name that MLflow's UI shows for a run. Its tables and legends cut off the end."""

import re

from pipeline.tracking.record import StoredRun

TAG = "full_name"
_MAX_LENGTH = 250


def shorten_name(name: str) -> str:
    """Return `sarsa n=4` for `agent=sarsa n=4`: a choice of a group needs no key."""
    return re.sub(r"(?<!\S)(?:agent|env|features)=(?=\S)", "", name)[:_MAX_LENGTH]


def get_full_name(run: StoredRun) -> str:
    """Return the job's name, unless the run was renamed."""
    full_name = run.tags.get(TAG, run.name)
    return full_name if shorten_name(full_name) == run.name else run.name
