"""Discrete action selection from uniform draws, for NumPy arrays and tensors alike."""

from functools import cache

import numpy as np

from pipeline.agents.neural.lazy_tensorflow import Tensor, get_namespace, tf
from pipeline.core.arrays import Array

# Finite, so that its product with a probability of 0 is 0.
_MASKED_VALUE = np.float32(-1e30)
_MAX_MATRIX_ACTIONS = 32


def mask_outputs(outputs: Tensor, action_masks: Tensor) -> Tensor:
    """Make the values or logits [..., action] of unavailable actions the lowest."""
    if action_masks is None:
        return outputs
    return get_namespace(outputs).where(action_masks > 0, outputs, _MASKED_VALUE)


def gather_actions(outputs: Tensor, actions: Tensor) -> Tensor:
    """Return the entries of `outputs` [..., action] at the indices `actions` [...]."""
    one_hot = tf.one_hot(tf.cast(actions, tf.int32), outputs.shape[-1])
    return tf.reduce_sum(outputs * one_hot, axis=-1)


def select_epsilon_greedy(
    values: Tensor, action_masks: Tensor, epsilon: Tensor, uniforms: Tensor
) -> Tensor:
    """Return an index for each row of `values` [row, action]. Ties break uniformly.

    Args:
        epsilon: The probability of exploring, a scalar or [row].
        uniforms: [row, 2]: whether to explore, and which action to take.
    """
    xp, values = get_namespace(values), mask_outputs(values, action_masks)
    is_worse = values < xp.max(values, axis=1, keepdims=True)
    is_candidate = xp.logical_or(~is_worse, (uniforms[:, 0] < epsilon)[:, None])
    candidates = xp.asarray(is_candidate, np.float32)
    if action_masks is not None:
        candidates = candidates * action_masks
    return _sample_index(candidates, uniforms[:, 1:2])


def sample_softmax(logits: Tensor, action_masks: Tensor, uniforms: Tensor) -> Tensor:
    """Return an index for each row of `logits` [row, action], given `uniforms` [row, 1]."""
    xp, logits = get_namespace(logits), mask_outputs(logits, action_masks)
    return _sample_index(xp.exp(logits - xp.max(logits, axis=1, keepdims=True)), uniforms)


def _sample_index(weights: Tensor, uniforms: Tensor) -> Tensor:
    xp, action_count = get_namespace(weights), weights.shape[1]
    if xp is np or action_count > _MAX_MATRIX_ACTIONS:
        cumulative = xp.cumsum(weights, axis=1)
    else:  # this product fuses into XLA's loop, which cumsum does not
        cumulative = xp.sum(weights[:, :, None] * _create_upper_triangle(action_count), axis=1)
    is_below = cumulative[:, :-1] <= uniforms * cumulative[:, -1:]
    return xp.sum(xp.asarray(is_below, np.int32), axis=1, dtype=np.int32)


@cache
def _create_upper_triangle(size: int) -> Array:
    return np.tri(size, dtype=np.float32).T
