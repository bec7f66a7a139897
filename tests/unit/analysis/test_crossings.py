import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.analysis.crossings import locate_crossing
from pipeline.stages.moving_average import compute_moving_average
from tests.panels import create_observations, create_panel, create_test_schema


@pytest.mark.parametrize(("direction", "sign"), [("maximize", 1), ("minimize", -1)])
@pytest.mark.parametrize(("row_count", "expected"), [(1000, 300), (1000, 700), (6000, 600)])
def test_crossing_is_found_at_its_step(row_count, expected, direction, sign):
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 20, row_count))
    lead = sign * np.tanh((np.arange(row_count) - expected) / 100)
    settings = {"flat": create_observations(noise[0]), "late": create_observations(noise[1] + lead)}
    (crossing,) = create_panel(settings, schema=create_test_schema(direction=direction)).crossings
    assert crossing == (1, 0, pytest.approx(expected, rel=0.03))


def test_setting_that_is_never_behind_does_not_overtake():
    rng, lead = np.random.default_rng(0), np.r_[np.zeros(100), np.ones(100)]
    panels = [
        create_panel({"a": create_observations(a + lead), "b": create_observations(b)})
        for a, b in rng.normal(size=(60, 2, 8, 200))
    ]
    assert sum(bool(panel.crossings) for panel in panels) <= 3


@given(st.integers(0, 1000), st.integers(0, 20))
def test_smoothed_curves_cross_within_half_a_window(seed, radius):
    lead = np.linspace(-1, 1, 300) + np.random.default_rng(seed).normal(0, 0.3, 300)
    a, b = (create_observations([rows]).trend for rows in (lead, np.zeros(300)))
    step = locate_crossing(a, b, 1)
    smoothed = compute_moving_average(lead, 2 * radius + 1)
    assert smoothed[step - 1 - radius] <= 0 <= smoothed[step + radius]
