"""Each arm's unit upper triangular matrix U, in two SIMD layouts that give the same bits.

Both layouts compute these, for a context x and a diagonal D (see `RidgeModels`):

    project_context:    p[column] = x[column] + sum(U[row, column] x[row] for row < column)
    compute_variances:  sum(p[column]² D[column]), which is x' U D U' x
    update_triangle:    `_update_entry` for each row < column, in the order of the columns
"""

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.decorators import compiled
from pipeline.simd.lanes import (
    LANE_COUNT,
    create_lane_array,
    fill_lanes,
    get_block_view,
    get_item_view,
    load_lanes,
    store_lanes,
)
from pipeline.simd.unrolling import UNROLLED_COUNT, fold_range

MARGIN = LANE_COUNT - 1  # zeros beside a vector, for the lanes that extend beyond it

type _Operands = tuple[Floats, Floats, Floats]


def create_triangles(arm_count: int, size: int) -> ArmLaneTriangles | DiagonalTriangles:
    """Return the faster layout; the limits are where both measured the same."""
    is_long = size > UNROLLED_COUNT and size >= 4 * arm_count
    return (DiagonalTriangles if is_long else ArmLaneTriangles)(arm_count, size)


def _update_entry(
    entry: Floats, row_gain: Floats, column_gain: Floats, correction: Floats
) -> tuple[Floats, Floats]:
    """Return Bierman's new U[row, column] and row gain, of floats or of lanes."""
    return entry - correction * row_gain, row_gain + entry * column_gain


@compiled
class ArmLaneTriangles:
    """For short contexts or many arms. A lane holds one arm's entries, packed by column."""

    def __init__(self, arm_count: int, size: int) -> None:
        self.entry_count = size * (size - 1) // 2
        self.entries = create_lane_array(arm_count, self.entry_count)

    def compute_variances(self, block: int, diagonals: Floats, context: Floats) -> Floats:
        """Return the lanes of the arms of `block`, whose D [column, lane] is `diagonals`."""
        entries = get_block_view(self.entries, block, self.entry_count)
        operands = entries, diagonals, context
        return fold_range(_add_variance, len(context), operands, fill_lanes(0.0))

    def project_context(self, arm: int, context: Floats, projections: Floats) -> None:
        """Fill `projections` [column] with U' x."""
        entries = get_item_view(self.entries, arm, self.entry_count)
        fold_range(_project_column, len(context), (entries, context, projections), None)

    def update_triangle(self, arm: int, size: int, gains: Floats, corrections: Floats) -> None:
        """Apply the columns' `gains`, D U' x, and `corrections`. `gains` becomes U D U' x."""
        entries = get_item_view(self.entries, arm, self.entry_count)
        fold_range(_update_column, size, (entries, gains, corrections), None)


def _locate_entry(row: int, column: int) -> int:
    """Return the index of U[row, column] in a view of `ArmLaneTriangles.entries`."""
    return (column * (column - 1) // 2 + row) * LANE_COUNT


def _add_variance(column: int, operands: _Operands, variances: Floats) -> Floats:
    entries, diagonals, context = operands
    projections = fill_lanes(context[column])
    for row in range(column):
        projections = projections + load_lanes(entries, _locate_entry(row, column)) * context[row]
    return variances + projections * projections * load_lanes(diagonals, column * LANE_COUNT)


def _project_column(column: int, operands: _Operands, _: None) -> None:
    entries, context, projections = operands
    projection = context[column]
    for row in range(column):
        projection += entries[_locate_entry(row, column)] * context[row]
    projections[column] = projection


def _update_column(column: int, operands: _Operands, _: None) -> None:
    entries, gains, corrections = operands
    gain, correction = gains[column], corrections[column]
    for row in range(column):
        index = _locate_entry(row, column)
        entries[index], gains[row] = _update_entry(entries[index], gains[row], gain, correction)


@compiled
class DiagonalTriangles:
    """For long contexts and few arms. Lanes hold consecutive entries of one diagonal of one arm.

    A projection sums over rows, and an update over columns. Along a diagonal, each lane has its
    own row and its own column, so both keep the order of their additions.
    """

    def __init__(self, arm_count: int, size: int) -> None:
        # Diagonals end at multiples of 4 floats, which aligns the loads of a projection.
        lengths = -(-(np.arange(size - 1, 0, -1) + MARGIN) // 4) * 4
        ends = np.cumulative_sum(lengths, include_initial=True)
        self.origins = ends - size  # of each diagonal, by its distance from the main one
        self.entries = np.zeros((arm_count, ends[-1] + LANE_COUNT))
        # An update reuses the projections of the last context. Both begin with a margin.
        self.context = np.zeros(MARGIN + size)
        self.projections = np.zeros((arm_count, MARGIN + size))
        self.is_projected = np.zeros(arm_count, np.bool_)
        self.variances = np.zeros(LANE_COUNT)

    def compute_variances(self, block: int, diagonals: Floats, context: Floats) -> Floats:
        self.set_context(context)
        for lane in range(min(LANE_COUNT, len(self.entries) - block * LANE_COUNT)):
            projections, variance = self.refresh_projections(block * LANE_COUNT + lane), 0.0
            for column in range(len(context)):
                projection = projections[column]
                variance += projection * projection * diagonals[column * LANE_COUNT + lane]
            self.variances[lane] = variance
        return load_lanes(self.variances, 0)

    def project_context(self, arm: int, context: Floats, projections: Floats) -> None:
        self.set_context(context)
        arm_projections = self.refresh_projections(arm)
        for column in range(len(context)):
            projections[column] = arm_projections[column]

    def update_triangle(self, arm: int, size: int, gains: Floats, corrections: Floats) -> None:
        entries, self.is_projected[arm] = self.entries[arm], False
        for row in range(0, size, LANE_COUNT):  # of the first lane
            row_gains = load_lanes(gains, row)
            for column in range(row + 1, size):
                index = self.locate_entry(row, column)
                updated, row_gains = _update_entry(
                    load_lanes(entries, index),
                    row_gains,
                    load_lanes(gains, column),
                    load_lanes(corrections, column),
                )
                store_lanes(entries, index, updated)
            store_lanes(gains, row, row_gains)

    def locate_entry(self, row: int, column: int) -> int:
        """Return the index of U[row, column] in an arm's entries."""
        return int(self.origins[np.uint64(column - row)]) + column  # unsigned: no wraparound

    def set_context(self, context: Floats) -> None:
        has_changed = False
        for row in range(len(context)):
            has_changed |= self.context[MARGIN + row] != context[row]
            self.context[MARGIN + row] = context[row]
        if has_changed:
            for arm in range(len(self.is_projected)):
                self.is_projected[arm] = False

    def refresh_projections(self, arm: int) -> Floats:
        """Return U' x [column] of `self.context`."""
        entries, projections = self.entries[arm], self.projections[arm]
        if not self.is_projected[arm]:
            # `row` and `column` are those of the last lane. The first lane is MARGIN before it.
            for column in range(len(projections) - LANE_COUNT, -1, -LANE_COUNT):
                sums = load_lanes(self.context, column)
                for row in range(column):
                    diagonal = load_lanes(entries, self.locate_entry(row, column) - MARGIN)
                    sums = sums + diagonal * load_lanes(self.context, row)
                store_lanes(projections, column, sums)
            self.is_projected[arm] = True
        return self.projections[arm, MARGIN:]
