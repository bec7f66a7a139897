"""Finds what an environment does not declare, by one reset and step of a disposable instance."""

from dataclasses import dataclass

import numpy as np

from pipeline.core.components import Options
from pipeline.envs.gym.adapter import GymnasiumAdapter, get_space
from pipeline.envs.gym.api_checks import GymnasiumApiError, insert_length_checks
from pipeline.envs.gym.factory import GymnasiumEnv, make_env
from pipeline.envs.gym.flattening import get_vector_size
from pipeline.envs.gym.indexing import Element
from pipeline.envs.gym.seeding import get_global_state, preserve_global_state

# NumPy's legacy generators take 32 bits, and a C `int` takes 31.
_FULL_SEED_BITS, _LEGACY_SEED_BITS = 63, 31


@dataclass
class Probe:
    """The outcome of one trial.

    Attributes:
        adapter: The closed instance, for its spaces and wrappers.
        completed_calls: How many of `reset` and `step` returned.
    """

    adapter: GymnasiumAdapter
    seed_bits: int
    completed_calls: int = 0
    has_action_mask: bool = False
    info_keys: tuple[str, ...] = ()  # of the step
    uses_global_generators: bool = False


def probe_env(env_id: str, kwargs: Options, read_masks: bool) -> Probe:
    """Return the trial with the full seed, unless a shorter seed completes more calls.

    Raises GymnasiumApiError. The environment's own exceptions are left for the run to report,
    since the run may never take the action that the trial takes.
    """
    probe = _run_trial(env_id, kwargs, read_masks, _FULL_SEED_BITS)
    if probe.completed_calls < 2:
        legacy_probe = _run_trial(env_id, kwargs, read_masks, _LEGACY_SEED_BITS)
        if legacy_probe.completed_calls > probe.completed_calls:
            return legacy_probe
    return probe


def _run_trial(env_id: str, kwargs: Options, read_masks: bool, seed_bits: int) -> Probe:
    with preserve_global_state() as initial_state:
        with make_env(env_id, kwargs) as env:
            probe = Probe(_adapt_env(env, read_masks), seed_bits)
            try:
                _call_methods(probe)
            except GymnasiumApiError:
                raise
            except Exception:  # completed_calls records the failure
                pass
        probe.uses_global_generators = get_global_state() != initial_state
    probe.has_action_mask &= read_masks and probe.adapter.action_count > 0
    return probe


def _adapt_env(env: GymnasiumEnv, read_masks: bool) -> GymnasiumAdapter:
    # Vectors have the weaker checks, so the trial refuses nothing that some agent could run.
    has_vectors = get_vector_size(get_space(env, "observation_space")) > 0
    return GymnasiumAdapter(
        insert_length_checks(env), "vector" if has_vectors else "discrete", read_masks
    )


def _call_methods(probe: Probe) -> None:
    adapter = probe.adapter
    _, info = adapter.reset(seed=3 << (probe.seed_bits - 2))
    probe.completed_calls, probe.has_action_mask = 1, info.get("action_mask") is not None
    action: Element = np.zeros(adapter.action_space.shape or ())
    if adapter.action_count:
        action = 0 if adapter.action_mask is None else int(adapter.action_mask.argmax())
    info = adapter.step(action)[-1]
    probe.completed_calls, probe.info_keys = 2, tuple(map(str, info))
    probe.has_action_mask |= info.get("action_mask") is not None
