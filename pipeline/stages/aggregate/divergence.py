"""Reports NaN or infinite results, with the options that probably caused them."""

import numpy as np

from pipeline.config.schema.run_config import RunConfig
from pipeline.core.arrays import Array
from pipeline.core.errors import DivergenceError


def check_finite(config: RunConfig, description: str, *arrays: Array) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise create_divergence_error(config, f"{description} became NaN or infinite")


def create_divergence_error(config: RunConfig, cause: str) -> DivergenceError:
    options = {f"env.{key}": value for key, value in config.env.options.items()}
    options |= {f"agent.{key}": value for key, value in config.agent.options.items()}
    huge = [key for key, value in options.items() if isinstance(value, float) and abs(value) > 1e30]
    rates = [key for key in ("agent.learning_rate", "agent.step_size") if options.get(key)]
    suspects = " or ".join(f"{key}={options[key]}" for key in huge or rates)
    advice = f"Try a value below {suspects}." if suspects else "Check the options of env and agent."
    return DivergenceError(f"The run diverged: {cause}. {advice}")
