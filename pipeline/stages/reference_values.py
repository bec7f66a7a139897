"""The returns of the best and the random policy, which depend on the task alone."""

import json

from pipeline.config.schema.run_config import RunConfig
from pipeline.core.arrays import Array
from pipeline.core.components import is_plugin
from pipeline.core.environment import Environment
from pipeline.simulation.evaluation.exact import (
    ExpectedModel,
    compute_optimum,
    compute_random_value,
)
from pipeline.simulation.evaluation.random_policy import estimate_random_value

_random_values: dict[str, float | None] = {}


def compute_reference_values(
    config: RunConfig, env: Environment, model: ExpectedModel | None
) -> tuple[dict[str, float], dict[str, Array]]:
    """Return the scalars that are known for this task, and arrays for learned.npz."""
    key = json.dumps(config.env.as_dict(), sort_keys=True, default=str)
    is_cached = key in _random_values and not is_plugin(env) and env.is_reproducible
    if model:
        optimum, action_values = compute_optimum(model)
        cached_value = _random_values[key] if is_cached else None
        _random_values[key] = value = (
            compute_random_value(model) if cached_value is None else cached_value
        )
        return {"optimal_value": optimum, "random_value": value}, {"optimal_values": action_values}
    if env.random_value is not None or env.is_bandit:
        _random_values[key] = env.random_value
    elif not is_cached:
        _random_values[key] = estimate_random_value(env)
    values = {
        "optimal_value": env.optimal_value,
        "reference_value": env.reference_value,
        "random_value": _random_values[key],
    }
    return {name: float(value) for name, value in values.items() if value is not None}, {}
