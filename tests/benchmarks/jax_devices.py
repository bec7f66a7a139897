"""Divides a JAX simulation's replicates among all cores."""

import os

import numpy as np

CORE_COUNT = os.process_cpu_count()
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CORE_COUNT}"


def compile_parallel(simulate):
    """Return a function that runs `simulate(key)` on every core, and averages the results."""
    import jax

    mapped = jax.pmap(simulate)
    return lambda: np.asarray(mapped(jax.random.split(jax.random.key(0), CORE_COUNT))).mean(axis=0)
