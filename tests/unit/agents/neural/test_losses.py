"""Targets, losses and action selection on small literal arrays. Nothing here compiles."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from pipeline.agents.neural import losses
from pipeline.agents.neural.action_selection import sample_softmax, select_epsilon_greedy
from pipeline.agents.neural.lazy_tensorflow import tf
from pipeline.agents.neural.replay_buffer import gather_transitions, write_rows
from pipeline.agents.neural.rollout import count_columns, pack_rollout, unpack_rollout
from pipeline.agents.neural.spaces import Spaces


def create_tensor(values):
    return tf.constant(values, tf.float32)


def test_huber_loss_is_quadratic_within_delta_and_linear_outside():
    actual = losses.compute_huber_losses(create_tensor([-5, -1, 0, 2, 3]), 2.0)
    assert actual.numpy().tolist() == [8, 0.5, 0, 2, 4]


def test_advantages_bootstrap_at_a_time_limit_and_stop_at_every_episode_end():
    # Step 1 terminates, step 3 is truncated, and the rollout ends within an episode.
    rewards, values = create_tensor([[1, 2, 3, 4, 5]]), create_tensor([[1, 1, 2, 2, 4]])
    next_values = create_tensor([[1, 100, 2, 8, 6]])
    terminated, ended = create_tensor([[0, 1, 0, 0, 0]]), create_tensor([[0, 1, 0, 1, 0]])
    td_errors = losses.compute_td_targets(rewards, terminated, 0.5, next_values) - values
    assert td_errors.numpy().tolist() == [[0.5, 1, 2, 6, 4]]
    assert losses.compute_advantages(td_errors, ended, 0.25).numpy().tolist() == [
        [0.75, 1, 3.5, 6, 4]
    ]


def test_clipping_removes_the_gradient_only_where_the_ratio_has_moved_far_enough():
    log_ratios = create_tensor(np.log([1.5, 1.5, 0.5, 0.5, 1.1]))
    with tf.GradientTape() as tape:
        tape.watch(log_ratios)
        actual = losses.compute_clipped_policy_losses(
            log_ratios, create_tensor([2, -2, 2, -2, 1]), 0.2
        )
    np.testing.assert_allclose(actual, [-2.4, 3, -1, 1.6, -1.1], rtol=1e-6)
    np.testing.assert_allclose(tape.gradient(actual, log_ratios), [0, 3, -1, 0, -1.1], rtol=1e-6)


def test_advantages_are_normalized_within_each_replicate():
    actual = losses.normalize_advantages(create_tensor([[1, 3], [50, 10], [7, 7]]))
    np.testing.assert_allclose(actual, [[-1, 1], [1, -1], [0, 0]], rtol=1e-6)


def test_the_kl_estimate_is_unbiased():
    old, new = np.array([0.2, 0.8]), np.array([0.5, 0.5])
    estimates = losses.estimate_kl_divergences(create_tensor(np.log(new / old))).numpy()
    assert old @ estimates == pytest.approx(old @ np.log(old / new), rel=1e-5)


def test_gaussian_densities_and_entropies_match_scipy():
    means, stds, actions = np.array([[0, 1], [2, -1]]), np.array([0.5, 2]), [[1, 1], [2, 4]]
    densities, entropies = losses.evaluate_gaussian(
        *map(create_tensor, (means, np.log(stds), actions))
    )
    np.testing.assert_allclose(densities, norm(means, stds).logpdf(actions).sum(1), rtol=1e-6)
    np.testing.assert_allclose(entropies, norm(means, stds).entropy().sum(1), rtol=1e-6)


def test_n_step_transitions_stop_at_episode_ends_and_at_the_newest_row():
    spaces = Spaces(1, 2, has_action_masks=True)
    rows = np.zeros((1, 6, count_columns(spaces)), np.float32)
    fields, steps = unpack_rollout(rows, spaces), np.array([6, 7, 2, 3, 4, 5])  # it has wrapped
    fields.rewards[:] = fields.observations[..., 0] = steps
    fields.next_observations[..., 0] = fields.next_action_masks[..., 0] = steps + 1
    fields.ended[:] = fields.terminated[:] = steps == 3
    assert np.array_equal(pack_rollout(unpack_rollout(create_tensor(rows), spaces)), rows)
    batch, discounts = gather_transitions(create_tensor(rows), tf.range(6)[None], 8, 3, 0.5, spaces)
    assert batch.observations.numpy().ravel().tolist() == steps.tolist()
    assert batch.rewards.numpy().tolist() == [[9.5, 7, 3.5, 3, 8, 9.75]]
    assert batch.next_observations.numpy().ravel().tolist() == [8, 8, 4, 4, 7, 8]
    assert batch.next_action_masks.numpy()[0, :, 0].tolist() == [8, 8, 4, 4, 7, 8]
    assert batch.terminated.numpy().tolist() == [[0, 0, 1, 1, 0, 0]]
    np.testing.assert_allclose(discounts, [[0.25, 0.5, 0.25, 0.5, 0.125, 0.125]])


def test_rows_are_written_to_each_replicate_s_own_buffer():
    actual = write_rows(tf.zeros((2, 3, 1)), create_tensor([[[1]], [[2]]]), 1)
    assert actual.numpy()[..., 0].tolist() == [[0, 1, 0], [0, 2, 0]]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), action_count=st.sampled_from([1, 3, 40]))
def test_selection_respects_masks_and_agrees_between_numpy_and_tensorflow(seed, action_count):
    rng = np.random.default_rng(seed)
    values = rng.integers(-2, 2, (50, action_count)).astype(np.float32)
    masks = (rng.random(values.shape) < 0.5).astype(np.float32)
    masks[np.arange(50), rng.integers(action_count, size=50)] = 1
    uniforms = rng.random((50, 2), np.float32)
    uniforms[:2] = [[0], [np.nextafter(np.float32(1), np.float32(0))]]
    for select in (
        lambda values, masks, uniforms: select_epsilon_greedy(values, masks, 0.5, uniforms),
        lambda values, masks, uniforms: sample_softmax(values, masks, uniforms[:, :1]),
    ):
        actions = select(values, masks, uniforms)
        assert masks[np.arange(50), actions].all()
        assert np.array_equal(select(*map(create_tensor, (values, masks, uniforms))), actions)


def test_softmax_sampling_has_the_softmax_frequencies():
    logits = np.tile(np.log(np.float32([1, 5, 3])), (1000, 1))
    uniforms = np.float32((np.arange(1000) + 0.5) / 1000)[:, None]
    actions = sample_softmax(logits, np.float32([[1, 0, 1]]), uniforms)
    assert np.bincount(actions).tolist() == [250, 0, 750]
