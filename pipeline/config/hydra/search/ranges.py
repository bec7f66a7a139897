"""Reads Hydra's `interval`, `range` and `choice` as the ranges of a search."""

import itertools
import math
from typing import Any

from hydra.core.override_parser.types import Override

from pipeline.config.hydra.overrides import Grammar
from pipeline.config.schema.search_data import SearchRange
from pipeline.core.errors import InputError


def parse_search_range(override: Override, grammar: Grammar) -> SearchRange:
    """Return the range of a sweep override. As in a grid, a `range` excludes its end."""
    sweep: Any = override.value()
    is_log = "log" in sweep.tags
    if override.is_interval_sweep():
        search_range = SearchRange(sweep.start, sweep.end, is_log)
        if not -math.inf < sweep.start < sweep.end < math.inf:
            raise InputError(f"{override.input_line} must have a finite start below its end.")
    else:
        values: list[Any] = [item.value() for item in grammar.expand_sweep(override)]
        search_range = SearchRange(choices=values)
        if override.is_range_sweep() and (step := _find_step(values)):
            low, high = min(values), max(values)
            low, high = (low, high) if isinstance(step, int) else (float(low), float(high))
            search_range = SearchRange(low, high, is_log, step)
        if is_log and not (search_range.step == 1 and isinstance(search_range.low, int)):
            raise InputError(
                f"{override.input_line}: the tag log needs an interval, or a range of integers"
                " with step 1."
            )
    if is_log and (search_range.low or 0) <= 0:
        raise InputError(f"{override.input_line} is log-scaled, so it must start above 0.")
    return search_range


def _find_step(values: list[Any]) -> int | float | None:
    """Return the common distance between sorted `values`, if they are evenly spaced numbers."""
    if not all(isinstance(value, int | float) for value in values):
        return None
    steps = {float(f"{high - low:.10g}") for low, high in itertools.pairwise(sorted(values))}
    if len(steps) != 1:
        return None
    return int(*steps) if all(isinstance(value, int) for value in values) else steps.pop()
