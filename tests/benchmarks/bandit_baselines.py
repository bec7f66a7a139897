"""The bandit agents as a skilled user would vectorise them, written once for NumPy and JAX.

Both compute what our aggregation does: each step's mean and spread of reward, optimal action
and regret, and each replicate's total reward.
"""

import numpy as np

ARMS = 10


def _select_actions(agent, xp, draw_samples, values, counts, t):
    """An action for every replicate, and the softmax shares where the agent has them."""
    size = len(values)
    if agent in ("epsilon_greedy", "optimistic"):
        # Ties occur only among untried arms, which are exchangeable, so plain argmax will do.
        greedy = values.argmax(axis=1)
        if agent == "optimistic":
            return greedy, None
        u = draw_samples("uniform", size)  # one draw decides both whether and where to explore
        return xp.where(u < 0.1, (u * 10 * ARMS).astype(greedy.dtype), greedy), None
    if agent in ("softmax", "gradient"):
        logits = values / 0.2 if agent == "softmax" else values
        weights = xp.exp(logits - logits.max(axis=1, keepdims=True))
        shares = weights / weights.sum(axis=1, keepdims=True)
        below = (
            shares @ np.tri(ARMS, dtype=shares.dtype).T[:, :-1]
            <= draw_samples("uniform", size)[:, None]
        )
        return below.sum(axis=1), shares
    if agent == "ucb":
        return (values + 2 * xp.sqrt(xp.log(t + 2.0) / (counts + 1e-12))).argmax(axis=1), None
    if agent == "thompson":
        noise = draw_samples("normal", values.shape)
        return ((values * counts + noise * xp.sqrt(counts + 1)) / (counts + 1)).argmax(axis=1), None
    if agent == "beta_thompson":
        return draw_samples("beta", 1 + values * counts, 1 + (1 - values) * counts).argmax(
            axis=1
        ), None
    if agent == "kl_ucb":
        p, budget = xp.clip(values, 1e-6, 1 - 1e-6), xp.log(t + 2.0) / (counts + 1e-9)
        q = xp.minimum(p + xp.sqrt(budget / 2), 1 - 1e-7)
        for _ in range(5):  # Newton's method from Pinsker's bound
            excess = p * xp.log(p / q) + (1 - p) * xp.log((1 - p) / (1 - q)) - budget
            q = xp.clip(q - excess * q * (1 - q) / (q - p), p + 1e-7, 1 - 1e-7)
        return q.argmax(axis=1), None
    return (draw_samples("uniform", size) * ARMS).astype(int), None


def _take_step(agent, xp, draw_samples, means, best, state, t):
    values, counts, total, regret = state
    action, shares = _select_actions(agent, xp, draw_samples, values, counts, t)
    where = np.arange(len(means)), action
    mean = means[where]
    binary = agent in ("beta_thompson", "kl_ucb")
    reward = (
        1.0 * (draw_samples("uniform", len(mean)) < mean)
        if binary
        else mean + draw_samples("normal", len(mean))
    )
    total, regret = total + reward, regret + best - mean

    def add_amounts(table, amounts):
        if xp is not np:
            return table + (action[:, None] == np.arange(ARMS)) * amounts[:, None]
        table[where] += amounts
        return table

    if agent == "gradient":
        change = 0.1 * (reward - total / (t + 1))
        values = add_amounts(values - change[:, None] * shares, change)
    else:
        counts = add_amounts(counts, xp.ones_like(reward))
        values = add_amounts(
            values, (reward - values[where]) * (0.1 if agent == "optimistic" else 1 / counts[where])
        )
    curves = reward.mean(), reward.std(), (mean == best).mean(), regret.mean(), regret.std()
    return (values, counts, total, regret), curves


def _create_state(agent, xp, draw_samples, replicates):
    shape = replicates, ARMS
    means = draw_samples("uniform" if agent in ("beta_thompson", "kl_ucb") else "normal", shape)
    values = xp.zeros(shape) + (5 if agent == "optimistic" else 0)
    return (
        means,
        means.max(axis=1),
        (values, xp.zeros(shape), xp.zeros(replicates), xp.zeros(replicates)),
    )


def simulate_numpy(agent, replicates, steps):
    rng = np.random.Generator(np.random.SFC64(0))
    samplers = {"uniform": rng.random, "normal": rng.standard_normal, "beta": rng.beta}

    def draw_samples(kind, *arguments):
        return samplers[kind](*arguments)

    means, best, state = _create_state(agent, np, draw_samples, replicates)
    curves = np.empty((steps, 5))
    for t in range(steps):
        state, curves[t] = _take_step(agent, np, draw_samples, means, best, state, t)
    return curves


def create_jax_simulation(agent, replicates, steps):
    """Return a function from a key to the curves."""
    import jax
    import jax.numpy as jnp

    def create_sampler(key):
        keys = iter(jax.random.split(key, 2))

        def draw_samples(kind, *arguments):
            if kind != "beta":
                arguments = [np.atleast_1d(arguments[0]).tolist()]
            return getattr(jax.random, kind)(next(keys), *arguments)

        return draw_samples

    def simulate_replicates(key):
        means, best, state = _create_state(agent, jnp, create_sampler(key), replicates)

        def step(state, t):
            return _take_step(
                agent, jnp, create_sampler(jax.random.fold_in(key, t + 7)), means, best, state, t
            )

        return jnp.stack(jax.lax.scan(step, state, jnp.arange(steps))[1], axis=1)

    return simulate_replicates
