"""Finds a stored run whose results a job would reproduce, and loads them.

A run matches if two tags do. `cache_key` needs only the config, so a sweep looks up all its jobs
at once. `state_key` covers the built agent and environment and the code compiled from them.
"""

import hashlib
import json
import math
from functools import cache
from typing import Any

import numpy as np

from pipeline.config.run_config import RunConfig
from pipeline.core.curves import Curve
from pipeline.stages.aggregate import Aggregate
from pipeline.tracking import lookup, provenance
from pipeline.tracking.integrity import find_altered_artifacts
from pipeline.tracking.record import StoredRun

# These change no number of an Aggregate. The later stages run again for every copy.
_IGNORED_KEYS = "window", "workers", "objective", "label", "allow_divergence"


def compute_cache_key(config: dict[str, Any]) -> str:
    """Hash the config with its input files' hashes, all source code, packages and the platform."""
    relevant = {key: value for key, value in config.items() if key not in _IGNORED_KEYS}
    plugins = provenance.compute_plugin_digest(RunConfig.from_dict(config).modules)
    return _hash_json([relevant, plugins, _hash_installation()])


@cache
def _hash_installation() -> str:
    metadata = provenance.gather_provenance([], "")["provenance.json"]
    return _hash_json([metadata[key] for key in ("code", "packages", "platform")])


def _hash_json(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]


def load_aggregate(store: lookup.ArtifactReader, run: StoredRun) -> Aggregate | None:
    """Return a finished run's results, or None if its checksums or digest do not match.

    `counts` is not stored, so it is empty. The run's `diagnosis` tag holds what it showed.
    """
    if find_altered_artifacts(store, run):
        return None
    schema = lookup.load_schema(store, run)
    columns = lookup.load_columns(store, run, "curves")
    groups = lookup.load_arrays(store, run, "groups")
    single_group = np.zeros((1, len(columns["step"])), np.float32)
    curves = {
        name: Curve(
            columns[name],
            columns.get(f"{name}_stderr"),
            groups.get(name, single_group),
            groups["sizes"],
        )
        for name in lookup.get_curve_names(run)
    }
    replicates = lookup.load_samples(store, run)
    return Aggregate(
        curves=curves,
        replicates=replicates,
        scalars=dict.fromkeys(replicates, math.nan) | lookup.get_scalars(run),
        learned=lookup.load_arrays(store, run, "learned"),
        counts=np.zeros((0, 0), np.int64),
        schema=schema,
        evaluation=lookup.load_evaluation(store, run),
        traces=lookup.load_arrays(store, run, "traces"),
        reference_curves=lookup.load_reference_curves(store, run),
    )
