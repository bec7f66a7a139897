import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.analysis.curves import pool_curves
from pipeline.core.metrics import BANDIT_CURVES, create_schema
from pipeline.stages.moving_average import compute_moving_average, moving_average
from tests.panels import create_curve

SCHEMA = create_schema(BANDIT_CURVES, None)


def compute_expected_average(values, window):
    averages = []
    for index in range(len(values)):
        radius = min(window // 2, index, len(values) - 1 - index)
        before = min(index, max(radius, min(window // 4, len(values) // 10)))
        weights = np.ones(before + radius + 1)
        if 2 * radius == window:
            weights[[0, -1]] = 0.5
        span = values[index - before : index + radius + 1]
        total = weights[~np.isnan(span)].sum()
        averages.append(np.nansum(weights * span) / total if total else np.nan)
    return averages


@given(
    st.lists(st.floats(-1e6, 1e6) | st.just(np.nan), min_size=1, max_size=40), st.integers(1, 50)
)
def test_moving_average_matches_its_definition(values, window):
    values = np.array(values)
    expected = compute_expected_average(values, window)
    np.testing.assert_allclose(compute_moving_average(values, window), expected, atol=1e-6)


@pytest.mark.parametrize("window", [2, 7, 100, 299, 300, 301, 10**9])
@pytest.mark.parametrize("offset", [0, 1e12])
def test_linear_curve_has_no_lag_or_jump(window, offset):
    line = offset + np.arange(300.0)
    lag = line - compute_moving_average(line, window)
    np.testing.assert_allclose(lag[:270], 0, atol=1e-3)
    assert lag.max() <= min(window / 8, 15) + 1e-3
    assert np.abs(np.diff(lag)).max() <= 0.501


def test_last_row_is_smoothed():
    values = np.r_[np.zeros(999), 1]
    assert compute_moving_average(values, 100).max() == pytest.approx(1 / 26)


def test_cumulative_curve_is_not_smoothed():
    curve = create_curve(np.arange(20.0)[None] ** 2)
    bands = moving_average({"reward": curve, "regret": curve}, 5, SCHEMA)
    np.testing.assert_array_equal(bands["regret"].mean, curve.mean)
    assert bands["reward"].mean[10] == pytest.approx(102)
    assert bands["reward"].margin is None


@pytest.mark.parametrize(
    ("replicates", "window", "missing_rate"),
    [(5, 10, 0), (100, 1, 0), (100, 20, 0), (300, 500, 0), (8, 15, 0.6)],
)
def test_bands_cover_the_true_curve(replicates, window, missing_rate):
    rng, truth, covered = np.random.default_rng(0), np.linspace(0, 1, 200), []
    for _ in range(120):
        # Averaging over time cannot remove the offset of a replicate.
        rows = truth + rng.normal(size=(replicates, 1)) + 3 * rng.normal(size=(replicates, 200))
        rows[rng.random(rows.shape) < missing_rate] = np.nan
        band = moving_average({"reward": create_curve(rows, 8)}, window, SCHEMA)["reward"]
        covered.append(np.abs(band.mean - truth) <= band.margin)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.035)


def test_pooled_curve_skips_missing_values():
    first = create_curve(np.array([[1.0, np.nan, np.nan]]))
    second = create_curve(np.array([[4.0, 2, np.nan], [4, 4, np.nan]]))
    np.testing.assert_allclose(pool_curves([first, second]).mean, [3, 3, np.nan])


def test_peak_memory_is_twice_the_curve():
    values = np.zeros(1_000_000)
    tracemalloc.start()
    compute_moving_average(values, 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.1 * values.nbytes
