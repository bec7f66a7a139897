"""Format versions, and the migration of older formats on reading. See docs/format.md."""

from typing import Any

from pipeline.config.moved_targets import MOVED_TARGETS
from pipeline.core.errors import InputError
from pipeline.core.metrics import BANDIT_CURVES, MetricSchema, create_schema, declare_episode_curves
from pipeline.tracking.record import StoredRun

FORMAT_VERSION = 3

_FORMAT_1_SCORES = "policy_value", "greedy_return"
# Options added since format 1 whose default changes results, with the format 1 behaviour.
_FORMAT_1_OPTIONS: dict[str, dict[str, Any]] = {
    "pipeline.envs.LiveEnv": {"action_mask": False},
    "pipeline.agents.DynaQ": {"model": "last"},
}
# The same for format 2.
_FORMAT_2_OPTIONS: dict[str, dict[str, Any]] = {
    "pipeline.agents.DynaQPlus": {"evaluate_with_bonus": True},
}


def get_format_version(run: StoredRun) -> int:
    """Return the run's `format_version`. Raise InputError if this release cannot read it."""
    version = run.tags.get("format_version", "")
    if not version.isdecimal():
        raise InputError(f"Run {run.id} has no valid format_version: rl-testbed did not write it.")
    if int(version) > FORMAT_VERSION:
        raise InputError(
            f"Run {run.id} has format_version {version}, newer than the {FORMAT_VERSION} that"
            " this release reads: upgrade rl-testbed."
        )
    return int(version)


def migrate_config(config: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the current form of a config that was stored in format `version`."""
    if version > 2:
        return config
    added_options = _FORMAT_1_OPTIONS if version == 1 else _FORMAT_2_OPTIONS
    migrated = dict(config)
    for key in config.keys() & {"env", "agent"}:
        if target := MOVED_TARGETS.get(name := config[key].get("_target_"), name):
            migrated[key] = config[key] | {"_target_": target} | added_options.get(target, {})
    return migrated


def build_format_1_schema(run: StoredRun) -> MetricSchema:
    """Return the schema of a format 1 run, which has no metrics.json, from its metric keys."""
    if "regret" in run.metrics:
        return create_schema(BANDIT_CURVES, None)
    is_live = run.params.get("env._target_", "").endswith(".LiveEnv")
    rewards_survival = is_live and run.metrics.get("mean_reward", 0) > 0
    curves = declare_episode_curves(
        "success" in run.metrics, "maximize" if rewards_survival else "minimize"
    )
    return create_schema(curves, next((s for s in _FORMAT_1_SCORES if s in run.metrics), None))
