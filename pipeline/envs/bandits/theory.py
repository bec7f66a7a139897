"""Exact quantities of bandit problems."""

import math
from functools import cache

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.capabilities import ReferenceCurves


@cache
def compute_expected_maximum(count: int) -> float:
    """Return the expected maximum of `count` independent draws from N(0, 1)."""
    points, spacing = np.linspace(-9, 9, 721, retstep=True)
    probabilities = np.array([math.erfc(-point / math.sqrt(2)) / 2 for point in points])
    densities = count * probabilities ** (count - 1) * np.exp(-(points**2) / 2)
    return round(float((points * densities).sum() * spacing / math.sqrt(2 * math.pi)), 12) + 0.0


def create_lai_robbins_curves(
    gaps: Floats, divergences: Floats, step_count: int
) -> ReferenceCurves:
    """Return the asymptotic lower bound on regret, ln t sum(gap / KL) (Lai & Robbins, 1985).

    Args:
        gaps: The best mean minus the mean of each suboptimal arm.
        divergences: The KL divergence of each such arm's rewards from the best arm's.
    """
    slope = float((gaps / divergences).sum())
    if not 0 < slope < math.inf:
        return {}
    return {"Lai-Robbins bound": {"regret": slope * np.log(np.arange(1, step_count + 1))}}
