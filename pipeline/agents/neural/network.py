"""Multilayer perceptrons for NumPy arrays and tensors alike, and the logged model's loader.

Logged models carry a copy of this file, so it imports nothing from `pipeline`.
"""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Tensor = Any  # a TensorFlow tensor, or a NumPy array
Array = NDArray[Any]


def apply_layers(
    weights: Mapping[str, Tensor], inputs: Tensor, activation: str, prefix: str, xp: ModuleType
) -> Tensor:
    """Map [..., batch, feature] to [..., batch, output].

    Args:
        weights: Layer i has `PREFIXkernel_i` [..., input, output], and optionally `PREFIXbias_i`.
        activation: "relu" or "tanh", applied between layers.
        xp: The array namespace.
    """
    layer = 0
    while f"{prefix}kernel_{layer}" in weights:
        if layer and activation == "tanh":
            inputs = xp.tanh(inputs)
        elif layer:
            inputs = xp.maximum(inputs, xp.zeros_like(inputs))
        inputs = inputs @ weights[f"{prefix}kernel_{layer}"]
        if f"{prefix}bias_{layer}" in weights:
            inputs = inputs + weights[f"{prefix}bias_{layer}"]
        layer += 1
    return inputs


class Policy:
    """One trained network as a greedy policy over an environment's own observations."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = dict(arrays)
        self._graph = _load_graph(arrays["graph"].tobytes()) if "graph" in arrays else None

    def compute_outputs(self, observations: ArrayLike) -> Tensor:
        """Return the network's outputs [batch, action]."""
        arrays = self._arrays
        observations = _convert_observations(observations, tuple(arrays["observation_shape"]))
        feature_count = int(arrays["feature_count"])
        if "first_state" in arrays:
            states = observations.reshape(-1, 1) - arrays["first_state"]
            observations = states == np.arange(feature_count)
            if not observations.any(axis=1).all():
                raise ValueError("An observation is not one of the environment's states.")
        features = observations.reshape(-1, feature_count).astype(np.float32)
        if self._graph:
            return np.stack([self._graph(row) for row in features])
        outputs = apply_layers(arrays, features, str(arrays["activation"]), "", np)
        # A dueling head's last output is the state value, which does not affect the choice.
        return outputs[:, : int(arrays["action_count"])]

    def predict(
        self, observations: ArrayLike, params: Mapping[str, ArrayLike] | None = None
    ) -> Tensor:
        """Return the greedy actions. `params["action_mask"]` flags the available ones."""
        arrays, outputs = self._arrays, self.compute_outputs(observations)
        if "action_low" in arrays:
            low, high = arrays["action_low"], arrays["action_high"]
            return np.clip(outputs.reshape(-1, *low.shape), low, high).astype(low.dtype)
        if params and "action_mask" in params:
            mask = np.reshape(params["action_mask"], (-1, outputs.shape[1]))
            outputs = np.where(mask, outputs, -np.inf)
        return arrays["actions"][outputs.argmax(axis=1)]


def _convert_observations(observations: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Return a batch as numbers. Each row has `shape`, or is flat, as in a DataFrame."""
    batch = np.asarray(observations)
    if batch.dtype == object:  # a DataFrame of mixed or nullable columns, or of one array a row
        batch = np.array(batch.tolist())
    if batch.dtype.kind not in "biuf":
        raise ValueError(f"Observations must be real numbers, not {batch.dtype}.")
    size = int(np.prod(shape))
    if not batch.ndim or batch.shape[1:] not in (shape, (size,), (1, *shape), (1, size)):
        expected = ", ".join(["batch", *map(str, shape)])
        raise ValueError(f"Observations must have the shape ({expected}), not {batch.shape}.")
    return batch.astype(np.float64)


def _load_graph(serialized: bytes) -> Callable[[Array], Array]:
    """Return the function from [feature] to [action] that a plug-in's network was traced to."""
    import tensorflow as tf

    graph = tf.compat.v1.GraphDef.FromString(serialized)

    def run_graph(features: Tensor) -> Tensor:
        return tf.graph_util.import_graph_def(graph, {"features:0": features}, ["outputs:0"])[0]

    function = tf.function(run_graph, autograph=False)
    return lambda features: function(features).numpy()


def _load_pyfunc(path: str) -> Policy:
    """The entry point that `mlflow.pyfunc.load_model` calls."""
    with np.load(path) as arrays:
        return Policy(arrays)
