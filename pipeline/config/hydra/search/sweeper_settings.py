"""The settings of a search, from `tuning.trials` and `hydra.sweeper`.

Hydra's Optuna plug-in supplies only the schema. Its own loop cannot be resumed, and runs one
study for all environments.
"""

from dataclasses import dataclass
from typing import Annotated, Any

from omegaconf import OmegaConf
from pydantic import Field

from pipeline.config.hydra.overrides import apply_overrides
from pipeline.config.hydra.planning import Planner
from pipeline.config.schema.search_data import Direction
from pipeline.config.schema.settings import SWEEP_SETTINGS
from pipeline.core.errors import InputError
from pipeline.inputs.options import parse_value

_DEFAULT_TRIAL_COUNT = 20  # of hydra.sweeper.n_trials
_STORED_IN_MLFLOW = "trials are stored as MLflow runs, and `testbed resume` continues a search"
_UNSUPPORTED_SETTINGS = {
    "storage": _STORED_IN_MLFLOW,
    "study_name": _STORED_IN_MLFLOW,
    "custom_search_space": "write the ranges as overrides, or under hydra.sweeper.params",
}


@dataclass(frozen=True)
class SearchSettings:
    """See SearchPlan. `direction` is None if it follows from the objective."""

    is_tuning: bool
    trial_count: int
    first_batch_size: int
    batch_size: int
    sampler: dict[str, Any]
    direction: Direction | None = None


def read_search_settings(planner: Planner) -> SearchSettings | None:
    """Return None if the sweep is a grid."""
    overrides = [
        o for o in planner.list_lines()[0][0] if o.key_or_group.partition(".")[0] == "tuning"
    ]
    tuning = OmegaConf.to_container(planner.master.tuning) if "tuning" in planner.master else None
    section = apply_overrides({"tuning": tuning or {"trials": None}}, overrides)
    trial_count = parse_value("tuning", SWEEP_SETTINGS["tuning"], section.get("tuning"))["trials"]
    class_name = planner.master.hydra.sweeper._target_.rpartition(".")[2]
    if class_name == "OptunaSweeper":
        return _read_optuna_settings(planner, trial_count)
    if class_name != "BasicSweeper":
        raise InputError(f"hydra/sweeper names {class_name}. Allowed: basic, optuna.")
    if trial_count is None:
        return None
    # The random start-up trials are independent, so they form one batch. Batch sizes depend on
    # nothing else, so that every launcher gives the same result.
    startup_count = min(max(trial_count // 3, 2), 10)
    sampler = {"_target_": "optuna.samplers.TPESampler", "n_startup_trials": startup_count}
    return SearchSettings(True, trial_count, startup_count, max(1, trial_count // 20), sampler)


def _read_optuna_settings(planner: Planner, tuning_trials: int | None) -> SearchSettings:
    options: Any = OmegaConf.to_container(planner.master.hydra.sweeper, resolve=True)
    for key, remedy in _UNSUPPORTED_SETTINGS.items():
        if options.get(key) is not None:
            raise InputError(f"hydra.sweeper.{key} is not supported: {remedy}.")
    overridden = {setting.lstrip("+").partition("=")[0] for setting in planner.hydra_settings}
    is_rate_set = options["max_failure_rate"] or "hydra.sweeper.max_failure_rate" in overridden
    if is_rate_set and options["max_failure_rate"] != 1:
        raise InputError(
            "hydra.sweeper.max_failure_rate must be 1 or unset: a search continues after a"
            " failed trial."
        )
    trial_count, batch_size = (
        parse_value(f"hydra.sweeper.{key}", Annotated[int, Field(ge=1, le=100_000)], options[key])
        for key in ("n_trials", "n_jobs")
    )
    if tuning_trials and trial_count not in (tuning_trials, _DEFAULT_TRIAL_COUNT):
        raise InputError(
            f"tuning.trials={tuning_trials} contradicts hydra.sweeper.n_trials={trial_count}."
        )
    direction = options["direction"]
    if isinstance(direction, str | list):  # the plug-in's own default is an Enum member
        direction = parse_value("hydra.sweeper.direction", Direction.__value__, direction)
    else:
        direction = None
    return SearchSettings(
        is_tuning=tuning_trials is not None,
        trial_count=tuning_trials or trial_count,
        first_batch_size=batch_size,
        batch_size=batch_size,
        sampler={key: value for key, value in options["sampler"].items() if value is not None},
        direction=direction,
    )
