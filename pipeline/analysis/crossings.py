"""Finds where one setting overtakes another, from unsmoothed curves."""

import numpy as np
from scipy.special import stdtrit

from pipeline.analysis.curves import Curve, compute_group_stderr, transform_curve
from pipeline.analysis.inputs import Trend
from pipeline.analysis.results import ALPHA
from pipeline.analysis.statistics import compute_covariance_weight, drop_missing
from pipeline.core.arrays import Array, Floats, Integers

_FINE_BIN_COUNT, _COARSE_BIN_COUNT = 2000, 50
_MIN_FINAL_LEAD, _MIN_MEAN_DEFICIT = 0.02, 0.005  # fractions of the curves' scale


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
    return int(a.edges[np.argmin(_accumulate_leads(a, b, sign))])


def _accumulate_leads(a: Trend, b: Trend, sign: int) -> Floats:
    """Return the summed lead of `a` over `b` at each of `a.edges`."""
    return np.nancumsum(np.append(0.0, sign * (a.means - b.means) * np.diff(a.edges)))


def is_trivial(a: Trend, b: Trend, sign: int, final_lead: float) -> bool:
    """Return whether the early deficit of `a`, or its `final_lead`, is too small to matter.

    Enough replicates make any gap significant. The deficit is averaged over the whole budget, so a
    brief one must be large. The scale is the range of both curves, or their final magnitude if
    that is smaller, because the first episodes can be arbitrarily poor.
    """
    curves = [drop_missing(trend.coarse.mean) for trend in (a, b)]
    scale = min(np.ptp(np.concatenate(curves)), max(abs(curve[-1]) for curve in curves))
    mean_deficit = -_accumulate_leads(a, b, sign).min() / a.edges[-1]
    return bool(final_lead < _MIN_FINAL_LEAD * scale or mean_deficit < _MIN_MEAN_DEFICIT * scale)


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
