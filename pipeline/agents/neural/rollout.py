"""Transitions of a stack of replicates, as named tensors and as packed rows."""

from typing import NamedTuple

from pipeline.agents.neural.lazy_tensorflow import Tensor, tf
from pipeline.agents.neural.spaces import Spaces


class Rollout(NamedTuple):
    """Transitions. Every tensor is float32, and its leading axes are [replicate, step].

    Attributes:
        rewards: [replicate, step].
        terminated: 1 where the next state is terminal, else 0.
        ended: 1 where the episode terminated or was truncated, else 0.
        actions: Indices [replicate, step], or continuous actions [replicate, step, action].
        observations: [replicate, step, observation_width].
        next_observations: At the end of an episode, its last observation.
        action_masks: 1 for each available action [replicate, step, action]; None without masks.
        next_action_masks: The same for `next_observations`.
    """

    rewards: Tensor
    terminated: Tensor
    ended: Tensor
    actions: Tensor
    observations: Tensor
    next_observations: Tensor
    action_masks: Tensor = None
    next_action_masks: Tensor = None


def get_field_shapes(spaces: Spaces) -> list[tuple[int, ...]]:
    """Return the trailing shape of each field of Rollout that is not None."""
    action, observation = (spaces.action_count,), (spaces.observation_width,)
    shapes: list[tuple[int, ...]]
    shapes = [(), (), (), action if spaces.has_continuous_actions else (), observation, observation]
    return [*shapes, action, action] if spaces.has_action_masks else shapes


def count_columns(spaces: Spaces) -> int:
    """Return the width of a packed row."""
    return sum(shape[0] if shape else 1 for shape in get_field_shapes(spaces))


def pack_rollout(rollout: Rollout) -> Tensor:
    """Return rows [..., column], where `...` is the shape of `rollout.rewards`."""
    fields = [field for field in rollout if field is not None]
    rank = len(rollout.rewards.shape)
    return tf.concat([f[..., None] if len(f.shape) == rank else f for f in fields], axis=-1)


def unpack_rollout(rows: Tensor, spaces: Spaces) -> Rollout:
    """Invert `pack_rollout`. For a NumPy array, the fields are writable views of `rows`."""
    fields, start = [], 0
    for shape in get_field_shapes(spaces):
        stop = start + (shape[0] if shape else 1)
        fields.append(rows[..., start:stop] if shape else rows[..., start])
        start = stop
    return Rollout(*fields)
