"""The frozen results of a comparison across tasks (Agarwal et al., 2021). A task is a panel."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from pipeline.core.protocols import Floats

AGGREGATE_STATISTICS = "mean", "median", "iqm", "optimality_gap"

type ReferenceSource = Literal[
    "user", "random_value", "optimal_value", "reference_value", "worst", "best"
]


class Interval(NamedTuple):
    """An estimate with its 95% interval. The limits are NaN if a task has one replicate."""

    value: float
    ci_low: float
    ci_high: float


class TaskScale(NamedTuple):
    """Normalises `metric` on one task: `low` becomes 0 and `high` becomes 1.

    The sources "worst" and "best" are the means of those settings on the task.
    """

    title: str
    metric: str
    low: float
    high: float
    low_source: ReferenceSource
    high_source: ReferenceSource

    @property
    def is_observed(self) -> bool:
        """The scale depends on which settings are compared."""
        return self.low_source == "worst" or self.high_source == "best"


class Profile(NamedTuple):
    """The fraction of scores above each of `TaskAggregate.thresholds`, with a 95% band."""

    fractions: Floats
    ci_low: Floats
    ci_high: Floats


class AggregateSetting(NamedTuple):
    """A setting that has every task. `statistics` has the keys `AGGREGATE_STATISTICS`."""

    name: str
    statistics: dict[str, Interval]
    profile: Profile


class Improvement(NamedTuple):
    """Setting `a` against setting `b`, which index `TaskAggregate.settings`.

    Attributes:
        probability: That a replicate of `a` beats any one of `b` on a random task.
        difference: `a` minus `b` in the ranking statistic.
        p_adjusted: Of `difference`, adjusted for all pairs; NaN without an interval.
    """

    a: int
    b: int
    probability: Interval
    difference: Interval
    p_adjusted: float


@dataclass(frozen=True)
class TaskAggregate:
    """Normalised scores over all of `tasks`.

    Attributes:
        ranked_by: The statistic that orders `settings`, best first.
        settings: Empty if fewer than two tasks have a scale.
        thresholds: [threshold], the normalised scores at which the profiles are evaluated.
        improvements: Pairs with `a < b`; of many settings, only those with the leader.
        tied: The indices of the settings that are not significantly worse than the first.
        missing_tasks: For each setting that is left out, the titles of the tasks that it lacks.
        unscaled_tasks: Tasks that are left out because their reference scores span no range.
        min_replicates: The smallest sample of any setting on any task.
    """

    tasks: list[TaskScale]
    ranked_by: str
    missing_tasks: dict[str, list[str]]
    unscaled_tasks: list[str]
    settings: list[AggregateSetting] = field(default_factory=list)
    thresholds: Floats = field(default_factory=lambda: np.empty(0))
    improvements: list[Improvement] = field(default_factory=list)
    tied: tuple[int, ...] = ()
    min_replicates: int = 0
