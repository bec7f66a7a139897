"""Writes episodes to a replicate's curves [curve, row], under either kind of budget."""

import math
from collections.abc import Iterable

import numpy as np

from pipeline.core.metric_recorder import REDUCTIONS, pop_episode_value
from pipeline.core.metrics import MetricSpec
from pipeline.core.protocols import Floats, Integers
from pipeline.simulation.block import EXTENT, FIRST_METRIC, REWARD, SUCCESS

# Columns of the codes [declared metric, 2].
REDUCTION, IS_CUMULATIVE = range(2)


def encode_metrics(specs: Iterable[MetricSpec]) -> Integers:
    """Return the codes that the other functions take."""
    codes = [(REDUCTIONS.index(spec.reduction), spec.cumulative) for spec in specs]
    return np.array(codes, np.int64).reshape(-1, 2)


def write_episode(
    curves: Floats,
    row: int,
    values: tuple[float, float, float],
    accumulators: Floats,
    codes: Integers,
) -> None:
    """Write (return, success, extent) and the declared metrics to `row`, and reset the latter."""
    curves[REWARD, row], curves[SUCCESS, row], curves[EXTENT, row] = values
    for index in range(len(codes)):
        value = pop_episode_value(accumulators, index, codes[index, REDUCTION])
        if codes[index, IS_CUMULATIVE]:
            previous_sum = curves[FIRST_METRIC + index, row - 1] if row > 0 else 0.0
            value = previous_sum if math.isnan(value) else previous_sum + value
        curves[FIRST_METRIC + index, row] = value


def repeat_row(curves: Floats, row: int, stop: int, codes: Integers) -> None:
    """Copy `row` to the later rows before `stop`: a step carries the values of its episode.

    A cumulative curve keeps its previous value until the episode's last step.
    """
    for curve in range(len(curves)):
        values = curves[curve]
        value = last_value = values[row]
        if _is_cumulative(curve, codes):
            value = values[row - 1] if row > 0 else 0.0
        for later_row in range(row, stop - 1):
            values[later_row] = value
        values[stop - 1] = last_value


def write_unfinished_episode(
    curves: Floats, length: int, episode_return: float, accumulators: Floats, codes: Integers
) -> None:
    """Fill the last `length` rows: from the previous episode, or else from this one so far.

    A cumulative curve always adds this episode's value so far.
    """
    row = curves.shape[1] - length
    write_episode(curves, row, (episode_return, 0.0, float(length)), accumulators, codes)
    for curve in range(len(curves)):
        if row > 0 and not _is_cumulative(curve, codes):
            curves[curve, row] = curves[curve, row - 1]
    repeat_row(curves, row, row + length, codes)


def _is_cumulative(curve: int, codes: Integers) -> bool:
    return curve >= FIRST_METRIC and codes[curve - FIRST_METRIC, IS_CUMULATIVE] != 0
