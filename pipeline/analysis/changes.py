"""Decides whether a repeated run differs from its original by more than sampling error."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from pipeline.analysis import statistics
from pipeline.analysis.inputs import Observations
from pipeline.core.arrays import Floats

type ChangeKind = Literal["unchanged", "exact", "beyond_error", "within_error", "untestable"]


class MetricChange(NamedTuple):
    """The means of one scalar. A change is "exact" if it has no sampling error."""

    metric: str
    before: float
    after: float
    kind: ChangeKind


def compare_repeats(
    before: Mapping[str, Floats], after: Mapping[str, Floats]
) -> list[MetricChange]:
    """Classify the change of each scalar that both runs have. Each maps a name to [replicate]."""
    metrics = [
        name
        for name in before
        if name in after and all(len(statistics.drop_missing(s[name])) for s in (before, after))
    ]
    # Unpaired: the question is whether another seed could have moved the result this far.
    runs = [Observations(dict(after), ((1, 0),)), Observations(dict(before), ((0, 0),))]
    changes = []
    for test in statistics.compare_pairs(runs, metrics, "mean"):
        old, new = before[test.metric], after[test.metric]
        kind: ChangeKind = "beyond_error" if test.is_significant else "within_error"
        if statistics.have_equal_scores(old, new):
            kind = "unchanged"
        elif math.isnan(test.p_value):
            kind = "untestable"
        elif test.ci_low == test.ci_high or _is_constant_shift(old, new):
            kind = "exact"
        means = (float(statistics.drop_missing(values).mean()) for values in (old, new))
        changes.append(MetricChange(test.metric, next(means), next(means), kind))
    return changes


def _is_constant_shift(before: Floats, after: Floats) -> bool:
    """Two replicates of a discrete score can shift equally by chance, so this needs five."""
    shifts = statistics.drop_missing(after - before) if before.shape == after.shape else before[:0]
    return len(shifts) >= 5 and shifts[0] != 0 and statistics.have_equal_scores(shifts, shifts[:1])
