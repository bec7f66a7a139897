"""LinUCB peers for peers.py: env=linear_bandit and agent=lin_ucb, with their default options."""

import numpy as np
from jax_devices import CORE_COUNT, compile_parallel

ARMS, DIMENSIONS = 10, 10


def time_mabwiser(steps):
    from mabwiser.mab import MAB, LearningPolicy

    def run():
        rng, rewards = np.random.default_rng(0), []
        weights = rng.standard_normal((ARMS, DIMENSIONS)) / DIMENSIONS**0.5
        agent = MAB(list(range(ARMS)), LearningPolicy.LinUCB(alpha=1, l2_lambda=1))
        agent.fit([0], [0], np.zeros((1, DIMENSIONS)))  # required first; it changes no model
        for _ in range(int(steps)):
            context = rng.standard_normal((1, DIMENSIONS))
            arm = agent.predict(context)
            rewards.append(weights[arm] @ context[0] + rng.standard_normal())
            agent.partial_fit([arm], rewards[-1:], context)
        return len(rewards), np.mean(rewards)

    return run


def time_jax_lin_ucb(replicates, steps, arms=ARMS, dimensions=DIMENSIONS):
    """Sherman-Morrison updates in float32, scanned over steps, for all replicates at once.

    The update is scattered into the pulled arm. A masked update, with the replicate as the last
    axis, is several times slower.
    """
    import jax
    import jax.numpy as jnp

    size, steps = int(replicates) // CORE_COUNT, int(steps)
    arms, dimensions, rows = int(arms), int(dimensions), np.arange(size)

    def advance_replicates(weights, inverses, estimates, draws):
        context, noise = draws[:-1].T, draws[-1]
        gains = jnp.einsum("raij,rj->rai", inverses, context)
        variances = jnp.einsum("rai,ri->ra", gains, context)
        predictions = jnp.einsum("rai,ri->ra", estimates, context)
        means = jnp.einsum("rai,ri->ra", weights, context)
        pulled = rows, (predictions + jnp.sqrt(variances)).argmax(axis=1)
        gain, reward = gains[pulled], means[pulled] + noise
        scaled = gain / (1 + variances[pulled])[:, None]
        flags = {"unique_indices": True, "indices_are_sorted": True, "mode": "promise_in_bounds"}
        inverses = inverses.at[pulled].add(-scaled[:, :, None] * gain[:, None], **flags)
        change = scaled * (reward - predictions[pulled])[:, None]
        estimates = estimates.at[pulled].add(change, **flags)
        return inverses, estimates, reward, means.max(axis=1) - means[pulled]

    def simulate_replicates(key):
        weights = jax.random.normal(key, (size, arms, dimensions)) / dimensions**0.5
        inverses = jnp.broadcast_to(jnp.eye(dimensions), (*weights.shape, dimensions))

        def scan_step(loop_state, key):
            draws = jax.random.normal(key, (dimensions + 1, size))
            *loop_state, reward, regret = advance_replicates(weights, *loop_state, draws)
            return loop_state, (reward.mean(), regret.mean())

        keys = jax.random.split(jax.random.fold_in(key, 1), steps)
        return jax.lax.scan(scan_step, [inverses, jnp.zeros_like(weights)], keys)[1][0]

    run = compile_parallel(simulate_replicates)
    return lambda: (int(replicates) * steps, float(run().mean()))
