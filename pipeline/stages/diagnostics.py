"""Explains why a run cannot have learned, or recorded a metric."""

from typing import Any

import numpy as np

from pipeline.core.capabilities import count_steps_to_goal
from pipeline.simulation.block import EPISODES, REWARDED_STEPS, TIMEOUTS
from pipeline.simulation.plan import SimulationPlan
from pipeline.stages.aggregate import Aggregate


def diagnose_run(plan: SimulationPlan, totals: Aggregate) -> str | None:
    """Return what the run's results do not show by themselves, in one line."""
    obstacle = _find_obstacle(plan, totals)
    findings = (
        obstacle or _find_unfinished_episodes(plan, totals),
        _find_absent_info_keys(plan, totals),
    )
    return " ".join(filter(None, findings)) or None


def _find_unfinished_episodes(plan: SimulationPlan, totals: Aggregate) -> str | None:
    """A return so far is not comparable with that of a whole episode, as `random_value` is."""
    count, replicate_count = int((totals.counts[:, EPISODES] == 0).sum()), len(totals.counts)
    if not plan.has_step_rows or count <= replicate_count / 2:
        return None
    return (
        f"No episode ended in {count} of {replicate_count} replicates, so their mean_reward and"
        f" final_reward are those of an unfinished episode: raise steps={plan.budget.count}."
    )


def _find_absent_info_keys(plan: SimulationPlan, totals: Aggregate) -> str | None:
    """A key may be rare, so only the finished run can show that it never came."""
    env: Any = plan.env
    keys = [
        key
        for key in (env.metrics if hasattr(env, "info_keys") else ())
        if key not in env.info_keys and not np.nan_to_num(totals.curves[key].mean).any()
    ]
    return (
        f"env.info_metrics lists {', '.join(keys)}, for which info never held a value other than 0."
        f" The first step's keys are: {', '.join(env.info_keys)[:200] or 'none'}."
        if keys
        else None
    )


def _find_obstacle(plan: SimulationPlan, totals: Aggregate) -> str | None:
    """Return the most basic obstacle to learning."""
    env, rollout_length = plan.env, getattr(plan.agent, "rollout_length", 1)
    if plan.budget.unit == "steps" and plan.budget.count < rollout_length:
        return (
            f"The network was never updated: steps={plan.budget.count} is less than one rollout"
            f" of {rollout_length} steps."
        )
    limit = f"env.max_episode_steps={env.max_episode_steps}"
    if env.has_goal and (model := env.get_transition_model()):
        step_count = count_steps_to_goal(model)
        if step_count is None or step_count > env.max_episode_steps:
            cause = f"it takes at least {step_count} steps" if step_count else "no path leads there"
            return f"The goal cannot be reached within the time limit ({limit}): {cause}."
    replicate_count = len(totals.counts)
    unrewarded_count = int((totals.counts[:, REWARDED_STEPS] == 0).sum())
    episode_count = max(int(totals.counts[:, EPISODES].sum()), 1)
    timeout_share = int(totals.counts[:, TIMEOUTS].sum()) / episode_count
    if timeout_share > 0.5 and getattr(env, "uses_default_time_limit", False):
        return (
            f"Most episodes timed out: {timeout_share:.0%} reached the default limit ({limit}),"
            " which applies because the environment registers none."
        )
    if unrewarded_count > replicate_count / 2:
        is_partial = unrewarded_count < replicate_count
        scope = f" in {unrewarded_count} of {replicate_count} replicates" if is_partial else ""
        return f"No reward was ever seen{scope}, so there was nothing to learn from."
    # Where longer episodes are better, as in CartPole, reaching the limit is success. With
    # continuous actions, most tasks never terminate.
    if (
        timeout_share > 0.5
        and env.actions
        and totals.schema.get_curve("length").direction == "minimize"
    ):
        return f"Most episodes timed out: {timeout_share:.0%} reached the time limit ({limit})."
    return None
