import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.metric_recorder import Metric
from pipeline.simulation.block import EXTENT, FIRST_METRIC
from pipeline.simulation.recording.curve_rows import (
    encode_metrics,
    fill_episode_rows,
    write_episode,
    write_unfinished_episode,
)


def record_episodes(metric, episodes, is_last_unfinished):
    """Return the curves of `episodes`, which are pairs of a length and a value or None."""
    codes = encode_metrics([metric.create_spec("goals")])
    curves, row = np.full((FIRST_METRIC + 1, sum(length for length, _ in episodes)), 99.0), 0
    for length, value in episodes:
        if value is not None:
            metric.record_value(value)
        if is_last_unfinished and row + length == curves.shape[1]:
            write_unfinished_episode(curves, length, 0.0, metric.accumulators, codes)
        else:
            write_episode(curves, row, (0.0, 0.0, length), metric.accumulators, codes)
            fill_episode_rows(curves, row, row + length, codes)
        row += length
    return curves


@pytest.mark.parametrize(
    ("cumulative", "expected"),
    [(False, [5, 5, 5, 2, *[4] * 25, 4]), (True, [0, 5, 5, 7, *[7] * 23, 11, 11, 12])],
)
def test_rows_under_a_step_budget(cumulative, expected):
    episodes = [(2, 5), (2, 2), (24, 4), (2, 1)]
    curves = record_episodes(Metric("sum", cumulative=cumulative), episodes, True)
    assert curves[FIRST_METRIC].tolist() == expected
    assert curves[EXTENT].tolist() == [2] * 4 + [24] * 26


@given(
    st.sampled_from(["mean", "sum", "last", "max"]),
    st.lists(st.tuples(st.integers(1, 4), st.none() | st.integers(-5, 5)), min_size=1),
    st.booleans(),
)
def test_a_cumulative_curve_is_the_running_sum(reduction, episodes, is_last_unfinished):
    curves = record_episodes(Metric(reduction, cumulative=True), episodes, is_last_unfinished)
    increments = [x for length, value in episodes for x in [0] * (length - 1) + [value or 0]]
    assert curves[FIRST_METRIC].tolist() == np.cumsum(increments).tolist()
