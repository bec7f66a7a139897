"""Tabular and tile-coded control in JAX, scanned over steps with automatic resets."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

TASKS = {"4x4": "FrozenLake-v1", "8x8": "FrozenLake8x8-v1", "taxi": "Taxi-v4"}


def select_actions(values, epsilon, uniforms):
    """Epsilon-greedy with uniform ties, for values [replicate, action]."""
    candidates = (values == values.max(axis=1, keepdims=True)) | (uniforms[0] < epsilon)[:, None]
    ranks = candidates @ np.tri(values.shape[1], dtype=np.float32).T
    return (ranks[:, :-1] <= uniforms[1][:, None] * ranks[:, -1:]).sum(axis=1)


def create_table_simulation(agent, task, size, steps):
    """Return a function from a key to the mean return of an episode."""
    env = gymnasium.make(TASKS[task])
    source, limit, rows = env.unwrapped, env.spec.max_episode_steps, np.arange(size)
    branch_count = len(source.P[0][0])
    padded = [
        [(b * branch_count)[:branch_count] for b in row.values()] for row in source.P.values()
    ]
    table, starts = jnp.array(padded, np.float32), jnp.flatnonzero(source.initial_state_distrib)
    shape = size, *table.shape[:2]

    def add_error(q, state, action, error):
        return q.at[rows, state, action].add(0.1 * error, unique_indices=True)

    def apply_backup(q, state, action, reward, next_state, discount):
        target = reward + discount * q[rows, next_state].max(axis=1)
        return add_error(q, state, action, target - q[rows, state, action])

    def update_tables(q, extra, step, next_action, uniforms, time):
        """`extra` is the second table, the traces, or the past steps of Dyna-Q."""
        state, action, reward, next_state, discount = step
        if agent in ("q_learning", "dyna_q"):
            q = apply_backup(q, *step)
            if agent == "dyna_q":
                extra = extra.at[time].set(jnp.stack(step, axis=1))
                for uniform in uniforms:
                    s, a, r, n, d = extra[(uniform * (time + 1)).astype(int), rows].T
                    q = apply_backup(q, s.astype(int), a.astype(int), r, n.astype(int), d)
            return q, extra
        next_values = q[rows, next_state]
        if agent == "double_q":
            is_first, other = uniforms[0] < 0.5, extra[rows, next_state]
            best = jnp.where(is_first[:, None], next_values, other).argmax(axis=1)
            target = (
                reward + discount * jnp.where(is_first[:, None], other, next_values)[rows, best]
            )
            return tuple(
                add_error(t, state, action, mask * (target - t[rows, state, action]))
                for t, mask in ((q, is_first), (extra, ~is_first))
            )
        next_value = next_values[rows, next_action]
        if agent == "expected_sarsa":
            next_value = 0.9 * next_values.max(axis=1) + 0.1 * next_values.mean(axis=1)
        error = reward + discount * next_value - q[rows, state, action]
        if agent != "sarsa_lambda":
            return add_error(q, state, action, error), extra
        extra = extra.at[rows, state, action].set(1)
        return q + 0.1 * error[:, None, None] * extra, extra * (0.8 * discount)[:, None, None]

    def take_step(loop_state, inputs):
        (q, extra, state, action, length), (key, time) = loop_state, inputs
        uniforms = jax.random.uniform(key, (3 + {"double_q": 1, "dyna_q": 5}.get(agent, 0), size))
        branch = (uniforms[2] * branch_count).astype(int)
        _, next_state, reward, terminated = table[state, action, branch].T
        next_state = next_state.astype(int)
        ended = (terminated > 0) | (length + 1 >= limit)
        start = jnp.where(ended, starts[(uniforms[2] * len(starts)).astype(int)], next_state)
        values = q[rows, start] + (extra[rows, start] if agent == "double_q" else 0)
        next_action = select_actions(values, 0.1, uniforms)
        step = state, action, reward, next_state, 0.99 * (1 - terminated)
        q, extra = update_tables(q, extra, step, next_action, uniforms[3:], time)
        loop_state = q, extra, start, next_action, jnp.where(ended, 0, length + 1)
        return loop_state, (reward.sum(), ended.sum())

    def simulate_replicates(key):
        extra_shapes = {"double_q": shape, "sarsa_lambda": shape, "dyna_q": (steps, size, 5)}
        zeros, extra = jnp.zeros(size, int), jnp.zeros(extra_shapes.get(agent, ()))
        first = jnp.zeros(shape), extra, zeros + starts[0], zeros, zeros
        inputs = jax.random.split(key, steps), jnp.arange(steps)
        rewards, episodes = jax.lax.scan(take_step, first, inputs)[1]
        return rewards.sum() / episodes.sum()

    return simulate_replicates


def create_tile_simulation(agent, size, steps):
    """Mountain car with 8 tilings of 8 x 8 tiles, greedy, at a step size of 0.5 / 8."""
    tilings, rows = np.arange(8), np.arange(size)[:, None]

    def find_tiles(position, speed):
        x = ((position[:, None] + 1.2) * (8 / 1.8) + tilings / 8).astype(int)
        y = ((speed[:, None] + 0.07) * (8 / 0.14) + 3 * tilings % 8 / 8).astype(int)
        return (tilings * 9 + x) * 9 + y

    def take_step(loop_state, key):
        weights, position, speed, tiles, action, length = loop_state
        uniforms = jax.random.uniform(key, (2, size))
        speed = jnp.clip(speed + (action - 1) * 0.001 - jnp.cos(3 * position) * 0.0025, -0.07, 0.07)
        position = jnp.clip(position + speed, -1.2, 0.6)
        terminated = position >= 0.5
        ended = terminated | (length + 1 >= 200)
        speed = jnp.where(ended | ((position == -1.2) & (speed < 0)), 0, speed)
        position = jnp.where(ended, uniforms[0] * 0.2 - 0.6, position)
        next_tiles = find_tiles(position, speed)
        values = weights[rows, next_tiles].sum(axis=1)
        next_action = select_actions(values, 0, uniforms)
        next_value = values.max(axis=1) if agent == "linear_q" else values[rows[:, 0], next_action]
        active = rows, tiles, action[:, None]
        error = -1 + ~terminated * next_value - weights[active].sum(axis=1)
        weights = weights.at[active].add(error[:, None] / 16, unique_indices=True)
        length = jnp.where(ended, 0, length + 1)
        return (weights, position, speed, next_tiles, next_action, length), ended.sum()

    def simulate_replicates(key):
        position, speed, zeros = jnp.zeros(size) - 0.5, jnp.zeros(size), jnp.zeros(size, int)
        first = jnp.zeros((size, 8 * 81, 3)), position, speed, find_tiles(position, speed)
        episodes = jax.lax.scan(take_step, (*first, zeros, zeros), jax.random.split(key, steps))[1]
        return -size * steps / episodes.sum()

    return simulate_replicates
