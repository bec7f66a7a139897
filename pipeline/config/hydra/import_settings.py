"""Composes the overrides of `testbed import`, which describe a task and no agent."""

from dataclasses import dataclass
from typing import Any

from pipeline.config.components import parse_component
from pipeline.config.hydra.override_lines import is_budget
from pipeline.config.hydra.overrides import apply_overrides, is_group
from pipeline.config.hydra.planning import Planner
from pipeline.config.run_config import UNITS, Component
from pipeline.config.settings import JOB_SETTINGS, SWEEP_SETTINGS
from pipeline.core.budget import Unit
from pipeline.core.errors import InputError
from pipeline.core.options import parse_value
from pipeline.core.report_options import ReportOptions

_ALLOWED_KEYS = "env", *UNITS, "label", "window", "objective", "report", "tracking"


@dataclass(frozen=True)
class ImportSettings:
    """The validated settings of an import.

    Attributes:
        env: None if no override names one.
        unit: That of the budget in the overrides, or else of the environment's default budget.
        row_count: The budget in the overrides, if there is one.
        objective: None unless an override sets it.
        tracking: The config's section of that name.
    """

    env: Component | None
    unit: Unit
    row_count: int | None
    label: str | None
    window: int | None
    objective: str | None
    report: ReportOptions
    tracking: dict[str, Any]


def read_import_settings(planner: Planner) -> ImportSettings:
    keys = [override.key_or_group for override in planner.typed]
    for key, override in zip(keys, planner.typed, strict=True):
        if key.partition(".")[0] not in _ALLOWED_KEYS:
            raise InputError(
                f"{key} does not apply to imports. Allowed: {', '.join(_ALLOWED_KEYS)}."
            )
        if override.is_sweep_override():
            raise InputError(f"{key} has several values, and an import takes one.")
    _, base, choices = planner.compose_groups(planner.typed)
    values = [override for override in planner.typed if not is_group(override)]
    has_budget = any(map(is_budget, values))
    data = apply_overrides(base | dict.fromkeys(UNITS if has_budget else ()), values)
    parsed = {
        key: parse_value(key, (JOB_SETTINGS | SWEEP_SETTINGS)[key], data.get(key))
        for key in _ALLOWED_KEYS[1:]
    }
    units = [unit for unit in UNITS if parsed[unit]] or ["steps"]
    if len(units) > 1:
        raise InputError("steps and episodes are both set: a replicate has one budget.")
    options = {key.split(".")[1] for key in keys if key.startswith("env.")}
    env = None
    if "env" in keys or options:
        env = parse_component("env", {"name": choices.get("env"), **data["env"]}, options)[0]
    return ImportSettings(
        env=env,
        unit=units[0],
        row_count=parsed[units[0]] if has_budget else None,
        label=parsed["label"],
        window=parsed["window"],
        objective=parsed["objective"] if "objective" in keys else None,
        report=ReportOptions.model_validate(parsed["report"]),
        tracking=parsed["tracking"],
    )
