"""Options that change during training, as a function of the episodes or steps completed."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field

from pipeline.core.arrays import Floats, shared
from pipeline.core.components import Options
from pipeline.core.decorators import compiled
from pipeline.core.errors import InputError
from pipeline.core.task import Task
from pipeline.inputs.options import NonNegative, Positive, Probability

type ScheduleOption = float | Options

_DECAYS = "linear", "exponential", "inverse"
_LINEAR, _EXPONENTIAL = range(2)


def _annotate_schedule(start: Any, end: Any) -> Any:
    """Return the annotation of an option that is a number like `start`, or a schedule."""

    # The functional form: Pydantic cannot resolve a class's annotations in this local scope.
    Schedule = TypedDict(  # noqa: UP013
        "Schedule",
        {
            "decay": Literal["linear", "exponential", "inverse"],
            "start": start,
            "end": end,
            "over": Positive,
            "unit": NotRequired[Literal["episodes", "steps", "fraction"]],
        },
    )

    def add_default_end(value: object) -> object:
        return {"end": 0, **value} if isinstance(value, dict) else value

    allowed = "a schedule such as {decay:linear,start:1,end:0.1,over:500}"
    schedule = Annotated[Schedule, Field(json_schema_extra={"allowed": allowed})]
    return Annotated[start | schedule, BeforeValidator(add_default_end)]


Epsilon = _annotate_schedule(Probability, Probability)
StepSize = _annotate_schedule(Annotated[float, Field(gt=0, le=1)], Probability)
PositiveSchedule = _annotate_schedule(Positive, NonNegative)
NonNegativeSchedule = _annotate_schedule(NonNegative, NonNegative)


def resolve_schedule_unit(option: Any, task: Task) -> Any:
    """Convert a schedule's `unit` to episodes, or else to steps. Other options pass through."""
    if not (isinstance(option, dict) and option.keys() >= {"decay", "over", "unit"}):
        return option
    unit, over = option["unit"], option["over"]
    if unit == "fraction":
        unit, over = task.budget.unit, over * task.budget.count
    return option | {"unit": "episodes" if task.is_bandit else unit, "over": over}


def is_schedule(option: object) -> bool:
    """Return whether `option` is a schedule of this module, and not a plug-in's own mapping."""
    keys = {"decay", "start", "end", "over"}
    return isinstance(option, dict) and option.keys() >= keys and option["decay"] in _DECAYS


def is_step_schedule(schedule: ScheduleOption) -> bool:
    return isinstance(schedule, dict) and schedule.get("unit") == "steps"


def _compute_weight(decay_index: int, elapsed: Floats) -> Floats:
    """Return the weight of `start` against `end`, where `elapsed` is the time divided by `over`."""
    if decay_index == _LINEAR:
        return np.maximum(1 - elapsed, 0.0)
    return np.exp2(-elapsed) if decay_index == _EXPONENTIAL else 1 / (1 + elapsed)


def evaluate_schedule(schedule: ScheduleOption, times: ArrayLike) -> Floats:
    """Return the value at each of `times`, which count the schedule's unit from 0."""
    if not isinstance(schedule, dict):
        return np.full(np.shape(times), float(schedule))
    weights = _compute_weight(_DECAYS.index(schedule["decay"]), np.divide(times, schedule["over"]))
    values: Floats = schedule["end"] + (schedule["start"] - schedule["end"]) * weights
    return values


def per_episode(schedule: ScheduleOption, episodes: int) -> Floats:
    """Return a schedule's value for each episode."""
    if is_step_schedule(schedule):
        raise InputError(
            "per_episode cannot tabulate a schedule over steps. Set unit:episodes, or let the"
            " agent call create_schedule(option, task), and then get_value(episode) on the result."
        )
    return shared(evaluate_schedule(schedule, np.arange(episodes)))


@compiled
class ConstantSchedule:
    def __init__(self, value: float) -> None:
        self.value = float(value)

    def get_value(self, episode: int) -> float:
        return self.value


@compiled
class EpisodeSchedule:
    def __init__(self, schedule: Options, task: Task) -> None:
        self.table = per_episode(schedule, task.episodes)

    def get_value(self, episode: int) -> float:
        return float(self.table[episode])


@compiled
class StepSchedule:
    """Not tabulated, as an episode budget does not bound the steps usefully."""

    def __init__(self, schedule: Options, task: Task) -> None:
        self.decay_index = _DECAYS.index(schedule["decay"])
        self.start, self.end = float(schedule["start"]), float(schedule["end"])
        self.over = float(schedule["over"])
        self.step_count = task.step_count

    def get_value(self, episode: int) -> float:
        weight = _compute_weight(self.decay_index, self.step_count[0] / self.over)
        return float(self.end + (self.start - self.end) * weight)


type Schedule = ConstantSchedule | EpisodeSchedule | StepSchedule


def create_schedule(option: ScheduleOption, task: Task) -> Schedule:
    """Return a compiled object whose `get_value(episode)` is the option's current value."""
    if not isinstance(option, dict):
        return ConstantSchedule(option)
    return (StepSchedule if is_step_schedule(option) else EpisodeSchedule)(option, task)
