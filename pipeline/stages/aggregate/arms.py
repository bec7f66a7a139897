"""Reduces a block of bandit replicates to the arms that they pulled and recommend."""

from typing import Any

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.simulation.block import Block
from pipeline.simulation.recording.metrics import BEST_ARM_PROBABILITY


def summarize_arms(
    env: Any, block: Block, step_count: int
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Return scalars [replicate], and shares that are summed over replicates.

    The shares are by the rank of an arm's final mean, or by arm on a contextual bandit.
    """
    pulls = block.visits[:, 0]
    if env.observation_size:
        return {}, {"arm_shares": pulls.sum(axis=0) / step_count}
    ranks = np.argsort(-block.means, axis=1, kind="stable")
    sums = {"pull_shares": np.take_along_axis(pulls, ranks, axis=1).sum(axis=0) / step_count}
    # An agent recommends its greedy arm, or without a table its most pulled one. Ties are split.
    preferences = block.values[:, -1, 0] if block.values.size else pulls
    is_recommended = preferences == preferences.max(axis=1, keepdims=True)
    shares = is_recommended / is_recommended.sum(axis=1, keepdims=True)
    if getattr(env, "change_every", 0):  # pulls by final rank say little here
        sums["recommendation_shares"] = np.take_along_axis(shares, ranks, axis=1).sum(axis=0)
    is_best = block.means == block.means.max(axis=1, keepdims=True)
    return {BEST_ARM_PROBABILITY.name: (shares * is_best).sum(axis=1)}, sums
