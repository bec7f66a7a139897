"""Maps a state to a point of the unit cube, on which the built-in features are defined."""

from typing import Any

import numpy as np

from pipeline.agents.linear.features.interface import select_observation_type
from pipeline.core.arrays import Floats, shared
from pipeline.core.decorators import compiled
from pipeline.core.environment import Observation
from pipeline.core.errors import InputError
from pipeline.core.task import Task
from pipeline.inputs.options import refuse_option

# One number for every component, or one for each. None is the environment's own bound.
Bound = float | list[float | None] | None

# Added before rounding down, so that a state on the edge of a cell always lies in the upper cell.
EDGE_TOLERANCE = 1e-9
# Many Gymnasium environments declare the largest float32 where they have no bound.
_UNBOUNDED = 1e30


class _Scaler:
    def scale_state(self, state: Observation) -> Floats:
        return self.refresh_point(state).copy()

    def refresh_point(self, state: Observation) -> Floats:
        """`scale_state` without an allocation: the next call overwrites the result."""
        raise NotImplementedError


@compiled
class StateScaler(_Scaler):
    """Numbered states lie on a line: state s has the one coordinate s / states."""

    def __init__(self, task: Task) -> None:
        self.dimensions, self.state_count = 1, task.states
        self.point = np.zeros(1)
        self.unused_options = dict.fromkeys(("low", "high"), "the task has numbered states")

    def refresh_point(self, state: Observation) -> Floats:
        self.point[0] = state / self.state_count
        return self.point


@compiled
class VectorScaler(_Scaler):
    """Clips each component of an observation to its range."""

    def __init__(self, low: Floats, high: Floats) -> None:
        self.dimensions = len(low)
        self.low, self.high = shared(low), shared(high)
        self.factors = shared(1 / np.where(high > low, high - low, 1))
        self.point = np.zeros(len(low))
        self.unused_options: dict[str, str] = {}

    def refresh_point(self, state: Any) -> Floats:
        for index in range(len(self.point)):
            coordinate = (state[index] - self.low[index]) * self.factors[index]
            self.point[index] = min(max(coordinate, 0.0), 1.0)
        return self.point


def create_scaler(task: Task, low: Bound = None, high: Bound = None) -> StateScaler | VectorScaler:
    """Return a compiled object whose `scale_state(state)` is a point [dimensions] in [0, 1].

    Raises InputError if a component has no finite range.
    """
    if select_observation_type(task) == "discrete":
        return StateScaler(task)
    lows = _resolve_bound("low", low, task.observation_low)
    highs = _resolve_bound("high", high, task.observation_high)
    is_bounded = (abs(lows) < _UNBOUNDED) & (abs(highs) < _UNBOUNDED)
    if not is_bounded.all():
        examples = (
            ",".join("null" if is_known else default for is_known in is_bounded[:12])
            + ",..." * (len(lows) > 12)
            for default in ("-1", "1")
        )
        raise InputError(
            f"The observation's components {np.flatnonzero(~is_bounded)[:12].tolist()} are"
            " unbounded, and features need a range. State it, as in 'features.low=[{}]'"
            " 'features.high=[{}]', where null keeps the environment's bound.".format(*examples)
        )
    is_constant = (lows == highs) & (task.observation_low == task.observation_high)
    for index in np.flatnonzero((lows >= highs) & ~is_constant):
        raise InputError(
            f"features.low must be less than features.high, but component {index} has the range"
            f" {lows[index]:g} to {highs[index]:g}."
        )
    return VectorScaler(lows, highs)


def _resolve_bound(name: str, option: Bound, defaults: Floats) -> Floats:
    if isinstance(option, list) and len(option) != len(defaults):
        allowed = f"a number, or a list with an entry for each of {len(defaults)} components"
        refuse_option(f"features.{name}", option, allowed)
    values = np.array(option, np.float64)  # None becomes NaN
    return np.where(np.isnan(values), defaults, values)


class ScaledFeatures:
    """The base of feature maps that are defined on the unit cube."""

    def __init__(self, task: Task, low: Bound = None, high: Bound = None) -> None:
        self.scaler = create_scaler(task, low, high)
        self.observation_type = select_observation_type(task)
        self.unused_options = self.scaler.unused_options
