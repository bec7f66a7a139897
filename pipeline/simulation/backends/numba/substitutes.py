"""Numba implementations of the few core functions whose Python source it cannot compile."""

from typing import Any

from numba import types
from numba.extending import intrinsic, overload

from pipeline.core.agent import (
    get_backup_count,
    get_value_array,
    get_value_table,
    initialize_agent,
    refresh_values,
)
from pipeline.core.environment import convert_state
from pipeline.core.errors import raise_formatted_error
from pipeline.core.sampling import fill_normals
from pipeline.simulation.backends.numba.arrays import ARRAY_FUNCTIONS
from pipeline.simulation.backends.numba.generator import cast_to_generator
from pipeline.simulation.backends.numba.lanes import LANE_FUNCTIONS
from pipeline.simulation.backends.numba.private import InlineOnlyCompiler
from pipeline.simulation.contract import (
    ContractError,
    has_shape,
    make_read_only,
    raise_contract_error,
)
from pipeline.simulation.streams import get_generator

SUBSTITUTED = (
    get_generator,
    fill_normals,
    *ARRAY_FUNCTIONS,
    *LANE_FUNCTIONS,
    convert_state,
    has_shape,
    make_read_only,
    raise_contract_error,
    raise_formatted_error,
    get_backup_count,
    get_value_array,
    get_value_table,
    initialize_agent,
    refresh_values,
)
_OPTIONS: dict[str, Any] = {
    "jit_options": {"forceinline": True, "pipeline_class": InlineOnlyCompiler},
    "strict": False,
}


def _is_sequence(value_type: Any) -> bool:
    return isinstance(value_type, types.Array | types.BaseTuple | types.List)


def _implement_convert_state(state: Any) -> Any:
    return (lambda state: state) if _is_sequence(state) else (lambda state: int(state))


def _implement_has_shape(values: Any, size: Any) -> Any:
    if _is_sequence(values) and getattr(values, "ndim", 1) == 1:
        return lambda values, size: len(values) == size
    return None


def _implement_raise(method: Any, value: Any, expectation: Any, count: Any) -> Any:
    def raise_error(method: Any, value: Any, expectation: Any, count: Any) -> None:
        raise ContractError

    return raise_error


def _implement_formatted_error(kind: Any, message: Any, first: Any, second: Any) -> Any:
    error_class = kind.exc_class

    def raise_error(kind: Any, message: Any, first: Any, second: Any) -> None:
        raise error_class

    return raise_error


def _implement_initialize_agent(agent: Any, rng: Any) -> Any:
    if "initialize_replicate" in agent.instance_class.method_names:
        return lambda agent, rng: agent.initialize_replicate(rng)
    return lambda agent, rng: None


def _implement_refresh_values(agent: Any) -> Any:
    if "update_values" in agent.instance_class.method_names:
        return lambda agent: agent.update_values()
    return lambda agent: None


def _implement_get_backup_count(agent: Any, default: Any) -> Any:
    if "backup_count" in agent.fields:
        return lambda agent, default: int(agent.backup_count[0])
    return lambda agent, default: default


def _implement_get_value_array(agent: Any, default: Any) -> Any:
    if isinstance(dict(zip(agent.fields, agent.types, strict=True)).get("values"), types.Array):
        return lambda agent, default: agent.values
    return lambda agent, default: default


def _implement_get_value_table(agent: Any, default: Any) -> Any:
    values = dict(zip(agent.fields, agent.types, strict=True)).get("values")
    if isinstance(values, types.Array) and values.ndim == 2:
        return lambda agent, default: agent.values
    return lambda agent, default: default


def _type_read_only_view(typing_context: Any, array: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if context.enable_nrt:
            context.nrt.incref(builder, signature.return_type, arguments[0])
        return arguments[0]

    return array.copy(readonly=True)(array), generate_code


_view_read_only = intrinsic(_type_read_only_view)

overload(convert_state, **_OPTIONS)(_implement_convert_state)
overload(has_shape, **_OPTIONS)(_implement_has_shape)
overload(initialize_agent, **_OPTIONS)(_implement_initialize_agent)
overload(refresh_values, **_OPTIONS)(_implement_refresh_values)
overload(get_backup_count, **_OPTIONS)(_implement_get_backup_count)
overload(get_value_array, **_OPTIONS)(_implement_get_value_array)
overload(get_value_table, **_OPTIONS)(_implement_get_value_table)
overload(raise_contract_error, strict=False)(_implement_raise)
overload(raise_formatted_error, strict=False)(_implement_formatted_error)
overload(make_read_only, **_OPTIONS)(lambda array: lambda array: _view_read_only(array))
overload(get_generator, **_OPTIONS)(
    lambda streams, index: lambda streams, index: cast_to_generator(streams.states[index])
)
