"""Online ridge regression of the reward on the context, with one model for each arm."""

import math

import numpy as np

from pipeline.agents.bandit.triangles import MARGIN, create_triangles
from pipeline.core.arrays import Floats
from pipeline.core.decorators import compiled
from pipeline.core.errors import raise_formatted_error
from pipeline.simd.lanes import (
    LANE_COUNT,
    compute_block_products,
    compute_dot_products,
    compute_lane_roots,
    count_blocks,
    create_lane_array,
    create_padding_mask,
    find_lane_maximum,
    get_block_view,
    get_item_view,
    load_lanes,
    store_lanes,
)
from pipeline.simd.unrolling import fold_range


@compiled
class RidgeModels:
    """Each arm has A = ridge I + sum(x x'), over its contexts x, and weights A⁻¹ sum(reward x).

    A⁻¹ is held as U D U', with U unit upper triangular and D diagonal (Bierman, 1977). Unlike a
    Sherman-Morrison inverse, it stays positive definite whatever the scale of the contexts.
    """

    def __init__(self, arm_count: int, context_size: int, ridge: float) -> None:
        self.arm_count, self.context_size = arm_count, context_size
        self.block_count = count_blocks(arm_count)
        self.triangles = create_triangles(arm_count, context_size)
        self.diagonals = create_lane_array(arm_count, context_size) + 1 / ridge
        self.weights = create_lane_array(arm_count, context_size)
        self.estimates = create_lane_array(arm_count, 1)
        self.widths = create_lane_array(arm_count, 1)
        self.padding = create_padding_mask(arm_count)
        # Work arrays [column] of an update. Lanes may extend beyond their end, and must read zeros.
        self.gains = np.zeros(context_size + MARGIN)
        self.corrections = np.zeros(context_size + MARGIN)

    def check_context(self, context: Floats) -> None:
        if len(context) != self.context_size:
            message = "RidgeModels got a context of length {}, but its context_size is {}."
            raise_formatted_error(ValueError, message, len(context), self.context_size)

    def estimate_rewards(self, context: Floats) -> Floats:
        """Return weights' x [arm]."""
        return self.refresh_estimates(context).copy()

    def compute_widths(self, context: Floats) -> Floats:
        """Return sqrt(x' A⁻¹ x) [arm]."""
        return self.refresh_widths(context).copy()

    def refresh_estimates(self, context: Floats) -> Floats:
        """`estimate_rewards` without an allocation: the next call overwrites the result."""
        self.check_context(context)
        compute_dot_products(self.weights, context, self.estimates)
        return self.estimates[: self.arm_count]

    def refresh_widths(self, context: Floats) -> Floats:
        """`compute_widths` without an allocation: the next call overwrites the result."""
        self.check_context(context)
        for block in range(self.block_count):
            store_lanes(self.widths, block * LANE_COUNT, self.compute_block_widths(block, context))
        return self.widths[: self.arm_count]

    def find_highest_bound(self, context: Floats, alpha: float) -> int:
        """Return the first arm with the highest estimate + `alpha` width."""
        self.check_context(context)
        best_arm, best_bound = 0, -math.inf
        for block in range(self.block_count):
            bonuses = self.compute_block_widths(block, context) * alpha
            estimates = compute_block_products(self.weights, block, context)
            padding = load_lanes(self.padding, block * LANE_COUNT)
            lane, bound = find_lane_maximum(estimates + padding + bonuses)
            if bound > best_bound:
                best_arm, best_bound = block * LANE_COUNT + lane, bound
        return best_arm

    def compute_block_widths(self, block: int, context: Floats) -> Floats:
        diagonals = get_block_view(self.diagonals, block, len(context))
        return compute_lane_roots(self.triangles.compute_variances(block, diagonals, context))

    def update_arm(self, arm: int, context: Floats, reward: float) -> None:
        """Add one observation, in O(context_size²) operations."""
        self.check_context(context)
        if not 0 <= arm < self.arm_count:
            message = "RidgeModels got the arm {}, but its arm_count is {}."
            raise_formatted_error(IndexError, message, arm, self.arm_count)
        size, gains, corrections = len(context), self.gains, self.corrections
        diagonal = get_item_view(self.diagonals, arm, size)
        weights = get_item_view(self.weights, arm, size)
        # In separate passes, the divisions do not wait for the updates of U.
        self.triangles.project_context(arm, context, corrections)
        _, inverse = fold_range(_update_diagonal, size, (diagonal, gains, corrections), (1.0, 1.0))
        self.triangles.update_triangle(arm, size, gains, corrections)
        error = fold_range(_subtract_product, size, (weights, context), float(reward))
        fold_range(_update_weight, size, (weights, gains), error * inverse)

    def copy_weights(self, weights: Floats) -> None:
        """Fill `weights` [arm, context_size]."""
        for arm in range(min(len(weights), self.arm_count)):
            arm_weights = get_item_view(self.weights, arm, self.context_size)
            for index in range(min(weights.shape[1], self.context_size)):
                weights[arm, index] = arm_weights[index * LANE_COUNT]


def _update_diagonal(
    column: int, vectors: tuple[Floats, Floats, Floats], totals: tuple[float, float]
) -> tuple[float, float]:
    """Update D[column], and replace (U' x)[column] in `corrections` by the column's correction.

    `totals` are 1 + x' A⁻¹ x and its inverse, over the earlier columns.
    """
    diagonal, gains, corrections = vectors
    variance, inverse = totals
    projection, entry = corrections[column], diagonal[column * LANE_COUNT]
    gain = entry * projection
    gains[column], corrections[column] = gain, projection * inverse
    next_variance = variance + gain * projection
    next_inverse = 1 / next_variance
    diagonal[column * LANE_COUNT] = entry * (variance * next_inverse)
    return next_variance, next_inverse


def _subtract_product(row: int, vectors: tuple[Floats, Floats], error: float) -> float:
    weights, context = vectors
    return float(error - weights[row * LANE_COUNT] * context[row])


def _update_weight(row: int, vectors: tuple[Floats, Floats], scale: float) -> float:
    weights, gains = vectors
    weights[row * LANE_COUNT] += gains[row] * scale
    return scale
