"""Charts of a task whose states are the squares of a grid: values, policies and visits."""

from collections.abc import Mapping

import numpy as np

from pipeline.core.arrays import Booleans, Floats
from pipeline.core.capabilities import GridLayout
from pipeline.figures.chart import Axis, Chart, Heatmap, Layer, Polygons, Text, compute_color_limits

_TILE_COLORS = {"H": "#555555", "W": "#b4b4b4"}
_MAX_LABELLED_TILES = 400
_MIN_ACTION_SHARE = 0.02
_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * 0.52  # overlaps, to leave no seam
# An arrow of length 1 along the real axis; a complex factor rotates and scales it.
_ARROW = np.array([0.07j, 0.6 + 0.07j, 0.6 + 0.24j, 1, 0.6 - 0.24j, 0.6 - 0.07j, -0.07j])


def create_grid_charts(
    layout: GridLayout, panels: Mapping[str, tuple[Floats, Floats | None]], visits: Floats | None
) -> list[Chart]:
    """Return a chart for each of `panels`, all on one color scale, and one of `visits[state]`.

    `panels` maps a title to `values[state]` and to `action_shares[state, action]` or None.
    """
    is_occupiable = ~np.isin(layout.tiles, ["H", "G", "W"]).ravel()
    masked = [np.where(is_occupiable, values, np.nan) for values, _ in panels.values()]
    charts = []
    for (title, (_, shares)), values in zip(panels.items(), masked, strict=True):
        arrows = [] if shares is None else [_create_arrows(layout, shares, is_occupiable)]
        charts.append(_create_chart(title, layout, values, compute_color_limits(*masked), arrows))
    if visits is not None:
        counts = np.where(is_occupiable & (visits > 0), visits, np.nan)
        limits = compute_color_limits(counts)
        charts.append(_create_chart("Visits per replicate", layout, counts, limits, [], log=True))
    return charts


def _create_chart(
    title: str,
    layout: GridLayout,
    values: Floats,
    color_limits: tuple[float, float],
    arrows: list[Polygons],
    log: bool = False,
) -> Chart:
    """The center of the tile at (row, column) is at x = column, y = -row."""
    tiles = layout.tiles
    rows, columns = tiles.shape
    extent = -0.5, columns - 0.5, 0.5 - rows, 0.5
    layers: list[Layer] = []
    for letter, color in _TILE_COLORS.items():
        centers = np.argwhere(tiles == letter)[:, ::-1] * (1, -1)
        layers.append(Polygons(centers[:, None] + _SQUARE, color))
    layers += [Heatmap(values.reshape(tiles.shape)[::-1], extent, color_limits, log), *arrows]
    letters = ["S", "G", "H"] if tiles.size <= _MAX_LABELLED_TILES else ["S", "G"]
    for row, column in np.argwhere(np.isin(tiles, letters)):
        letter = str(tiles[row, column])
        offset = 0.33 if letter == "S" else 0  # the start tile also has arrows
        color = {"S": "#D55E00", "G": "#000000", "H": "#ffffff"}[letter]
        layers.append(Text(column - offset, offset - row, letter, color, bold=True))
    x_axis, y_axis = Axis(limits=extent[:2], ticks={}), Axis(limits=extent[2:], ticks={})
    return Chart(title, x_axis, y_axis, layers, aspect=rows / columns)


def _create_arrows(layout: GridLayout, shares: Floats, is_occupiable: Booleans) -> Polygons:
    """An arrow's area is proportional to its action's share."""
    states, actions = np.nonzero((shares > _MIN_ACTION_SHARE) & is_occupiable[:, None])
    rows, columns = np.divmod(states, layout.tiles.shape[1])
    directions = np.sign(np.array(layout.moves) @ (1, -1j))  # unit length, or 0 for no move
    vectors = 0.48 * np.sqrt(shares[states, actions]) * directions[actions]
    points = (columns - 1j * rows)[:, None] + vectors[:, None] * _ARROW
    edge_color = "#000000" if layout.tiles.size <= _MAX_LABELLED_TILES else None
    return Polygons(np.stack([points.real, points.imag], axis=-1), "#ffffff", edge_color)
