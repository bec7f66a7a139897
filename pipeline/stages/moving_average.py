"""Stage 3: smooth each curve, with a 95% interval of the smoothed curve."""

from functools import partial

import numpy as np

from pipeline.analysis.curves import Band, Curve, compute_margin, transform_deviations
from pipeline.core.arrays import Array, Floats
from pipeline.core.metrics import MetricSchema


def moving_average(curves: dict[str, Curve], window: int, schema: MetricSchema) -> dict[str, Band]:
    """Return each curve at every row, averaged over `window` rows unless it is cumulative."""
    bands = {}
    steps = np.arange(1, len(next(iter(curves.values())).mean) + 1)
    for name, curve in curves.items():
        is_cumulative = schema.get_curve(name).cumulative
        smooth = partial(compute_moving_average, window=1 if is_cumulative else window)
        mean = smooth(curve.mean)
        margin = compute_margin(transform_deviations(curve, smooth, mean), curve.sizes)
        bands[name] = Band(steps, mean, margin)
    return bands


def compute_moving_average(values: Array, window: int) -> Floats:
    """Return the centred moving average along the last axis, which skips NaN.

    An even `window` spans `window + 1` rows, with half weight on the outer two. Near an edge the
    window shrinks on both sides, so it stays centred. The last rows keep a quarter of `window`
    (at most a tenth of all rows) before them, or the noise of one row would look like a jump.
    """
    if window == 1:
        return values
    weights = None
    level = values.mean(axis=-1, keepdims=True, dtype=np.float64)
    if np.isnan(level).any():
        is_present = ~np.isnan(values)
        weights = _average_windows(is_present, 0.0, window)
        values = np.where(is_present, values, 0.0)
        level = np.zeros(1)
    averages = _average_windows(values, level, window)
    if weights is not None:
        averages /= np.where(weights > 0, weights, np.nan)
    return averages


def _average_windows(values: Array, level: Floats | float, window: int) -> Floats:
    """`level` is subtracted before summing, so that large values keep their precision."""
    row_count = values.shape[-1]
    sums = np.zeros((*values.shape[:-1], row_count + 1))
    np.subtract(values, level, out=sums[..., 1:])
    np.cumsum(sums, axis=-1, out=sums)
    averages = np.empty(values.shape)
    radius = window // 2
    if row_count > 2 * radius:
        interior = averages[..., radius : row_count - radius]
        np.subtract(sums[..., 2 * radius + 1 :], sums[..., : -2 * radius - 1], out=interior)
        if window % 2 == 0:
            interior += sums[..., window:-1]
            interior -= sums[..., 1:-window]
        interior /= window * (2 - window % 2)
    widths = np.arange(1, min(2 * radius, row_count + 1), 2)
    averages[..., : len(widths)] = sums[..., widths] / widths
    after = widths // 2
    widths = after + 1 + np.maximum(after, min(window // 4, row_count // 10))
    averages[..., -1 - after] = (sums[..., -1:] - sums[..., -1 - widths]) / widths
    averages += level
    return averages
