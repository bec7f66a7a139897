import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.figures.chart import Axis, Chart, Line, ReferenceLine, Text
from pipeline.figures.labels import wrap_text
from pipeline.figures.render.limits import resolve_chart
from pipeline.figures.render.ticks import select_ticks
from pipeline.figures.styles import LineStyle

RED = LineStyle("#ff0000")


def test_a_distant_optional_reference_is_named_without_widening_the_axis():
    line = Line(np.arange(2), np.array([0.0, 10.0]), RED)
    references = ReferenceLine("Optimum", 50), ReferenceLine("Random", -900, optional=True)
    chart = resolve_chart(Chart("", Axis(), Axis(), [line, *references]))
    low, high = chart.y.limits
    assert -10 < low < 0 and 50 < high < 60
    assert [text.text for text in chart.select_layers(Text)] == [
        "Optimum",
        "Random: -900 (off scale)",
    ]


@pytest.mark.parametrize(("level", "alignment"), [(0.4, "top"), (-0.4, "bottom"), (5, "bottom")])
def test_a_reference_label_avoids_a_curve_beside_its_line(level, alignment):
    x = np.arange(50.0)
    layers = [Line(x, x / 5, RED), Line(x, np.full(50, level), RED), ReferenceLine("Random", 0)]
    (text,) = resolve_chart(Chart("", Axis(), Axis(), layers)).select_layers(Text)
    assert text.vertical == alignment


def test_one_wide_point_of_a_band_does_not_widen_the_axis():
    y, margins = np.linspace(0, 1, 500), np.r_[5, np.full(499, 0.05)]
    line = Line(np.arange(500), y, RED, interval=(y - margins, y + margins))
    low, high = resolve_chart(Chart("", Axis(), Axis(), [line])).y.limits
    assert -0.1 < low < -0.05 and 1.05 < high < 1.1


def test_a_budget_is_not_wrapped():
    assert wrap_text("dataset, 1,797 steps", 16) == ["dataset,", "1,797 steps"]


@given(st.floats(-1e12, 1e12), st.floats(1e-9, 1))
def test_tick_labels_state_their_values(low, relative_span):
    span = relative_span * max(abs(low), 1e-12)
    ticks = select_ticks(Axis(limits=(low, low + span)), 6)
    symbols = str.maketrans({"k": "e3", "M": "e6", "G": "e9"})
    parsed = [float(label.translate(symbols)) for label in ticks.values()]
    assert len(ticks) > 1 and parsed == pytest.approx(list(ticks), abs=span / 600, rel=0)


@pytest.mark.parametrize(
    ("limits", "labels"),
    [
        ((0.8, 2e4), "1 10 100 1000 10k"),
        ((0.8, 30), "1 2 5 10 20"),
        ((10, 20), "10 12 14 16 18 20"),
    ],
)
def test_a_log_axis_has_denser_ticks_over_fewer_decades(limits, labels):
    assert list(select_ticks(Axis(limits=limits, scale="log"), 6).values()) == labels.split()
