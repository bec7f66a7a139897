"""Calls `gymnasium.make`, and validates the user's `env.id` and `env.kwargs`."""

import inspect
import warnings
from annotationlib import Format
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, get_env_id, load_env_creator
from gymnasium.wrappers import TimeLimit

from pipeline.core.components import Options
from pipeline.core.errors import InputError, format_suggestion
from pipeline.envs.gym.indexing import Element
from pipeline.inputs.options import parse_value, refuse_option

type GymnasiumEnv = gymnasium.Env[Element, Element]
GymnasiumWrapper = gymnasium.Wrapper[Element, Element, Element, Element]

_EXPECTED_VALUES = {bool: "true or false", int: "an unquoted number", float: "an unquoted number"}


def make_env(env_id: str, kwargs: Options) -> GymnasiumEnv:
    """Return a new environment, which the caller must close."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return gymnasium.make(env_id, disable_env_checker=True, **kwargs)
    except gymnasium.error.UnregisteredEnv:
        suggestion = format_suggestion(env_id, gymnasium.registry)
        raise InputError(f"env.id={env_id} is not known. {suggestion}") from None
    except Exception as error:
        shown = {name: value for name, value in kwargs.items() if name != "max_episode_steps"}
        raise InputError(
            f"env.id={env_id} with env.kwargs={shown} cannot be made: {error}"
        ) from error


def find_spec(env_id: str) -> EnvSpec | None:
    """Return the registration that `make_env` uses, once the module in `env_id` is imported."""
    name = env_id.rpartition(":")[2]
    specs = gymnasium.registry.values()
    versions = [
        spec for spec in specs if name in (spec.id, get_env_id(spec.namespace, spec.name, None))
    ]
    return max(versions, key=lambda spec: spec.version or 0, default=None)


def iterate_wrappers(env: GymnasiumEnv) -> Iterator[GymnasiumWrapper]:
    """Yield the wrappers of `env`, outermost first."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def get_time_limit(env: GymnasiumEnv) -> int | None:
    """Return the lowest limit of the TimeLimit wrappers. An entry point may add its own."""
    specs = [wrapper.spec for wrapper in iterate_wrappers(env) if isinstance(wrapper, TimeLimit)]
    limits = [spec.max_episode_steps for spec in specs if spec and spec.max_episode_steps]
    return min(limits, default=None)


def check_kwarg_types(env: GymnasiumEnv, kwargs: Options) -> None:
    """Refuse a string for a boolean or numeric parameter: Python takes "no" for true."""
    strings = {name: value for name, value in kwargs.items() if isinstance(value, str)}
    if not strings:
        return
    entry_point = env.unwrapped.spec and env.unwrapped.spec.entry_point
    creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    # A factory or subclass may forward **kwargs, so the first signature with the name decides.
    functions: list[Any] = [creator, *type(env.unwrapped).__mro__[:-1]]
    for function in functions:
        try:
            parameters = inspect.signature(function, annotation_format=Format.STRING).parameters
        except TypeError, ValueError:  # an extension type has no signature
            continue
        for name in sorted(strings.keys() & parameters.keys()):
            _check_string(f"env.kwargs.{name}", strings.pop(name), parameters[name])


def _check_string(key: str, value: str, parameter: inspect.Parameter) -> None:
    for expected_type, description in _EXPECTED_VALUES.items():
        name = expected_type.__name__
        if parameter.annotation in (name, f"{name} | None", f"Optional[{name}]"):
            refuse_option(key, value, description)
        # Without an annotation a string may be valid, unless it spells a value of this type.
        if parameter.annotation is parameter.empty and type(parameter.default) is expected_type:
            try:
                parse_value(key, expected_type, value)
            except InputError:
                return
            refuse_option(key, value, description)
