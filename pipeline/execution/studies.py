"""One Optuna study. Its proposals depend only on its plan and on the objectives that it is told."""

import contextlib
import math
import pkgutil
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import optuna
from optuna import distributions

from pipeline.core.errors import InputError
from pipeline.core.search_data import SearchPlan, SearchRange, StudyPlan

_OPTUNA_TARGET = re.compile(
    r"optuna\.samplers\.\w+Sampler|hydra_plugins\.hydra_optuna_sweeper\._impl\.create_\w+_sampler"
)
_GRID_SAMPLER = "optuna.samplers.GridSampler"


@contextlib.contextmanager
def _silence_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (ImportError, TypeError, ValueError) as error:
        raise InputError(f"hydra.sweeper.sampler cannot be used: {error}") from error
    finally:
        optuna.logging.set_verbosity(verbosity)


class Study:
    def __init__(self, search: SearchPlan, plan: StudyPlan) -> None:
        self.plan = plan
        self._search = search
        self._distributions = {key: _create_distribution(r) for key, r in plan.ranges.items()}
        self._trials: list[optuna.Trial] = []
        self.trial_count = search.trial_count if plan.ranges else 1
        sampler = {"seed": plan.templates[0]["seed"] % 2**32, **search.sampler}
        with _silence_optuna():
            if sampler["_target_"] == _GRID_SAMPLER:
                sampler["search_space"] = grid = {
                    key: _list_grid_values(key, search_range)
                    for key, search_range in plan.ranges.items()
                }
                self.trial_count = min(self.trial_count, math.prod(map(len, grid.values())))
            self._study = optuna.create_study(
                sampler=_instantiate_target(sampler), direction=plan.direction
            )

    def propose_batch(self) -> list[tuple[int, dict[str, Any]]]:
        """Return the next trials' numbers and values by dotted key; empty after the last."""
        size = self._search.batch_size if self._trials else self._search.first_batch_size
        size = min(size, self.trial_count - len(self._trials))
        with _silence_optuna():
            trials = [self._study.ask(self._distributions) for _ in range(size)]
        self._trials += trials
        return [(trial.number, self._decode_params(trial.params)) for trial in trials]

    def _decode_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        decoded = {}
        for key, search_range in self.plan.ranges.items():
            decoded[key] = value = params[key]
            if search_range.choices is not None:
                decoded[key] = search_range.choices[value]
            elif search_range.step and isinstance(value, float):
                decoded[key] = float(f"{value:.12g}")  # 0.3, not 0.30000000000000004
        return decoded

    def report_objective(self, trial_number: int, objective: float) -> None:
        """NaN marks the trial as failed."""
        # After its last point GridSampler calls Study.stop, which raises outside Study.optimize.
        with _silence_optuna(), contextlib.suppress(RuntimeError):
            if math.isnan(objective):
                self._study.tell(trial_number, state=optuna.trial.TrialState.FAIL)
            else:
                self._study.tell(trial_number, objective)

    def compute_importances(self) -> dict[str, float]:
        """Return each option's PED-ANOVA importance, or nothing if the objective never varied."""
        if len({trial.value for trial in self._study.trials} - {None}) < 2:
            return {}
        with _silence_optuna():
            importances = optuna.importance.get_param_importances(self._study)
        return {key: float(importances.get(key, 0)) for key in self.plan.ranges}


def check_stored_sampler(value: Any) -> None:
    """Refuse a stored sampler that would import anything but Optuna's own samplers."""
    if isinstance(value, dict):
        if "_target_" in value and not _OPTUNA_TARGET.fullmatch(str(value["_target_"])):
            raise InputError(
                f"The stored search would import {value['_target_']}: pass --trust to allow it."
            )
        for item in value.values():
            check_stored_sampler(item)


def _instantiate_target(value: Any) -> Any:
    """Hydra's own `instantiate` would resolve interpolations in stored data."""
    if not (isinstance(value, dict) and "_target_" in value):
        return value
    arguments = {key: _instantiate_target(item) for key, item in value.items() if key[0] != "_"}
    return pkgutil.resolve_name(value["_target_"])(**arguments)


def _create_distribution(search_range: SearchRange) -> distributions.BaseDistribution:
    if search_range.choices is not None:  # by index, as Optuna takes no list or mapping
        return distributions.CategoricalDistribution(range(len(search_range.choices)))
    low, high, is_log = search_range.low or 0, search_range.high or 0, search_range.log
    if isinstance(search_range.low, int):
        return distributions.IntDistribution(
            int(low), int(high), is_log, int(search_range.step or 1)
        )
    return distributions.FloatDistribution(low, high, is_log, search_range.step)


def _list_grid_values(key: str, search_range: SearchRange) -> list[float]:
    if search_range.choices is not None:
        return list(range(len(search_range.choices)))
    step = search_range.step or (1 if isinstance(search_range.low, int) else None)
    if step is None:
        raise InputError(f"{key} is continuous, and the grid sampler needs a range or a choice.")
    low, high = search_range.low or 0, search_range.high or 0
    return [min(low + index * step, high) for index in range(round((high - low) / step) + 1)]
