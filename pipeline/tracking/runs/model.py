"""The best replicate's network as an MLflow model, which loads without this package."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from pipeline.agents.neural import network
from pipeline.agents.neural.export import extract_weights, serialize_policy
from pipeline.agents.neural.neural_agent import NeuralAgent
from pipeline.agents.neural.spaces import select_spaces
from pipeline.core.arrays import Array
from pipeline.core.environment import Environment
from pipeline.tracking.runs.model_files import describe_tensor, write_model_directory


@dataclass(frozen=True)
class Model:
    """A policy and its signature.

    Attributes:
        arrays: What `network.Policy` reads.
        observation_shape: Of each row that `predict` takes.
    """

    arrays: dict[str, Array]
    observation_shape: tuple[int, ...]
    has_action_masks: bool

    @classmethod
    def from_learned(
        cls, learned: Mapping[str, Array], env: Environment, agent: NeuralAgent
    ) -> Self:
        spaces = select_spaces(env)
        agent = agent.bind_attributes(spaces=spaces)
        arrays = serialize_policy(agent, extract_weights(agent, learned)) | _describe_actions(env)
        space: Any = getattr(env, "observation_space", None)
        if spaces.has_numbered_states or _get_space_kind(space) == "Discrete":
            arrays["first_state"] = np.array(getattr(space, "start", 0))
            shape: tuple[int, ...] = ()
        elif _get_space_kind(space) == "Box":
            shape = space.shape
        else:
            shape = (spaces.feature_count,)
        return cls(arrays, shape, spaces.has_action_masks)

    def save(self, path: Path) -> None:
        arrays, source = self.arrays, Path(network.__file__).read_bytes()
        action = arrays["action_low"] if "action_low" in arrays else arrays["actions"][0]
        # MLflow would refuse every input type and dtype but the declared one, so the policy checks.
        arrays = arrays | {"observation_shape": np.array(self.observation_shape, np.int64)}
        signature = {"outputs": describe_tensor(action)}
        if self.has_action_masks:
            default = [True] * int(arrays["action_count"])
            mask = {"name": "action_mask", "type": "boolean", "default": default, "shape": [-1]}
            signature["params"] = [mask]
        # Python imports a name once, so models with different loader code need different names.
        module = f"rl_testbed_policy_{zlib.crc32(source):08x}"
        packages = ["numpy", "tensorflow"] if "graph" in arrays else ["numpy"]
        write_model_directory(path, (module, source), arrays, signature, packages)


def _get_space_kind(space: Any) -> str | None:
    if space is None:
        return None
    from gymnasium.spaces import Box, Discrete

    return "Discrete" if isinstance(space, Discrete) else "Box" if isinstance(space, Box) else None


def _describe_actions(env: Environment) -> dict[str, Array]:
    """Return a Box's bounds, or the environment's action for each output index."""
    space: Any = getattr(env, "action_space", None)
    if not env.actions:
        return {"action_low": space.low, "action_high": space.high}
    if space is None or space.shape is None:  # a Tuple or Dict has no array form
        return {"actions": np.arange(env.actions)}
    from pipeline.envs.gym.indexing import create_indexer

    indexer: Any = create_indexer(space)
    return {"actions": np.array([indexer.decode(index) for index in range(env.actions)], np.int64)}
