"""Initializes and applies a stack of multilayer perceptrons, one for each replicate."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from pipeline.agents.neural.lazy_tensorflow import Tensor, get_namespace, tf
from pipeline.agents.neural.network import apply_layers
from pipeline.core.arrays import Array, Random

type Weights = dict[str, Tensor]

HiddenSizes = Annotated[list[Annotated[int, Field(ge=1, le=4096)]], Field(max_length=8)]
Activation = Literal["relu", "tanh"]
Initializer = Literal["small_uniform", "fan_in_uniform", "orthogonal"]


class OneHot(NamedTuple):
    """State indices [replicate, batch] as one-hot inputs. A product with them selects rows."""

    states: Tensor

    def __matmul__(self, kernel: Tensor) -> Tensor:
        if isinstance(kernel, np.ndarray):
            return kernel[np.arange(len(kernel))[:, None], self.states]

        def select_rows(kernel: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
            # The gradient of `gather` is a scatter, which XLA does not fuse into its loop.
            inputs = tf.one_hot(self.states, kernel.shape[1], axis=1)
            return tf.gather(kernel, self.states, batch_dims=1), lambda upstream: inputs @ upstream

        return tf.custom_gradient(select_rows)(kernel)


def initialize_mlp(
    sizes: Sequence[int],
    rng: Random,
    initializer: Initializer = "fan_in_uniform",
    bias: bool = True,
    output_gain: float = 1.0,
    prefix: str = "",
) -> dict[str, Array]:
    """Return one replicate's `PREFIXkernel_i` [input, output] and `PREFIXbias_i` [1, output].

    Args:
        sizes: The widths of the input, the hidden layers and the output.
        output_gain: Scales the last kernel of an orthogonal initialization.
    """
    weights = {}
    for layer, (input_count, output_count) in enumerate(itertools.pairwise(sizes)):
        shapes = {"kernel": (input_count, output_count)} | (
            {"bias": (1, output_count)} if bias else {}
        )
        bound = 1 / math.sqrt(input_count)
        low, high = (0, 0.01) if initializer == "small_uniform" else (-bound, bound)
        gain = output_gain if layer == len(sizes) - 2 else math.sqrt(2)
        for kind, shape in shapes.items():
            if initializer != "orthogonal":
                values = rng.uniform(low, high, shape)
            else:
                values = (
                    gain * _sample_orthogonal(shape, rng) if kind == "kernel" else np.zeros(shape)
                )
            weights[f"{prefix}{kind}_{layer}"] = values.astype(np.float32)
    return weights


def _sample_orthogonal(shape: tuple[int, int], rng: Random) -> Array:
    """Return a uniformly random matrix with orthonormal rows or columns (Saxe et al., 2014)."""
    q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
    matrix: Array = q * np.sign(np.diag(r))
    return matrix if shape[0] >= shape[1] else matrix.T


def apply_mlp(
    weights: Weights, features: Tensor, activation: Activation = "relu", prefix: str = ""
) -> Tensor:
    """Map features [replicate, batch, feature] to outputs [replicate, batch, output]."""
    xp = get_namespace(weights[f"{prefix}kernel_0"])
    return apply_layers(weights, features, activation, prefix, xp)
