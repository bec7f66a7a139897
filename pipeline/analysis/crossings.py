"""Finds where one setting overtakes another, from unsmoothed curves."""

import numpy as np
from scipy.special import stdtrit

from pipeline.analysis.inputs import Trend
from pipeline.analysis.results import ALPHA
from pipeline.analysis.statistics import compute_covariance_weight
from pipeline.core.curves import Curve, compute_group_stderr
from pipeline.core.protocols import Array, Floats, Integers
from pipeline.stages.moving_average import transform_curve

_FINE_BIN_COUNT, _COARSE_BIN_COUNT = 2000, 50
_MIN_RELATIVE_GAP = 0.02


def compute_bin_edges(row_count: int, max_bins: int = _FINE_BIN_COUNT) -> Integers:
    bin_count = min(row_count, max_bins)
    return np.arange(bin_count + 1) * row_count // bin_count


def _average_bins(values: Array, edges: Integers) -> Floats:
    counts = np.diff(edges)
    if np.isnan(values.sum()):
        counts = np.add.reduceat(~np.isnan(values), edges[:-1], axis=-1, dtype=np.int64)
        values = np.nan_to_num(values)
    with np.errstate(invalid="ignore"):
        means: Floats = np.add.reduceat(values, edges[:-1], axis=-1, dtype=np.float64) / counts
    return means


def bin_curve(curve: Curve) -> tuple[Curve, Curve]:
    """Return the fine bins of `curve`, without deviations, and its coarse bins."""
    row_count = len(curve.mean)
    means = _average_bins(curve.mean, compute_bin_edges(row_count))
    fine = Curve(means, None, np.zeros((0, len(means)), np.float32), curve.sizes)
    edges = compute_bin_edges(row_count, _COARSE_BIN_COUNT)
    return fine, transform_curve(curve, lambda values: _average_bins(values, edges))


def locate_crossing(a: Trend, b: Trend, sign: int) -> int:
    """Return the row count after which the summed lead of `a` over `b` is lowest.

    Any span of rows that ends there has `a` behind on average, and any that starts there has it
    ahead. The moving averages of any `window` therefore cross within half a window of it.
    `sign` is 1 if higher values are better, and otherwise -1.
    """
    leads = np.nancumsum(sign * (a.means - b.means) * np.diff(a.edges))
    return int(a.edges[np.argmin(np.r_[0, leads])])


def is_trivial(a: Trend, b: Trend, sign: int, step: int, final_lead: float) -> bool:
    """Return whether the deficit of `a` before `step`, or its `final_lead`, is too small to matter.

    Enough replicates make any gap significant. The scale is the range of both curves, or their
    final magnitude if that is smaller, because the first episodes can be arbitrarily poor.
    """
    means = np.array([a.coarse.mean, b.coarse.mean])
    starts = compute_bin_edges(a.edges[-1], _COARSE_BIN_COUNT)[:-1]
    is_present = ~np.isnan(means).any(axis=0)
    if not is_present.any():
        return True
    means, starts = means[:, is_present], starts[is_present]
    deficit = np.max(sign * (means[1] - means[0]), where=starts < step, initial=0)
    scale = min(np.ptp(means), np.abs(means[:, -1]).max())
    return bool(min(deficit, final_lead) < _MIN_RELATIVE_GAP * scale)


def is_behind_before(
    a: Trend, b: Trend, sign: int, step: int, paired: bool, family_size: int
) -> bool:
    """Return whether `a` is significantly behind `b` in a bin, or a prefix, that ends by `step`."""
    edges = compute_bin_edges(a.edges[-1], _COARSE_BIN_COUNT)
    bin_count = int(np.searchsorted(edges[1:], step, side="right"))
    group_count = min(len(a.coarse.sizes), len(b.coarse.sizes))
    if not bin_count or group_count < 2:
        return False

    def append_prefix_means(values: Array) -> Floats:
        bins = values[..., :bin_count]
        return np.concatenate([bins, bins.cumsum(axis=-1) / np.arange(1, bin_count + 1)], axis=-1)

    first, second = (transform_curve(trend.coarse, append_prefix_means) for trend in (a, b))
    variance = sum(compute_group_stderr(c.deviations, c.sizes)[0] ** 2 for c in (first, second))
    if paired and np.array_equal(first.sizes, second.sizes):
        stderr, _ = compute_group_stderr(first.deviations - second.deviations, first.sizes)
        variance += compute_covariance_weight(group_count - 1) * (stderr**2 - variance)
    # Bonferroni's correction for every bin and prefix of every pair.
    critical_value = stdtrit(group_count - 1, 1 - ALPHA / (2 * len(edges) * family_size))
    deficit = sign * (second.mean - first.mean)
    return bool(np.any((deficit > critical_value * np.sqrt(variance)) & (variance > 0)))
