"""A chart as plain data: axes and layers, in data coordinates, with no drawing code."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from pipeline.core.arrays import Array, Booleans, Floats
from pipeline.figures.styles import TEXT_COLOR, LineStyle

type Limits = tuple[float | None, float | None]


@dataclass(frozen=True)
class Axis:
    """A None in `limits` is fitted to the layers. `ticks` maps positions to labels."""

    label: str = ""
    limits: Limits = (None, None)
    scale: Literal["linear", "log", "asinh"] = "linear"
    ticks: dict[float, str] | None = None
    integer: bool = False
    linear_threshold: float = 1.0  # an asinh axis is linear below about this value, and log above


class Line(NamedTuple):
    """The points (`x`, `y`), each [point]; NaN leaves a gap. A `name` gives it a legend entry.

    `interval` holds the lower and upper limits of `y`, or of `x` if `horizontal_interval`. It is
    drawn as a band, or as error bars if `discrete`, which also puts a marker on every point.
    """

    x: Array
    y: Array
    style: LineStyle
    name: str = ""
    interval: tuple[Floats, Floats] | None = None
    discrete: bool = False
    horizontal_interval: bool = False
    affects_limits: bool = True


class Polygons(NamedTuple):
    vertices: Floats  # [polygon, vertex, (x, y)]
    color: str
    edge_color: str | None = None
    alpha: float = 1.0


class Heatmap(NamedTuple):
    """`values[row, column]` with row 0 at the bottom of `extent`, and a color bar. NaN is blank."""

    values: Floats
    extent: tuple[float, float, float, float]  # left, right, bottom, top
    color_limits: tuple[float, float]
    log: bool = False
    label: str = ""


class Text(NamedTuple):
    x: float
    y: float
    text: str
    color: str = TEXT_COLOR
    horizontal: Literal["left", "center", "right"] = "center"
    vertical: Literal["bottom", "center", "top"] = "center"
    bold: bool = False


class ReferenceLine(NamedTuple):
    """A labelled value of y, or of x if `vertical`.

    If it is `optional` and far from the data, it does not widen the axis, and only its label shows.
    """

    label: str
    value: float
    vertical: bool = False
    optional: bool = False


class EdgeMarkers(NamedTuple):
    """Markers at `x` on the top or bottom edge of the plot, for points that have no y."""

    x: Floats
    style: LineStyle
    top: bool
    name: str = ""


type Layer = Line | Polygons | Heatmap | Text | ReferenceLine | EdgeMarkers


@dataclass(frozen=True)
class Chart:
    """One plot. Later layers are drawn over earlier ones.

    Attributes:
        aspect: Height divided by width, for a plot whose shape matters, such as a grid.
        row_count: The number of labelled rows, for a plot whose height depends on it.
    """

    title: str
    x: Axis
    y: Axis
    layers: list[Layer]
    aspect: float | None = None
    row_count: int | None = None


def find_isolated_points(y: Array) -> Booleans:
    """Return where `y` has a value between two gaps. A line alone would not show such a point."""
    is_finite = np.concatenate([[False], np.isfinite(y), [False]])
    isolated: Booleans = is_finite[1:-1] & ~is_finite[:-2] & ~is_finite[2:]
    return isolated


def compute_color_limits(*arrays: Floats) -> tuple[float, float]:
    """Return one color scale for all of `arrays`, so that equal colors mean equal values."""
    values = np.concatenate([array[np.isfinite(array)] for array in arrays])
    low, high = (float(values.min()), float(values.max())) if len(values) else (1.0, 1.0)
    return (low, high) if low < high else (low, low + (abs(low) or 1))
