"""Relates runs of earlier releases to current ones: their scoring rule, and options they lack.

Formats 1 and 2 score a step budget by a rule that weighs each episode by its length. It changes
nothing on a bandit.
"""

import inspect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.analysis.inputs import AGENT_KEYS
from pipeline.config import targets
from pipeline.config.names import compute_identity
from pipeline.core.errors import InputError
from pipeline.tracking import lookup
from pipeline.tracking.formats import get_format_version
from pipeline.tracking.record import StoredRun

_FIRST_FORMAT_OF_RULE = 3


def has_old_rule(run: StoredRun) -> bool:
    """Return whether a finished, simulated run has scores by the old rule."""
    is_old = get_format_version(run) < _FIRST_FORMAT_OF_RULE
    return is_old and "steps" in run.params and "length" in lookup.get_curve_names(run)


def classify_runs(runs: Sequence[StoredRun], configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return "old" or "new" for each run, or "" where both rules give the same scores.

    An imported or diverged run does not show whether its task is a bandit, but others may.
    """
    envs = [compute_identity(config, ["env"]) for config in configs]
    is_bandit = {
        env: "length" not in lookup.get_curve_names(run)
        for env, run in zip(envs, runs, strict=True)
        if run.status == "FINISHED" and "imported" not in run.tags
    }
    rules = []
    for env, run, config in zip(envs, runs, configs, strict=True):
        if env not in is_bandit:
            is_bandit[env] = _is_builtin_bandit(config["env"].get("_target_", ""))
        rule = "old" if get_format_version(run) < _FIRST_FORMAT_OF_RULE else "new"
        rules.append(rule if "steps" in config and not is_bandit[env] else "")
    return rules


def _is_builtin_bandit(target: str) -> bool:
    """A comparison builds no environment, and a target may be a function."""
    return targets.is_builtin(target) and "bandit" in target.lower()


def reject_old_rule(runs: Sequence[StoredRun], action: str) -> None:
    """Refuse an `action` that would set new scores beside those of `runs`."""
    for run in runs:
        if run.status == "FINISHED" and has_old_rule(run):
            raise InputError(
                f"{action} would mix two scoring rules: run {run.id[:8]} was scored by the old rule"
                " for step budgets, which weighs an episode by its length. Start its sweep again:"
                f" {run.tags['command']}"
            )


def fill_default_options(configs: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give a config that predates an option of a built-in class that option's default."""
    options: dict[str, set[str]] = defaultdict(set)
    for config in configs:
        for section in filter(None, map(config.get, ("env", *AGENT_KEYS))):
            options[section.get("_target_", "")].update(section)
    filled = list(map(dict, configs))
    for config in filled:
        for key in filter(config.get, ("env", *AGENT_KEYS)):
            target = config[key].get("_target_", "")
            missing = options[target] - config[key].keys()
            if missing and targets.is_builtin(target):
                parameters = inspect.signature(targets.load_target(key, target)).parameters
                config[key] = config[key] | {
                    name: parameter.default
                    for name, parameter in parameters.items()
                    if name in missing and parameter.default is not parameter.empty
                }
    return filled
