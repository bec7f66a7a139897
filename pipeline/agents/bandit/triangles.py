"""Each arm's unit upper triangular matrix U, in two SIMD layouts that give the same bits.

Both have the same methods. `diagonals` is one block of the lane array D [column].
"""

from typing import Any

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.decorators import compiled
from pipeline.simd.lanes import (
    LANE_COUNT,
    create_lane_array,
    fill_lanes,
    get_block_view,
    get_item_view,
    get_tail,
    load_lanes,
    store_lanes,
)
from pipeline.simd.unrolling import UNROLLED_COUNT, fold_range

MARGIN = LANE_COUNT - 1  # zeros beside a vector, for the lanes that extend beyond it

type _Vectors = tuple[Floats, Floats, Floats]


def _update_entry(entry: Any, row_gain: Any, column_gain: Any, correction: Any) -> tuple[Any, Any]:
    """Return Bierman's new U[row, column] and row gain, of floats or of lanes."""
    return entry - correction * row_gain, row_gain + entry * column_gain


@compiled
class ArmLaneTriangles:
    """For short contexts or many arms. A lane holds one arm's entries, packed by column."""

    def __init__(self, arm_count: int, size: int) -> None:
        self.entry_count = size * (size - 1) // 2
        self.entries = create_lane_array(arm_count, self.entry_count)

    def compute_variances(self, block: int, diagonals: Floats, context: Floats) -> Floats:
        """Return the lanes of x' U D U' x, for the arms of `block`."""
        vectors = get_block_view(self.entries, block, self.entry_count), diagonals, context
        return fold_range(_add_variance, len(context), vectors, fill_lanes(0.0))

    def project_context(self, arm: int, context: Floats, projections: Floats) -> None:
        """Fill `projections` [column] with U' x."""
        vectors = get_item_view(self.entries, arm, self.entry_count), context, projections
        fold_range(_project_column, len(context), vectors, None)

    def update_triangle(self, arm: int, size: int, gains: Floats, corrections: Floats) -> None:
        """Apply the columns' `gains`, D U' x, and `corrections`. `gains` becomes U D U' x."""
        vectors = get_item_view(self.entries, arm, self.entry_count), gains, corrections
        fold_range(_update_column, size, vectors, None)

    def fits_registers(self, size: int) -> bool:
        """Whether an update's work arrays can come from `allocate_registers`."""
        return size <= UNROLLED_COUNT


def _get_column(entries: Floats, column: int) -> Floats:
    return get_tail(entries, column * (column - 1) // 2 * LANE_COUNT)


def _add_variance(column: int, vectors: _Vectors, variances: Floats) -> Any:
    triangles, diagonals, context = vectors
    entries, projections = _get_column(triangles, column), fill_lanes(context[column])
    for row in range(column):
        projections = projections + load_lanes(entries, row) * context[row]
    return variances + projections * projections * load_lanes(diagonals, column)


def _project_column(column: int, vectors: _Vectors, _: None) -> None:
    triangle, context, projections = vectors
    entries, projection = _get_column(triangle, column), context[column]
    for row in range(column):
        projection += entries[row * LANE_COUNT] * context[row]
    projections[column] = projection


def _update_column(column: int, vectors: _Vectors, _: None) -> None:
    triangle, gains, corrections = vectors
    entries, gain, correction = _get_column(triangle, column), gains[column], corrections[column]
    for row in range(column):
        index = row * LANE_COUNT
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
        self.origins = ends - size  # U[column - offset, column] is at origins[offset] + column
        self.entries = np.zeros((arm_count, ends[-1] + LANE_COUNT))
        # An update reuses the projections of the last context.
        self.context = np.zeros(MARGIN + size)
        self.projections = np.zeros((arm_count, MARGIN + size))
        self.is_projected = np.zeros(arm_count, np.bool_)
        self.variances = np.zeros(LANE_COUNT)

    def compute_variances(self, block: int, diagonals: Floats, context: Floats) -> Floats:
        self.set_context(context)
        for lane in range(min(LANE_COUNT, len(self.entries) - block * LANE_COUNT)):
            projections, variance = self.get_projections(block * LANE_COUNT + lane), 0.0
            for column in range(len(context)):
                projection = projections[column]
                variance += projection * projection * diagonals[column * LANE_COUNT + lane]
            self.variances[lane] = variance
        return load_lanes(self.variances, 0)

    def project_context(self, arm: int, context: Floats, projections: Floats) -> None:
        self.set_context(context)
        own_projections = self.get_projections(arm)
        for column in range(len(context)):
            projections[column] = own_projections[column]

    def fits_registers(self, size: int) -> bool:
        return False

    def set_context(self, context: Floats) -> None:
        has_changed = False
        for row in range(len(context)):
            has_changed |= self.context[MARGIN + row] != context[row]
            self.context[MARGIN + row] = context[row]
        for arm in range(len(self.is_projected) if has_changed else 0):
            self.is_projected[arm] = False

    def get_projections(self, arm: int) -> Floats:
        """Return U' x [column] of `self.context`."""
        entries, projections = self.entries[arm], self.projections[arm]
        if self.is_projected[arm]:
            return get_tail(projections, MARGIN)
        for column in range(len(projections) - LANE_COUNT, -1, -LANE_COUNT):  # of the last lane
            sums = load_lanes(get_tail(self.context, column), 0)
            for row in range(column):
                origin = get_tail(self.origins, column - row)[0]
                diagonal = load_lanes(get_tail(entries, origin + column - MARGIN), 0)
                sums = sums + diagonal * load_lanes(get_tail(self.context, row), 0)
            store_lanes(get_tail(projections, column), 0, sums)
        self.is_projected[arm] = True
        return get_tail(projections, MARGIN)

    def update_triangle(self, arm: int, size: int, gains: Floats, corrections: Floats) -> None:
        self.is_projected[arm] = False
        for row in range(0, size, LANE_COUNT):  # of the first lane
            row_gains = load_lanes(get_tail(gains, row), 0)
            for column in range(row + 1, size):
                origin = get_tail(self.origins, column - row)[0]
                diagonal = get_tail(self.entries[arm], origin + column)
                entries, row_gains = _update_entry(
                    load_lanes(diagonal, 0),
                    row_gains,
                    load_lanes(get_tail(gains, column), 0),
                    load_lanes(get_tail(corrections, column), 0),
                )
                store_lanes(diagonal, 0, entries)
            store_lanes(get_tail(gains, row), 0, row_gains)


def create_triangles(arm_count: int, size: int) -> ArmLaneTriangles | DiagonalTriangles:
    """Return the faster layout; the limits are where both measured the same."""
    is_long = size > UNROLLED_COUNT and size >= 4 * arm_count
    return (DiagonalTriangles if is_long else ArmLaneTriangles)(arm_count, size)
