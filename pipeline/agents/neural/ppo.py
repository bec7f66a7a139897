"""Proximal policy optimization (Schulman et al., 2017), with CleanRL's option names.

One epoch on one minibatch makes every probability ratio 1, which gives A2C (Huang et al., 2022).
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from pipeline.agents.neural.action_selection import gather_actions, mask_outputs, sample_softmax
from pipeline.agents.neural.lazy_tensorflow import Nest, Tensor, get_namespace, tf
from pipeline.agents.neural.losses import (
    compute_advantages,
    compute_clipped_policy_losses,
    compute_td_targets,
    estimate_kl_divergences,
    evaluate_gaussian,
    normalize_advantages,
)
from pipeline.agents.neural.mlp import Activation, HiddenSizes, Weights, apply_mlp, initialize_mlp
from pipeline.agents.neural.neural_agent import AgentState, NeuralAgent, check_metric_names
from pipeline.agents.neural.optimizers import (
    Metrics,
    apply_adam,
    compute_gradients,
    initialize_adam,
)
from pipeline.agents.neural.rollout import Rollout, count_columns
from pipeline.agents.schedules import NonNegativeSchedule, PositiveSchedule
from pipeline.core.arrays import Array, Random
from pipeline.core.metrics import MetricSpec
from pipeline.inputs.options import NonNegative, Positive, Probability, refuse_option

_ADAM_EPSILON = 1e-5


class PolicyBatch(NamedTuple):
    """Samples [replicate, batch, ...]. The last three fields come from the rollout's weights."""

    observations: Tensor
    actions: Tensor
    action_masks: Tensor
    log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor


@dataclass(kw_only=True)
class PPO(NeuralAgent):
    """Separate actor and critic networks. The options are described in conf/agent/ppo.yaml."""

    learning_rate: PositiveSchedule
    discount: Probability
    gae_lambda: Probability
    hidden: HiddenSizes
    activation: Activation
    num_steps: Annotated[int, Field(ge=1, le=65_536)]
    num_minibatches: Annotated[int, Field(ge=1)]
    update_epochs: Annotated[int, Field(ge=1, le=100)]
    clip_coef: PositiveSchedule
    ent_coef: NonNegativeSchedule
    vf_coef: NonNegative
    norm_adv: bool
    max_gradient_norm: Positive | None

    scheduled_options = "learning_rate", "clip_coef", "ent_coef"
    traced_options = "discount", "gae_lambda", "vf_coef", "max_gradient_norm"
    metric_specs = (
        MetricSpec("loss", "mean", "minimize", "Loss", in_digest=False),
        MetricSpec("td_error", "mean", "minimize", "Absolute TD error", in_digest=False),
        MetricSpec("entropy", "mean", "maximize", "Policy entropy (nats)", in_digest=False),
        MetricSpec("approx_kl", "mean", "minimize", "Approximate KL", in_digest=False),
    )
    supports_continuous_actions = True

    def __post_init__(self) -> None:
        self._check_options()

    def _check_options(self) -> None:
        if self.num_steps % self.num_minibatches:
            allowed = f"a divisor of agent.num_steps ({self.num_steps})"
            refuse_option("agent.num_minibatches", self.num_minibatches, allowed)
        if self.norm_adv and self.num_steps == self.num_minibatches:
            refuse_option("agent.norm_adv", True, "false when a minibatch has one step")

    @property
    def minibatch_count(self) -> int:
        return self.update_epochs * self.num_minibatches

    @property
    def unused_options(self) -> dict[str, str]:
        reasons = {}
        if self.minibatch_count == 1:
            reasons["clip_coef"] = "one epoch on one minibatch never clips"
        if not self.hidden and self.has_builtin_policy:
            reasons["activation"] = "agent.hidden is empty"
        return reasons

    @property
    def rollout_length(self) -> int:
        return self.num_steps

    @property
    def samples_per_update(self) -> int:
        return self.num_steps * self.update_epochs

    @property
    def buffer_size(self) -> int:
        return self.num_steps * count_columns(self.spaces)

    def initialize_weights(self, rng: Random) -> dict[str, Array]:
        sizes, action_count = (self.spaces.feature_count, *self.hidden), self.spaces.action_count
        weights = initialize_mlp((*sizes, action_count), rng, "orthogonal", output_gain=0.01)
        weights |= initialize_mlp((*sizes, 1), rng, "orthogonal", prefix="critic_")
        if self.spaces.has_continuous_actions:
            weights["log_std"] = np.zeros((1, action_count), np.float32)
        return weights

    def initialize_state(self, weights: Weights) -> AgentState:
        return {"weights": weights, "optimizer": initialize_adam(weights)}

    def sample_action_noise(self, rng: Random, step_count: int) -> Array:
        if self.spaces.has_continuous_actions:
            return rng.standard_normal((step_count, self.spaces.action_count), np.float32)
        return rng.random((step_count, 1), np.float32)

    def sample_update_noise(self, rng: Random, update_count: int) -> Array:
        """Return a permutation of the rollout's steps for each epoch."""
        shape = update_count, self.update_epochs, self.num_steps
        permutations = rng.permuted(np.broadcast_to(np.arange(self.num_steps), shape), axis=2)
        return permutations.reshape(update_count, -1).astype(np.float32)

    def compute_state_values(self, weights: Weights, features: Tensor) -> Tensor:
        """Map features [replicate, batch, feature] to the critic's values [replicate, batch]."""
        return apply_mlp(weights, features, self.activation, "critic_")[..., 0]

    def compute_action_values(self, weights: Weights, observations: Tensor) -> Tensor:
        """Return the logits, shifted so that the largest is the critic's value."""
        logits = self.compute_outputs(weights, observations)
        values = self.compute_state_values(weights, self.encode_observations(observations))
        xp = get_namespace(logits)
        logits, values = xp.asarray(logits, np.float64), xp.asarray(values, np.float64)
        return logits - xp.max(logits, axis=-1, keepdims=True) + values[..., None]

    def select_actions(
        self, weights: Weights, observations: Tensor, action_masks: Tensor, noise: Tensor
    ) -> Tensor:
        outputs = self.compute_outputs(weights, observations[:, None])[:, 0]
        if self.spaces.has_continuous_actions:
            return outputs + get_namespace(outputs).exp(weights["log_std"][:, 0]) * noise
        return sample_softmax(outputs, action_masks, noise)

    def evaluate_actions(
        self, weights: Weights, batch: Rollout | PolicyBatch
    ) -> tuple[Tensor, Tensor]:
        """Return the actions' log-probabilities and the entropies, each [replicate, batch]."""
        outputs = self.compute_outputs(weights, batch.observations)
        if self.spaces.has_continuous_actions:
            return evaluate_gaussian(outputs, weights["log_std"], batch.actions)
        log_probabilities = tf.nn.log_softmax(mask_outputs(outputs, batch.action_masks))
        entropies = -tf.reduce_sum(tf.exp(log_probabilities) * log_probabilities, axis=-1)
        return gather_actions(log_probabilities, batch.actions), entropies

    def compute_loss(self, weights: Weights, batch: PolicyBatch) -> tuple[Tensor, Metrics]:
        """Return the losses [replicate], and the metrics other than `loss` and `td_error`."""
        log_probabilities, entropies = self.evaluate_actions(weights, batch)
        log_ratios = log_probabilities - batch.log_probabilities
        advantages = normalize_advantages(batch.advantages) if self.norm_adv else batch.advantages
        values = self.compute_state_values(weights, self.encode_observations(batch.observations))
        losses = (
            compute_clipped_policy_losses(log_ratios, advantages, self.clip_coef[:, None])
            + self.vf_coef * tf.square(values - batch.returns) / 2
            - self.ent_coef[:, None] * entropies
        )
        return tf.reduce_mean(losses, axis=1), {
            "entropy": tf.reduce_mean(entropies, axis=1),
            "approx_kl": tf.reduce_mean(estimate_kl_divergences(log_ratios), axis=1),
        }

    def update_state(
        self, state: AgentState, rollout: Rollout, noise: Tensor
    ) -> tuple[AgentState, Metrics]:
        samples, td_error = self._create_samples(state["weights"], rollout)
        step_indices = tf.reshape(
            tf.cast(noise, tf.int32), (noise.shape[0], self.minibatch_count, -1)
        )

        def update_minibatch(index: Tensor, state: AgentState, means: Metrics) -> Nest:
            indices = step_indices[:, index]
            batch = PolicyBatch._make(
                None if field is None else tf.gather(field, indices, batch_dims=1)
                for field in samples
            )
            gradients, metrics = compute_gradients(
                lambda weights: self.compute_loss(weights, batch),
                state["weights"],
                self.max_gradient_norm,
            )
            weights, optimizer = apply_adam(
                state["weights"], gradients, state["optimizer"], self.learning_rate, _ADAM_EPSILON
            )
            check_metric_names(metrics, means)
            means = {name: means[name] + metrics[name] / self.minibatch_count for name in means}
            return index + 1, state | {"weights": weights, "optimizer": optimizer}, means

        names = [spec.name for spec in self.metric_specs if spec.name != "td_error"]
        initial = 0, state, dict.fromkeys(names, tf.zeros_like(td_error))
        _, state, means = tf.while_loop(
            lambda index, *_: index < self.minibatch_count, update_minibatch, initial
        )
        return state, means | {"td_error": td_error}

    def _create_samples(self, weights: Weights, rollout: Rollout) -> tuple[PolicyBatch, Tensor]:
        """Return the training samples, and the critic's mean absolute TD error [replicate]."""
        values, next_values = (
            self.compute_state_values(weights, self.encode_observations(observations))
            for observations in (rollout.observations, rollout.next_observations)
        )
        if values.shape != rollout.rewards.shape:
            raise ValueError(
                f"compute_state_values returned the shape {values.shape}; expected"
                f" [replicate, batch], which is {rollout.rewards.shape}"
            )
        targets = compute_td_targets(
            rollout.rewards, rollout.terminated, self.discount, next_values
        )
        td_errors = targets - values
        advantages = compute_advantages(td_errors, rollout.ended, self.discount * self.gae_lambda)
        samples = PolicyBatch(
            rollout.observations,
            rollout.actions,
            rollout.action_masks,
            self.evaluate_actions(weights, rollout)[0],
            advantages,
            advantages + values,
        )
        return samples, tf.reduce_mean(tf.abs(td_errors), axis=1)
