"""The updates of DQN and PPO against independent implementations. They run eagerly."""

import numpy as np
import pytest

from pipeline.agents.neural.lazy_tensorflow import tf
from pipeline.agents.neural.mlp import initialize_mlp
from pipeline.agents.neural.rollout import Rollout
from pipeline.agents.neural.spaces import select_spaces
from pipeline.core.errors import InputError
from tests.helpers import compose_config


def create_agent(line, replicate_count=1, **scheduled_values):
    """Return an agent as a driver binds it, and its initial state."""
    plan, rng = compose_config(line).create_plan(), np.random.default_rng(0)
    schedules = {name: tf.fill([replicate_count], v) for name, v in scheduled_values.items()}
    agent = plan.agent.bind_attributes(spaces=select_spaces(plan.env), **schedules)
    weights = [agent.initialize_weights(rng) for _ in range(replicate_count)]
    stacked = {name: tf.stack([own[name] for own in weights]) for name in weights[0]}
    return agent, agent.initialize_state(stacked)


def create_rollout(*fields):
    return Rollout(*(tf.constant(np.float32(field)) for field in fields))


def sample_cartpole_rollout(rng, step_count):
    terminated, actions = rng.integers(2, size=(2, 2, step_count))
    observations = rng.normal(0, 2, (2, 2, step_count, 4))
    rewards = rng.normal(0, 2, (2, step_count))
    return create_rollout(rewards, terminated, terminated, actions, *observations)


def create_keras_model(weights, activation, prefix=""):
    """Return replicate 1 of a stack with three layers."""
    arrays = [weights[f"{prefix}{kind}_{i}"][1] for i in range(3) for kind in ("kernel", "bias")]
    layers = [
        tf.keras.layers.Dense(bias.shape[1], function)
        for bias, function in zip(arrays[1::2], (activation, activation, None), strict=True)
    ]
    model = tf.keras.Sequential([tf.keras.Input((4,)), *layers])
    model.set_weights([np.reshape(a, w.shape) for a, w in zip(arrays, model.weights, strict=True)])
    return model


def assert_equal_weights(weights, model, activation, prefix=""):
    actual = create_keras_model(weights, activation, prefix).get_weights()
    for own, expected in zip(actual, model.get_weights(), strict=True):
        np.testing.assert_allclose(own, expected, atol=5e-6)


def test_the_linear_network_is_q_learning_at_twice_its_learning_rate():
    agent, state = create_agent("env=frozenlake agent=q_network", learning_rate=0.1)
    table, rng = np.float64(state["weights"]["kernel_0"][0]), np.random.default_rng(0)
    for _ in range(60):
        source, action, successor = rng.integers(4, size=3)
        reward, terminated = rng.normal(), rng.random() < 0.2
        target = reward + 0.99 * (1 - terminated) * table[successor].max()
        table[source, action] += 0.2 * (target - table[source, action])
        scalars = ([[value]] for value in (reward, terminated, 1, action))
        state, _ = agent.update_state(
            state, create_rollout(*scalars, [[[source]]], [[[successor]]]), None
        )
    np.testing.assert_allclose(state["weights"]["kernel_0"][0], table, atol=1e-6)


@pytest.mark.parametrize("double", [False, True])
def test_a_dqn_update_equals_that_of_a_keras_model(double):
    line = f"env=gym agent.n=1 agent.hidden=[6,5] agent.double={double} agent.max_gradient_norm=0.3"
    line += " agent.loss=huber agent.replay_size=0 agent.train_every=32 agent.warmup_steps=0"
    agent, state = create_agent(line, 2, learning_rate=0.01)
    state["target_weights"] = {name: -2 * w for name, w in state["weights"].items()}
    online, target = (create_keras_model(state[k], "relu") for k in ("weights", "target_weights"))
    optimizer, rng = tf.keras.optimizers.Adam(0.01, global_clipnorm=0.3), np.random.default_rng(0)
    for _ in range(3):
        rollout = sample_cartpole_rollout(rng, 32)
        rewards, terminated, _, actions, sources, successors = (f[1].numpy() for f in rollout[:6])
        next_actions = np.argmax((online if double else target)(successors), axis=1)
        next_values = target(successors).numpy()[np.arange(32), next_actions]
        targets = rewards + 0.99 * (1 - terminated) * next_values
        with tf.GradientTape() as tape:
            values = tf.gather(online(sources), actions.astype(int), batch_dims=1)
            loss = tf.keras.losses.Huber()(targets[:, None], values[:, None])
        optimizer.apply(tape.gradient(loss, online.weights), online.weights)
        state, metrics = agent.update_state(state, rollout, None)
        assert float(metrics["loss"][1]) == pytest.approx(float(loss), rel=1e-5)
        assert float(metrics["td_error"][1]) == pytest.approx(
            np.abs(targets - values).mean(), rel=1e-5
        )
    assert_equal_weights(state["weights"], online, "relu")


def test_an_a2c_update_is_the_policy_gradient_with_a_baseline():
    line = "env=cartpole agent=a2c agent.hidden=[6,5] agent.num_steps=8 agent.discount=0.9"
    agent, state = create_agent(line, 2, learning_rate=0.01, clip_coef=0.2, ent_coef=0.1)
    actor, critic = (create_keras_model(state["weights"], "tanh", p) for p in ("", "critic_"))
    rng = np.random.default_rng(0)
    rollout = sample_cartpole_rollout(rng, 8)
    successors = tf.concat([rollout.observations[:, 1:], rollout.next_observations[:, -1:]], 1)
    rollout = rollout._replace(next_observations=successors)
    rewards, terminated, _, actions, sources, successors = (f[1].numpy() for f in rollout[:6])
    returns, later_return = np.zeros(8, np.float32), critic(successors).numpy()[-1, 0]
    for step in reversed(range(8)):
        returns[step] = later_return = rewards[step] + 0.9 * (1 - terminated[step]) * later_return
    with tf.GradientTape() as tape:
        log_policy, errors = tf.nn.log_softmax(actor(sources)), returns - critic(sources)[:, 0]
        entropy = -tf.reduce_mean(tf.reduce_sum(tf.exp(log_policy) * log_policy, axis=1))
        scores = tf.gather(log_policy, actions.astype(int), batch_dims=1)
        loss = tf.reduce_mean(-scores * tf.stop_gradient(errors) + 0.25 * errors**2) - 0.1 * entropy
    variables = actor.weights + critic.weights
    optimizer = tf.keras.optimizers.Adam(0.01, epsilon=1e-5, global_clipnorm=0.5)
    optimizer.apply(tape.gradient(loss, variables), variables)
    state, metrics = agent.update_state(
        state, rollout, tf.constant(agent.sample_update_noise(rng, 2))
    )
    assert_equal_weights(state["weights"], actor, "tanh")
    assert_equal_weights(state["weights"], critic, "tanh", "critic_")
    assert float(metrics["entropy"][1]) == pytest.approx(float(entropy), rel=1e-5)
    assert float(metrics["approx_kl"][1]) == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("double", [False, True])
def test_targets_skip_masked_actions_and_a_dueling_head_centers_advantages(double):
    line = f"env=cartpole agent.hidden=[] agent.bias=false agent.dueling=true agent.double={double}"
    agent, _ = create_agent(line)
    weights = {"kernel_0": tf.constant([[[1.0, 5, 10]]])}
    observations = [[[1], [1]]]
    assert agent.compute_outputs(weights, np.float32(observations)).numpy()[0, 0].tolist() == [
        8,
        12,
    ]
    zeros, masks = [[0, 0]], [[[1, 0], [1, 1]]]
    batch = create_rollout([[1, 1]], zeros, zeros, zeros, observations, observations, masks, masks)
    assert agent.compute_targets(
        {"weights": weights, "target_weights": weights}, batch, 0.5
    ).numpy().tolist() == [[5, 7]]


def test_orthogonal_kernels_have_their_gains():
    weights = initialize_mlp((3, 8, 2), np.random.default_rng(0), "orthogonal", output_gain=0.1)
    first, last = weights["kernel_0"], weights["kernel_1"]
    np.testing.assert_allclose(first @ first.T, 2 * np.eye(3), atol=1e-6)
    np.testing.assert_allclose(last.T @ last, 0.01 * np.eye(2), atol=1e-6)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("env=cartpole agent=ppo agent.num_minibatches=5", r"divisor of agent.num_steps \(512\)"),
        ("env=cartpole agent=a2c agent.num_steps=1 agent.norm_adv=true", "has one step"),
        ("env=cartpole agent=a2c agent.clip_coef=0.1", "never clips"),
        ("env=cartpole agent.huber_delta=5", "agent.loss=huber"),
        ("env=frozenlake agent=q_network agent.n=3", r"at most agent.train_every \(1\)"),
        ("env=frozenlake agent=q_network agent.activation=tanh", "agent.hidden is empty"),
        ("env=gym env.id=Pendulum-v1", "needs discrete actions.*ppo"),
        ("agent=ppo", "bandit"),
    ],
)
def test_an_option_that_cannot_take_effect_is_refused(line, message):
    with pytest.raises(InputError, match=message):
        compose_config(line)


def test_the_defaults_of_dqn_do_not_depend_on_the_environment():
    assert compose_config("env=cartpole").agent == compose_config("env=gym").agent


def test_the_default_return_length_allows_learning_without_replay():
    config = compose_config("env=cartpole agent.replay_size=0 agent.batch_size=4")
    assert config.agent.options["n"] > config.agent.options["train_every"]
