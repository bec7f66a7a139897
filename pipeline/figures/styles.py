"""Line styles. Dashes and markers keep lines distinct in greyscale."""

from typing import NamedTuple

from pipeline.figures.colors import get_run_color

TEXT_COLOR, GRID_COLOR, REFERENCE_COLOR = "#1c1c1c", "#e6e6e6", "#555555"
BAND_ALPHA = 0.18
# The lengths are coprime, so that the first 40 combinations differ.
_DASHES = (), (4.0, 1.5), (1.2, 1.2), (5.0, 1.2, 1.2, 1.2), (8.0, 2.0)
_MARKERS = "osD^vP<>"


class LineStyle(NamedTuple):
    """`dashes` are on and off lengths in line widths. A `width` (in points) of 0 draws no line."""

    color: str
    dashes: tuple[float, ...] = ()
    marker: str = ""
    width: float = 1.2
    alpha: float = 1.0


MUTED = LineStyle("#c4c4c4", width=0.8)
REFERENCE = LineStyle(REFERENCE_COLOR, (5.0, 3.0), width=0.8)


def get_line_style(index: int, color: str | None = None) -> LineStyle:
    """Return the style of the line at `index` of a legend, in the palette's color by default."""
    dashes, marker = _DASHES[index % len(_DASHES)], _MARKERS[index % len(_MARKERS)]
    return LineStyle(color or get_run_color(index), dashes, marker)


def get_theory_style(index: int) -> LineStyle:
    return LineStyle(REFERENCE_COLOR, _DASHES[2 + index % 3], width=1.0)


def get_diverged_style(color: str = TEXT_COLOR) -> LineStyle:
    return LineStyle(color, marker="x", width=0)
