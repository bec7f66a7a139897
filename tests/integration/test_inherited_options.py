"""A neural plug-in is refused an inherited option that it never reads."""

import pytest

from pipeline.core.errors import InputError
from tests.helpers import plan_jobs

PLUGINS = """
from pipeline import plugin
from pipeline.plugin import tf


class OwnNetwork(plugin.QNetwork):
    def initialize_weights(self, rng):
        return plugin.initialize_mlp((self.spaces.feature_count, 8, self.output_count), rng)

    def apply_network(self, weights, features):
        return plugin.apply_mlp(weights, features, "relu")


class OwnLoss(plugin.QNetwork):
    def compute_targets(self, state, batch, discounts):
        values = self.compute_outputs(state["target_weights"], batch.next_observations)
        return batch.rewards + discounts * tf.reduce_max(values, axis=2)

    def compute_loss(self, weights, batch, targets):
        values = self.compute_outputs(weights, batch.observations)
        errors = plugin.gather_actions(values, batch.actions) - targets
        errors = tf.reduce_mean(tf.abs(errors), axis=1)
        return errors, {"td_error": errors}


class OwnUpdate(plugin.QNetwork):
    def update_state(self, state, rollout, noise):
        return state, {"loss": 0.0, "td_error": 0.0}


def get_activation(agent):
    return agent.activation


class IndirectNetwork(plugin.QNetwork):
    def __post_init__(self):
        super().__post_init__()
        self.function_name = get_activation(self)

    def apply_network(self, weights, features):
        return plugin.apply_mlp(weights, features, self.function_name)


class UnclippedPPO(plugin.PPO):
    def compute_loss(self, weights, batch):
        log_probabilities, entropies = self.evaluate_actions(weights, batch)
        losses = -tf.reduce_mean(log_probabilities * batch.advantages, axis=1)
        return losses, {"entropy": losses, "approx_kl": losses}
"""


@pytest.fixture(autouse=True)
def plugins(tmp_path):
    (tmp_path / "partial_networks.py").write_text(PLUGINS)


def plan_plugin(name, options):
    agent = "ppo" if "PPO" in name else "dqn"
    return plan_jobs(f"env=cartpole agent={agent} agent._target_=partial_networks.{name} {options}")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("OwnNetwork", "hidden=[4] activation=tanh bias=false initializer=orthogonal"),
        ("OwnLoss", "loss=huber double=true"),
        ("OwnUpdate", "learning_rate=0.1 discount=0.5 warmup_steps=1 max_gradient_norm=1"),
        ("UnclippedPPO", "clip_coef=0.1 ent_coef=0.5 vf_coef=1 norm_adv=false"),
    ],
)
def test_an_option_that_is_never_read_is_refused(name, options):
    with pytest.raises(InputError) as error:
        plan_plugin(name, " ".join(f"agent.{option}" for option in options.split()))
    assert str(error.value).count(f"no method of {name} reads it") == len(options.split())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("OwnNetwork", "loss=huber huber_delta=2 double=true dueling=true epsilon=0.2 n=2"),
        ("OwnLoss", "hidden=[4] discount=0.5 target_every=8 optimizer=sgd batch_size=8"),
        ("IndirectNetwork", "activation=tanh"),
        ("UnclippedPPO", "num_minibatches=2 update_epochs=2 gae_lambda=0.5 learning_rate=0.1"),
    ],
)
def test_an_option_that_is_read_is_accepted(name, options):
    (job,) = plan_plugin(name, " ".join(f"agent.{option}" for option in options.split()))
    assert len(job.overrides) >= len(options.split())


def test_an_inherited_default_does_not_count_as_set():
    (job,) = plan_plugin("OwnUpdate", "")
    assert job.config["agent"]["n"] > 1
