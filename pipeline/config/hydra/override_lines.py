"""Rules for combining the overrides of a preset, a line of `runs` and the command line."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from hydra.core.override_parser.types import Override

from pipeline.config import targets
from pipeline.config.config_files import COMPONENT_GROUPS
from pipeline.config.hydra.overrides import (
    get_unique_key,
)
from pipeline.config.schema.run_config import UNITS
from pipeline.config.schema.settings import SWEEP_SETTINGS
from pipeline.config.validation.components import load_constructor
from pipeline.core.errors import InputError
from pipeline.inputs.options import get_option_adapters


def has_option(base: dict[str, Any], key: str) -> bool:
    group, _, path = key.partition(".")
    section, option = base.get(group), path.partition(".")[0].partition("[")[0]
    if group not in COMPONENT_GROUPS or not option or not isinstance(section, dict):
        return False
    if option in section or "_target_" not in section:
        return option in section
    return option in get_option_adapters(load_constructor(group, section))


def is_budget(override: Override) -> bool:
    return override.key_or_group in UNITS and override.value() is not None


def merge_layers(*layers: Sequence[Override]) -> list[Override]:
    """A later layer's key replaces an earlier one's, and so does its budget, in either unit."""
    merged: dict[str, Override] = {}
    for layer in layers:
        replaced = (
            set(UNITS) - {o.key_or_group for o in layer} if any(map(is_budget, layer)) else ()
        )
        merged = {key: override for key, override in merged.items() if key not in replaced}
        merged |= {get_unique_key(override): override for override in layer}
    return list(merged.values())


def check_sweep_settings(lines: Sequence[Sequence[Override]]) -> None:
    """A sweep has one value of each of these, so a second value would be ignored."""
    for override in itertools.chain(*lines):
        key = override.key_or_group
        if key.partition(".")[0] in SWEEP_SETTINGS and key != "tracking.experiment":
            is_shared = all(override in line for line in lines)
            if override.is_sweep_override() or not is_shared:
                raise InputError(
                    f"{key} must be the same for all the jobs of a sweep. Write a list as [a,b]."
                )


def drop_outdated_label(line: Sequence[Override], typed: Sequence[Override]) -> list[Override]:
    """A line's label describes its agent, so it is false once the command line changes that."""
    typed_lines = {override.key_or_group: override.input_line for override in typed}
    is_changed = any(
        typed_lines.get(override.key_or_group, override.input_line) != override.input_line
        for override in line
        if override.key_or_group.startswith(("agent", "features"))
    )
    return [override for override in line if not (is_changed and override.key_or_group == "label")]


def release_ranges(
    base: dict[str, Any], choices: Mapping[str, str], typed: Sequence[Override]
) -> list[str]:
    """Return overrides that unset a packaged preset's axis ranges, if its study was changed.

    The ranges are those of the book's figure, and could hide the changed study's best setting.
    """
    is_packaged = (targets.CONF / "experiment" / f"{choices.get('experiment')}.yaml").is_file()
    is_changed = any(o.key_or_group.startswith((*COMPONENT_GROUPS, *UNITS)) for o in typed)
    keys = [key for key in ("x_range", "y_range") if (base.get("report") or {}).get(key)]
    return [f"report.{key}=null" for key in keys if is_packaged and is_changed]
