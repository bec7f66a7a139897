"""The positions and labels of an axis's ticks, for the Matplotlib and the raster renderer."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import ticker

from pipeline.figures.chart import Axis
from pipeline.figures.labels import SI_PREFIXES, format_log_tick


class LinearFormatter(ticker.Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}"

    def format_ticks(self, values: list[float]) -> list[str]:
        return [self.fix_minus(label) for label in _format_linear_ticks(values)]


def create_tickers(
    axis: Axis, max_intervals: int, min_gap: float = 0
) -> tuple[ticker.Locator, ticker.Formatter]:
    """Return those of `axis`, whose limits are fixed.

    Of `axis.ticks`, each that is closer than `min_gap` of the axis to the previous one is dropped.
    """
    if axis.ticks is not None:
        kept, previous = {}, -math.inf
        fractions = axis.compute_fractions(np.array(list(axis.ticks)))
        for (value, label), fraction in zip(axis.ticks.items(), fractions, strict=True):
            if abs(fraction - previous) >= min_gap:
                kept[value], previous = label, fraction
        return ticker.FixedLocator(list(kept)), ticker.FixedFormatter(list(kept.values()))
    formatter = ticker.FuncFormatter(lambda value, _: format_log_tick(value))
    if axis.scale == "asinh":
        return ticker.AsinhLocator(axis.linear_threshold), formatter
    decades = np.ptp(axis.transform_values(np.array(axis.limits)))
    if axis.scale == "log" and decades >= 0.7:
        return ticker.LogLocator(subs=(1,) if decades > 2.2 else (1, 2, 5), numticks=9), formatter
    steps = [1, 2, 5, 10] if axis.integer else [1, 2, 2.5, 5, 10]
    locator = ticker.MaxNLocator(max_intervals, steps=steps, integer=axis.integer, min_n_ticks=1)
    return locator, LinearFormatter()


def select_ticks(axis: Axis, max_intervals: int) -> dict[float, str]:
    """Return the label of each tick within the fixed limits of `axis`, by its value."""
    locator, formatter = create_tickers(axis, max_intervals)
    low, high = np.array(axis.limits, np.float64)
    values = list(locator.tick_values(low, high))
    ticks = zip(values, formatter.format_ticks(values), strict=True)
    # A hyphen is narrower than a minus sign, and fits the margins of a run's figure.
    return {value: text.replace("−", "-") for value, text in ticks if low <= value <= high}


def _format_linear_ticks(values: Sequence[float]) -> list[str]:
    """Return the shortest labels that tell evenly spaced `values` apart, such as 0, 50k, 100k."""
    if len(values) < 2:
        return [f"{value:g}" for value in values]
    step, largest = abs(values[1] - values[0]), max(map(abs, values))
    exponent = math.floor(math.log10(largest))
    if not -4 <= exponent < 12:
        digits = max(0, exponent - math.floor(math.log10(step))) + 2
        return [f"{value:.{digits}g}" if abs(value) > step / 2 else "0" for value in values]
    power = 0 if exponent < 4 or step < 10 ** (exponent // 3 * 3 - 2) else exponent // 3 * 3
    unit_step = step / 10**power
    decimals = next(
        (count for count in range(16) if abs(round(unit_step, count) / unit_step - 1) < 1e-3), 16
    )
    return [
        f"{value / 10**power:z.{decimals}f}{SI_PREFIXES.get(power, '')}" if value else "0"
        for value in values
    ]
