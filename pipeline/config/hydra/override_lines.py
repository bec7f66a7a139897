"""Combines the overrides of a preset, of each line of `runs`, and of the command line."""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from hydra.core.override_parser.types import Override

from pipeline.config import targets
from pipeline.config.config_files import COMPONENT_GROUPS
from pipeline.config.hydra.composition import Composer, Composition
from pipeline.config.hydra.overrides import apply_overrides, get_unique_key, is_budget, is_group
from pipeline.config.schema.run_config import UNITS
from pipeline.config.schema.settings import SWEEP_SETTINGS
from pipeline.config.validation.components import load_constructor
from pipeline.core.errors import InputError
from pipeline.inputs.options import get_option_adapters, parse_value

type Overrides = Sequence[Override]


class Line(NamedTuple):
    """One line of `runs` with the preset's and the command's overrides, before sweeps expand."""

    overrides: Overrides
    optional_keys: set[str]  # left out of a job whose components lack them


def list_lines(composer: Composer) -> list[Line]:
    """Return each line of each preset. A config without `runs` has one line."""
    presets = [o for o in composer.explicit_overrides if o.key_or_group == "experiment"]
    others = [o for o in composer.explicit_overrides if o not in presets]
    lines: list[Overrides] = []
    replaced_keys: set[str] = set()
    for preset in composer.grammar.combine_sweeps(presets):
        explicit = [*others, *preset]
        runs = _parse_runs(composer, explicit)
        lines += _merge_runs(composer, runs or [[]], explicit)
        for run in runs:
            replaced_keys |= _find_replaced_options(composer, [*preset, *run], others)
    # An option is optional if some component of its line has it. For an override that all lines
    # share, a component of any line suffices.
    line_keys = [_find_options(composer, line) for line in lines]
    shared = [*others, *composer.parse_sweeper_params(composer.master)]
    shared_keys = {o.key_or_group for o in shared} & set().union(*line_keys) | replaced_keys
    return [Line(line, keys | shared_keys) for line, keys in zip(lines, line_keys, strict=True)]


def drop_missing_options(
    composer: Composer, overrides: Overrides, keys: Collection[str]
) -> list[Override]:
    """Return one job's overrides, without those among `keys` that its components do not have."""
    base = composer.compose_groups(overrides)
    return [o for o in overrides if o.key_or_group not in keys or _has_option(base, o.key_or_group)]


def _parse_runs(composer: Composer, explicit: Overrides) -> list[Overrides]:
    base = {"runs": composer.compose_first_choices(explicit).data.get("runs", [])}
    data = apply_overrides(base, [o for o in explicit if o.key_or_group == "runs"])
    texts = parse_value("runs", SWEEP_SETTINGS["runs"], data.get("runs"))
    return list(map(composer.grammar.parse_line, texts))


def _merge_runs(composer: Composer, runs: list[Overrides], explicit: Overrides) -> list[Overrides]:
    composition = composer.compose_first_choices(explicit)
    shared = composer.parse_sweeper_params(composition.config)
    shared += map(composer.grammar.parse_override, _unset_axis_ranges(composition, explicit))
    lines = [_merge_layers(shared, _drop_outdated_label(run, explicit), explicit) for run in runs]
    _check_sweep_settings(lines)
    return lines


def _merge_layers(*layers: Overrides) -> Overrides:
    """A later layer's key replaces an earlier one's, and so does its budget, in either unit."""
    merged: dict[str, Override] = {}
    for layer in layers:
        if any(map(is_budget, layer)):
            for unit in set(UNITS) - {o.key_or_group for o in layer}:
                merged.pop(unit, None)
        merged |= {get_unique_key(override): override for override in layer}
    return list(merged.values())


def _check_sweep_settings(lines: Sequence[Overrides]) -> None:
    """A sweep has one value of each of these, so a second value would be ignored."""
    for override in itertools.chain(*lines):
        key = override.key_or_group
        if key.partition(".")[0] in SWEEP_SETTINGS and key != "tracking.experiment":
            is_shared = all(override in line for line in lines)
            if override.is_sweep_override() or not is_shared:
                raise InputError(
                    f"{key} must be the same for all the jobs of a sweep. Write a list as [a,b]."
                )


def _drop_outdated_label(line: Overrides, explicit: Overrides) -> Overrides:
    """A line's label describes its agent, so it is false once the command line changes that."""
    explicit_texts = {override.key_or_group: override.input_line for override in explicit}
    is_changed = any(
        explicit_texts.get(override.key_or_group, override.input_line) != override.input_line
        for override in line
        if override.key_or_group.startswith(("agent", "features"))
    )
    return [override for override in line if not (is_changed and override.key_or_group == "label")]


def _unset_axis_ranges(composition: Composition, explicit: Overrides) -> list[str]:
    """Return overrides that unset a packaged preset's axis ranges, if its study was changed.

    The ranges are those of the book's figure, and could hide the changed study's best setting.
    """
    path = targets.CONF / "experiment" / f"{composition.choices.get('experiment')}.yaml"
    is_changed = any(o.key_or_group.startswith((*COMPONENT_GROUPS, *UNITS)) for o in explicit)
    report = composition.data.get("report") or {}
    keys = ("x_range", "y_range") if is_changed and path.is_file() else ()
    return [f"report.{key}=null" for key in keys if report.get(key)]


def _find_replaced_options(composer: Composer, line: Overrides, explicit: Overrides) -> set[str]:
    """Return the options that `line` sets for a component that an explicit choice replaces."""
    prefixes = tuple(f"{o.key_or_group}." for o in explicit if is_group(o))
    keys = _find_options(composer, line) - {o.key_or_group for o in explicit} if prefixes else ()
    return {key for key in keys if key.startswith(prefixes)}


def _find_options(composer: Composer, line: Overrides) -> set[str]:
    """Return the keys in `line` that are an option of some component that it selects."""
    pairs = itertools.product(composer.compose_all_choices(line), line)
    return {o.key_or_group for base, o in pairs if _has_option(base, o.key_or_group)}


def _has_option(composition: Composition, key: str) -> bool:
    group, _, path = key.partition(".")
    section, option = composition.data.get(group), path.partition(".")[0].partition("[")[0]
    if group not in COMPONENT_GROUPS or not option or not isinstance(section, dict):
        return False
    if option in section or "_target_" not in section:
        return option in section
    return option in get_option_adapters(load_constructor(group, section))
