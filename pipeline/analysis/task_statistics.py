"""Statistics of normalised scores across tasks (Agarwal et al., 2021), with 95% intervals.

Intervals are Student t intervals from the bootstrap's standard error, because percentile intervals
are too narrow with few replicates. `tasks` always holds one setting's scores on each task.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from pipeline.analysis import statistics
from pipeline.analysis.bootstrap import Bootstrap, TaskScores, compute_residuals
from pipeline.analysis.results import ALPHA
from pipeline.analysis.statistics import SampleSummary
from pipeline.analysis.task_results import Interval, Profile
from pipeline.core.protocols import Floats

_IQM_BIN_COUNT = 128  # of sorted scores; it affects only the resamples
_TOLERANCE = 1e-9


def count_replicates(tasks: Sequence[TaskScores]) -> int:
    return min(len(task.values) for task in tasks)


def summarize_tasks(tasks: Sequence[TaskScores], bootstrap: Bootstrap) -> dict[str, SampleSummary]:
    """Return the mean, median, IQM and optimality gap. Their residuals are by [resample]."""
    size = count_replicates(tasks)

    def summarize_resamples(
        value: Any, resamples: Floats, min_variance: float = 0
    ) -> SampleSummary:
        residuals = compute_residuals(resamples, size)
        variance = float(np.maximum(residuals @ residuals, min_variance))
        return SampleSummary(float(value), variance, size - 1, size, _TOLERANCE, residuals)

    def summarize_mean(values: Sequence[Floats]) -> SampleSummary:
        resamples = np.mean(bootstrap.resample_means(tasks, values), axis=0)
        return summarize_resamples(
            np.mean([task_values.mean() for task_values in values]), resamples
        )

    scores = [task.values for task in tasks]
    task_means = bootstrap.resample_means(tasks, scores)
    limits = statistics.find_outer_quartiles(np.sort(np.concatenate(scores)))
    min_variance = summarize_mean([values.clip(*limits) for values in scores]).variance
    return {
        "mean": summarize_mean(scores),
        "median": summarize_resamples(
            np.median([v.mean() for v in scores]), np.median(task_means, axis=0)
        ),
        "iqm": summarize_resamples(*_resample_iqm(tasks, bootstrap), min_variance),
        "optimality_gap": summarize_mean([1 - np.minimum(values, 1) for values in scores]),
    }


def _resample_iqm(tasks: Sequence[TaskScores], bootstrap: Bootstrap) -> tuple[Floats, Floats]:
    """Return the IQM of all scores, and its values by [resample]."""
    sizes = np.array([len(task.values) for task in tasks])
    scores = np.concatenate([task.values for task in tasks])
    order = np.argsort(scores)
    fraction = len(scores) // 4 / len(scores)  # whole scores are trimmed, as in rliable

    def compute_trimmed_mean(values: Floats, weights: Floats) -> Floats:
        cumulative = weights.cumsum(axis=-1).clip(fraction, 1 - fraction)
        mean: Floats = np.diff(cumulative, prepend=fraction) @ values / (1 - 2 * fraction)
        return mean

    bin_count = min(len(scores), _IQM_BIN_COUNT)
    bins = np.empty_like(order)
    bins[order] = np.arange(len(scores)) * bin_count // len(scores)
    histogram = bootstrap.resample_histogram(tasks, np.split(bins, sizes.cumsum()[:-1]), bin_count)
    return (
        compute_trimmed_mean(scores[order], np.repeat(1 / (sizes * len(tasks)), sizes)[order]),
        compute_trimmed_mean(np.bincount(bins, scores) / np.bincount(bins), histogram),
    )


def create_interval(summary: SampleSummary, minimum: float = -math.inf) -> Interval:
    margin = float(stdtrit(summary.degrees_of_freedom, 1 - ALPHA / 2)) * summary.variance**0.5
    low = float(np.maximum(summary.value - margin, minimum))
    return Interval(summary.value, low, summary.value + margin)


def _bound_fraction(value: Any, variance: Any, size: int, task_count: int) -> tuple[Any, Any]:
    """One more score's variance is added, or an outcome never observed would seem impossible."""
    margin = stdtrit(size - 1, 1 - ALPHA / 2) * np.sqrt(variance + (size * task_count) ** -2.0)
    return np.maximum(value - margin, 0), np.minimum(value + margin, 1)


def compute_profile(
    tasks: Sequence[TaskScores], bootstrap: Bootstrap, thresholds: Floats
) -> Profile:
    """Return the fraction of scores above each of the ascending `thresholds`."""
    bins = [np.searchsorted(thresholds, task.values) for task in tasks]
    bin_count, size = len(thresholds) + 1, count_replicates(tasks)
    observed = np.mean([np.bincount(b, minlength=bin_count) / len(b) for b in bins], axis=0)
    fractions = (1 - observed.cumsum()[:-1]).clip(0, 1)
    resamples = bootstrap.resample_histogram(tasks, bins, bin_count).cumsum(axis=1)[:, :-1]
    variance = np.square(compute_residuals(resamples, size)).sum(axis=0)
    return Profile(fractions, *_bound_fraction(fractions, variance, size, len(tasks)))


def _compute_win_rates(values: Floats, opponents: Floats) -> Floats:
    """Return the fraction of `opponents` that each value exceeds. A tie counts as half."""
    ordered = np.sort(opponents)
    wins = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return wins / (2 * len(ordered))


def compute_task_probabilities(a: Sequence[TaskScores], b: Sequence[TaskScores]) -> Floats:
    """Return P(a score of `a` exceeds a score of `b`) by [task]."""
    return np.array(
        [_compute_win_rates(x.values, y.values).mean() for x, y in zip(a, b, strict=True)]
    )


def compute_improvement_probability(
    a: Sequence[TaskScores], b: Sequence[TaskScores], bootstrap: Bootstrap
) -> Interval:
    """Return the mean over tasks of P(a score of `a` exceeds a score of `b`)."""
    size = min(count_replicates(a), count_replicates(b))
    probabilities, residuals = [], []
    # To first order, a resample changes it by the change of a's win rate minus that of b's.
    for own, other in (a, b), (b, a):
        rates = [_compute_win_rates(x.values, y.values) for x, y in zip(own, other, strict=True)]
        resamples = np.mean(bootstrap.resample_means(own, rates), axis=0)
        probabilities.append(float(np.mean([task_rates.mean() for task_rates in rates])))
        residuals.append(compute_residuals(resamples, count_replicates(own)))
    first, second = residuals
    covariance = statistics.compute_covariance_weight(size - 1) * (first @ second)
    variance = first @ first + second @ second - 2 * covariance
    low, high = _bound_fraction(probabilities[0], variance, size, len(a))
    return Interval(probabilities[0], float(low), float(high))
