"""What agents, environments and feature maps have in common: their origin and their options.

A component is built as `constructor(**options)`, and an agent takes a Task first. Optional members:
    unused_options: Maps each option that has no effect on this instance to the reason.
    resolve_options(options, explicit_keys): A static method that returns the options to store.
"""

import importlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parents[1]

# Each value has the type that the constructor's annotation gives it.
Options = dict[str, Any]


def is_builtin_definition(definition: object) -> bool:
    """Return whether a class or function is defined in this package."""
    return str(definition.__module__).startswith("pipeline.")


def is_plugin(instance: object) -> bool:
    """Return whether the class of `instance` is defined outside this package."""
    return not is_builtin_definition(type(instance))


def import_export(package: str, exports: Mapping[str, tuple[str, ...]], name: str) -> object:
    """Implement a package's `__getattr__`: import only the module that `exports` has for `name`."""
    for module, names in exports.items():
        if name in names:
            return getattr(importlib.import_module(f"{package}.{module}"), name)
    raise AttributeError(f"{package} defines no {name}")


def get_unused_options(component: object) -> Mapping[str, str]:
    return getattr(component, "unused_options", {})


def get_option_resolver(constructor: object) -> Callable[[Options, set[str]], Options] | None:
    return getattr(constructor, "resolve_options", None)


def get_attributes(component: object) -> dict[str, object]:
    """Return the instance attributes, of which an object with `__slots__` has none."""
    return getattr(component, "__dict__", {})
